//! `fu_outcomes(error, passes, is_reached, has_error, ...)`, with those three for each check.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, FixedSizeBinaryArray};
use datafusion::arrow::buffer::{BooleanBuffer, Buffer};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue, exec_err, internal_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility, lit,
};

use super::{WORD, misuse, width};

pub(in crate::functions::enrich) struct Test {
    pub passes: Expr,
    /// Whether the joins that it needs found a row.
    pub is_reached: Expr,
    /// Whether it read a NULL that stands for an error, which makes it no reason to drop the row.
    pub has_error: Expr,
}

pub(super) fn udf() -> Arc<ScalarUDF> {
    Arc::new(Record(Signature::user_defined(Volatility::Immutable)).into())
}

/// The record of `tests`. `error` is raised on a row that none of them drops.
pub(in crate::functions::enrich) fn of(
    error: Option<Expr>,
    tests: impl Iterator<Item = Test>,
) -> Expr {
    let tests = tests.flat_map(|test| [test.passes, test.is_reached, test.has_error]);
    udf().call([error.unwrap_or(lit(ScalarValue::Null))].into_iter().chain(tests).collect())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Record(Signature);

impl ScalarUDFImpl for Record {
    fn name(&self) -> &str {
        "fu_outcomes"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        if types.len() % 3 != 1 {
            return misuse();
        }
        Ok([DataType::Utf8View]
            .into_iter()
            .chain(vec![DataType::Boolean; types.len() - 1])
            .collect())
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("fu_outcomes has return_field_from_args")
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let bytes = DataType::FixedSizeBinary(width(call.arg_fields.len() / 3) as i32);
        Ok(Arc::new(Field::new("fu_outcomes", bytes, false)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let rows = call.number_rows;
        let checks = call.args[1..].as_chunks::<3>().0;
        let words_per_row = width(checks.len()) / WORD;
        let mut words = vec![0_u64; rows * words_per_row];
        let mut dropped = BooleanBuffer::new_unset(rows);
        for (index, [passes, is_reached, has_error]) in checks.iter().enumerate() {
            let [passed, failed] = truth(passes, rows)?;
            let [reached, _] = truth(is_reached, rows)?;
            let skipped = !&reached;
            let bits = [&failed | &skipped, &!&(&passed | &failed) | &skipped];
            write_outcomes(&mut words, words_per_row, index, &bits);
            let [_, is_sound] = truth(has_error, rows)?;
            dropped = &dropped | &(&(&reached & &!&passed) & &is_sound);
        }
        if !matches!(&call.args[0], ColumnarValue::Scalar(error) if error.is_null()) {
            raise_first(&call.args[0].to_array(rows)?, &dropped)?;
        }
        words.iter_mut().for_each(|word| *word = word.to_le());
        let width = (words_per_row * WORD) as i32;
        let records = FixedSizeBinaryArray::try_new(width, Buffer::from_vec(words), None)?;
        Ok(ColumnarValue::Array(Arc::new(records)))
    }
}

/// Where `test` is true, and where it is false.
fn truth(test: &ColumnarValue, rows: usize) -> Result<[BooleanBuffer; 2]> {
    let test = test.to_array(rows)?;
    let both = [test.as_boolean().values().clone(), !test.as_boolean().values()];
    Ok(match test.nulls() {
        Some(nulls) => both.map(|bits| &bits & nulls.inner()),
        None => both,
    })
}

/// The outcomes of four rows, by their four low bits and then their four high ones.
static FOUR_OUTCOMES: [[u64; 4]; 256] = {
    let (mut table, mut at) = ([[0; 4]; 256], 0);
    while at < 4 * 256 {
        let (bits, row) = (at / 4, at % 4);
        table[bits][row] = (bits >> row & 1 | (bits >> (4 + row) & 1) << 1) as u64;
        at += 1;
    }
    table
};

/// `bits` are the low and the high bit of each row's outcome of `check`.
fn write_outcomes(
    words: &mut [u64],
    words_per_row: usize,
    check: usize,
    bits: &[BooleanBuffer; 2],
) {
    let (word, shift) = (check / WORD, check % WORD * 8);
    let [low, high] = bits.each_ref().map(BooleanBuffer::bit_chunks);
    let chunks = low.iter_padded().zip(high.iter_padded());
    for (rows, (mut low, mut high)) in words.chunks_mut(64 * words_per_row).zip(chunks) {
        let (fours, rest) =
            if words_per_row == 1 { rows.as_chunks_mut() } else { (&mut [][..], rows) };
        for four in fours {
            let outcomes = FOUR_OUTCOMES[(low & 15 | (high & 15) << 4) as usize];
            *four = std::array::from_fn::<_, 4, _>(|row| four[row] | outcomes[row] << shift);
            (low, high) = (low >> 4, high >> 4);
        }
        for row in rest.chunks_exact_mut(words_per_row) {
            row[word] |= (low & 1 | (high & 1) << 1) << shift;
            (low, high) = (low >> 1, high >> 1);
        }
    }
}

fn raise_first(errors: &ArrayRef, dropped: &BooleanBuffer) -> Result<()> {
    let raised = errors.nulls().map_or(!dropped, |nulls| nulls.inner() & &!dropped);
    match raised.set_indices().next() {
        Some(row) => exec_err!(
            "enrich: the query fails on a row that no check drops: {}",
            errors.as_string_view().value(row)
        ),
        None => Ok(()),
    }
}
