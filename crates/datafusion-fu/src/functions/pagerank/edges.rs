//! Checks rows of edges, and gathers them by the numbers of their nodes.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::common::Result;

use crate::common::kernels::{doubles, strict_cast, unpacked};
use crate::udf::Call;

pub(super) const WEIGHT: usize = 2;
pub(super) const BIAS: usize = 3;
/// Stands for a NULL end.
pub(super) const NO_NODE: u32 = u32::MAX;

/// Source, target, weight and bias. An absent weight or bias has the type NULL.
pub(super) fn checked(
    call: &Call,
    arguments: &[ArrayRef],
    node: &DataType,
) -> Result<Vec<ArrayRef>> {
    let mut columns = Vec::new();
    for end in &arguments[..WEIGHT] {
        columns.push(strict_cast(&unpacked(end)?, node)?);
    }
    for index in [WEIGHT, BIAS] {
        if call.types()[index].is_null() {
            columns.push(arguments[index].clone());
            continue;
        }
        let numbers = doubles(&arguments[index])?;
        if let Some(got) = numbers.iter().flatten().find(|x| !(0.0..f64::INFINITY).contains(x)) {
            return Err(call.bad_row(
                index,
                "be finite and at least 0",
                got,
                "filter such rows out",
            ));
        }
        columns.push(std::sync::Arc::new(numbers));
    }
    Ok(columns)
}

#[derive(Debug, Default)]
pub(super) struct Edges {
    pub sources: Vec<u32>,
    pub targets: Vec<u32>,
    /// Empty if all weigh 1.
    pub weights: Vec<f64>,
    /// By node, as far as any has one. NaN stands for none.
    pub biases: Vec<f64>,
}

impl Edges {
    /// `ends` has the nodes of each of the [`checked`] rows.
    pub fn extend(
        &mut self,
        call: &Call,
        columns: &[ArrayRef],
        ends: impl Iterator<Item = [u32; 2]>,
    ) -> Result<()> {
        let weights = columns[WEIGHT].as_primitive_opt::<Float64Type>();
        let biases = columns[BIAS].as_primitive_opt::<Float64Type>();
        for (row, [source, target]) in
            ends.enumerate().filter(|(_, [source, _])| *source != NO_NODE)
        {
            if let Some(biases) = biases.filter(|biases| biases.is_valid(row)) {
                self.set_bias(call, source as usize, biases.value(row))?;
            }
            if target == NO_NODE {
                continue;
            }
            if weights.is_some_and(|weights| weights.is_null(row)) {
                return Err(call.bad_row(
                    WEIGHT,
                    "be known for each edge",
                    "NULL",
                    "write coalesce(w, 1)",
                ));
            }
            self.sources.push(source);
            self.targets.push(target);
            self.weights.extend(weights.map(|weights| weights.value(row)));
        }
        Ok(())
    }

    fn set_bias(&mut self, call: &Call, node: usize, bias: f64) -> Result<()> {
        self.biases.resize(self.biases.len().max(node + 1), f64::NAN);
        let before = std::mem::replace(&mut self.biases[node], bias);
        if before != bias && !before.is_nan() {
            let way_out = "join each source with one bias";
            return Err(call.bad_row(
                BIAS,
                "be the same on a source's rows",
                format!("{before} and {bias}"),
                way_out,
            ));
        }
        Ok(())
    }

    pub fn size(&self) -> usize {
        (self.sources.capacity() + self.targets.capacity()) * size_of::<u32>()
            + (self.weights.capacity() + self.biases.capacity()) * size_of::<f64>()
    }
}
