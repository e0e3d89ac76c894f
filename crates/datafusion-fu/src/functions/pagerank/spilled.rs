//! Edges on disk, which each step of the iteration reads again.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Float64Array, RecordBatch, UInt32Array};
use datafusion::arrow::datatypes::{Float64Type, UInt32Type};
use datafusion::common::Result;

use super::edges::Edges;
use super::graph::{Nodes, part_of};
use crate::exec::{OperatorContext, Spill};
use crate::udf::Call;

pub(super) struct SpilledEdges {
    file: Spill,
    env: Arc<OperatorContext>,
}

impl SpilledEdges {
    pub fn new(env: &Arc<OperatorContext>) -> Self {
        Self { file: Spill::new(Arc::clone(env)), env: Arc::clone(env) }
    }

    pub fn is_used(&self) -> bool {
        self.file.is_used()
    }

    /// Leaves `edges` with the biases alone.
    pub fn take_from(&self, edges: &mut Edges) -> Result<()> {
        let ends = |ends| Arc::new(UInt32Array::from(std::mem::take::<Vec<u32>>(ends))) as ArrayRef;
        let mut columns =
            vec![("source", ends(&mut edges.sources)), ("target", ends(&mut edges.targets))];
        if !edges.weights.is_empty() {
            let weights = Float64Array::from(std::mem::take(&mut edges.weights));
            columns.push(("weight", Arc::new(weights)));
        }
        self.file.write(0, &RecordBatch::try_from_iter(columns)?)
    }

    /// Visits each edge's source, target and weight, and says whether there are weights.
    async fn for_each(&self, mut visit: impl FnMut(usize, usize, Option<f64>)) -> Result<bool> {
        let mut is_weighted = false;
        for rows in self.file.read(&(0..1))? {
            tokio::task::consume_budget().await;
            let (rows, _timer) = (rows?, self.env.compute.timer());
            let ends = |index: usize| rows.column(index).as_primitive::<UInt32Type>().values();
            let weights = rows.columns().get(2).map(|own| own.as_primitive::<Float64Type>());
            is_weighted = weights.is_some();
            for (edge, (source, target)) in ends(0).iter().zip(ends(1)).enumerate() {
                visit(*source as usize, *target as usize, weights.map(|all| all.value(edge)));
            }
        }
        Ok(is_weighted)
    }

    pub async fn ranks(&self, call: &Call, biases: Vec<f64>, count: usize) -> Result<Vec<f64>> {
        let mut out = vec![0.0; count];
        let is_weighted =
            self.for_each(|source, _, weight| out[source] += weight.unwrap_or(1.0)).await?;
        let nodes = Nodes::new(call, &out, is_weighted, biases, &[0, count])?;
        let [mut ranks, mut sent, mut received] = [(); 3].map(|()| vec![1.0 / count as f64; count]);
        let mut dangling = nodes.dangling(0, &ranks);
        for _ in 0..nodes.settings.max_iterations {
            nodes.send(0, &ranks, &mut sent);
            received.fill(0.0);
            self.for_each(|source, target, weight| {
                received[target] += sent[source] * weight.map_or(1.0, |w| part_of(w, out[source]));
            })
            .await?;
            let spread = dangling / count as f64;
            let totals = nodes.receive(0, &mut ranks, received.iter().copied(), spread);
            if totals.change <= nodes.settings.tolerance {
                break;
            }
            dangling = totals.dangling;
        }
        Ok(ranks)
    }
}
