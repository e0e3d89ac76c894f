//! Merges and reads what `quantile_sketch` stored.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, i256};
use datafusion::common::{DataFusionError, Result};

use super::format::Tag;
use super::{
    answer_type, answers, buffer, bytes_of, check_count, expect_sketch, format, merge_types,
    merging,
};
use crate::common::kernels::{joined, strict_cast};
use crate::common::probability::Probability;
use crate::common::quantiles::column::{Column, for_value_type};
use crate::common::quantiles::key::{Floats, Integers};
use crate::common::quantiles::sketch::{Part, Sketch};
use crate::common::units::nanos_per_tick;
use crate::functions::quantile::ps;
use crate::planner::registry::Registry;
use crate::udf::{Aggregate, Call, Constant, Doc, FunctionSpec, Row, Scalar};

static MERGE: Aggregate = Aggregate::new(
    FunctionSpec {
        name: "quantile_sketch_merge",
        usage: "quantile_sketch_merge(sketch)",
        parameters: &[Row("sketch")],
        counts: 1..=1,
        doc: Some(Doc {
            syntax: "quantile_sketch_merge(sketch)",
            description: "Merges sketches into the very bytes that `quantile_sketch` gives for all \
                of their values. NULLs are skipped. The values must be of one kind: integers, \
                floats, decimals of one scale, or times of one unit.",
            example: "WITH days AS (SELECT quantile_sketch(value) AS s FROM range(1, 101) GROUP BY value % 7)\n\
                SELECT sketch_quantile(quantile_sketch_merge(s), 0.9) AS p90 FROM days",
            result: "p90\n90.0",
        }),
    },
    merge_types,
    merging::<Opened>,
);

static QUANTILE: Scalar = Scalar::new(
    FunctionSpec {
        name: "sketch_quantile",
        usage: "sketch_quantile(sketch, 0.95)",
        parameters: &[Row("sketch"), Constant("p"), Row("like")],
        counts: 2..=3,
        doc: Some(Doc {
            syntax: "sketch_quantile(sketch, p [, like])\nsketch_quantile(sketch, [p, ...] [, like])",
            description: "Gives what `streaming_quantile` would give for the sketch's values, as a \
                double, or cast to the type of `like`. A sketch of dates or times needs `like`, \
                such as `NULL::TIMESTAMP`. Damaged or foreign bytes are an error.",
            example: "SELECT sketch_quantile(quantile_sketch(value), [0.5, 1], NULL::INT) AS q FROM range(1, 11)",
            result: "q\n[5, 10]",
        }),
    },
    |call| {
        expect_sketch(call)?;
        call.expect(2, "a number, date or time", |t| {
            t.is_numeric() || nanos_per_tick(t).is_some()
        })?;
        Ok(answer_type(call, wanted_type(call).clone()))
    },
    quantiles,
);

pub(super) fn add_to(registry: &mut Registry) {
    registry.add(&MERGE);
    registry.add(&QUANTILE);
}

fn wanted_type(call: &Call) -> &DataType {
    call.types().get(2).filter(|like| !like.is_null()).unwrap_or(&DataType::Float64)
}

fn quantiles(call: &Call, arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let (ps, wanted, sketches) = (ps::of(call)?, wanted_type(call), bytes_of(&arguments[0])?);
    call.check_items(ps.len() * sketches.len(), "ask for fewer quantiles")?;
    let mut values = Vec::new();
    for bytes in sketches.iter().flatten() {
        let Opened { value_type, keys, .. } = Opened::with(None, call, bytes)?;
        if value_type.is_numeric() != wanted.is_numeric() {
            let rule = format!("suit the sketch's {value_type} values");
            let way_out =
                "pass a value of their type, as in sketch_quantile(s, 0.5, NULL::TIMESTAMP)";
            return Err(call.bad_row(2, &rule, wanted, way_out));
        }
        values.push(strict_cast(&keys.quantiles(&ps, &value_type)?, wanted)?);
    }
    answers(
        call,
        joined(&values, wanted)?,
        ps.len(),
        sketches.iter().map(|s| s.is_some()).collect(),
    )
}

/// A sketch whose type is known only from its bytes.
struct Opened {
    value_type: DataType,
    keys: Box<dyn AnyKeys>,
    count: u64,
}

impl Opened {
    fn with(before: Option<Self>, call: &Call, bytes: &[u8]) -> Result<Self> {
        let refuse = |got: &str| -> DataFusionError {
            let way_out = "make it again, or read a KLL sketch with the kll_ functions";
            call.bad_row(0, "come from quantile_sketch", got, way_out)
        };
        let (value_type, body) = format::read(bytes).map_err(|got| refuse(&got))?;
        let mut opened = before.unwrap_or_else(|| Self {
            keys: for_value_type!(Keys, &value_type,),
            value_type: value_type.clone(),
            count: 0,
        });
        if opened.value_type != value_type {
            let got = format!("{} and {value_type}", opened.value_type);
            return Err(call.bad_row(
                0,
                "hold values of one type",
                got,
                "cast x in quantile_sketch(x)",
            ));
        }
        opened.count += opened.keys.absorb(body).ok_or_else(|| refuse("a damaged one"))?;
        check_count(call, opened.count)?;
        Ok(opened)
    }
}

impl buffer::Sketch for Opened {
    fn absorb(
        sketch: &mut Option<Self>,
        call: &Call,
        columns: &[ArrayRef],
        row: usize,
    ) -> Result<()> {
        *sketch = Some(Self::with(sketch.take(), call, columns[0].as_binary::<i64>().value(row))?);
        Ok(())
    }

    fn into_bytes(self) -> Vec<u8> {
        self.keys.write(Tag::of(&self.value_type))
    }

    fn heap_size(&self) -> usize {
        self.keys.size()
    }
}

trait AnyKeys: Send + Sync {
    /// Gives how many values a sound `body` added.
    fn absorb(&mut self, body: &[u8]) -> Option<u64>;
    fn write(self: Box<Self>, tag: Tag) -> Vec<u8>;
    fn quantiles(self: Box<Self>, ps: &[Probability], value_type: &DataType) -> Result<ArrayRef>;
    fn size(&self) -> usize;
}

struct Keys<S: Column>(Sketch<S>);

impl<S: Column> Keys<S> {
    fn boxed() -> Box<dyn AnyKeys> {
        Box::new(Self(Sketch::default()))
    }
}

impl<S: Column> AnyKeys for Keys<S> {
    fn absorb(&mut self, body: &[u8]) -> Option<u64> {
        match Part::<S>::read(body, &mut Vec::new())? {
            Part::Raw(keys) if !keys.is_empty() && keys.iter().all(|key| S::is_key(*key)) => {
                self.0.extend(keys);
                Some(keys.len() as u64)
            }
            Part::Raw(_) => None,
            Part::Counted(histogram) => {
                let count = histogram.count();
                self.0.merge(histogram);
                Some(count)
            }
        }
    }

    fn write(self: Box<Self>, tag: Tag) -> Vec<u8> {
        let mut bytes = None;
        self.0.finish(&mut |contents| bytes = format::write(tag, contents));
        bytes.unwrap_or_default()
    }

    fn quantiles(self: Box<Self>, ps: &[Probability], value_type: &DataType) -> Result<ArrayRef> {
        let mut keys = Vec::new();
        self.0
            .finish(&mut |contents| _ = contents.quantiles(ps, |estimate| keys.push(estimate.key)));
        S::array(keys, None, value_type)
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.0.heap_size()
    }
}
