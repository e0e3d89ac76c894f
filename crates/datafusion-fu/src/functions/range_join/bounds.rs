//! Finds each side's interval in a join's filter, and turns its ends into ordered words.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinSide, Result};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, split_conjunction};
use datafusion::physical_plan::joins::utils::JoinFilter;
use itertools::Itertools;

use crate::common::kernels::{doubles, normalized_keys, unpacked};
use crate::common::types::decoded;
use crate::common::units::nanos_per_tick;

type Expr = Arc<dyn PhysicalExpr>;

/// A row matches only rows of the other side whose `high` reaches its `low`, and the reverse.
#[derive(Debug)]
pub(super) struct Interval {
    pub low: Expr,
    pub high: Expr,
}

/// `lesser <= greater` or `lesser < greater`, each on the columns of one side.
struct Term {
    lesser: Expr,
    greater: Expr,
    lesser_side: JoinSide,
}

/// The left side's interval and the right's.
pub(super) fn find(filter: &JoinFilter) -> Option<[Interval; 2]> {
    let terms = split_conjunction(filter.expression())
        .into_iter()
        .filter_map(|term| Term::of(term, filter));
    let (upward, downward): (Vec<_>, Vec<_>) =
        terms.partition(|term| term.lesser_side == JoinSide::Left);
    let pairs = upward.iter().cartesian_product(&downward);
    // Of a box's four terms, two that share a point bound it on both ends.
    let same = |a: &Expr, b: &Expr| collect_columns(a) == collect_columns(b);
    let (up, down) = pairs.min_by_key(|(up, down)| {
        !same(&up.lesser, &down.greater) && !same(&up.greater, &down.lesser)
    })?;
    Some([
        Interval { low: Arc::clone(&up.lesser), high: Arc::clone(&down.greater) },
        Interval { low: Arc::clone(&down.lesser), high: Arc::clone(&up.greater) },
    ])
}

impl Term {
    fn of(term: &Expr, filter: &JoinFilter) -> Option<Self> {
        let term = term.downcast_ref::<BinaryExpr>()?;
        let (lesser, greater) = match term.op() {
            Operator::Lt | Operator::LtEq => (term.left(), term.right()),
            Operator::Gt | Operator::GtEq => (term.right(), term.left()),
            _ => return None,
        };
        let type_of =
            |expr: &Expr| expr.data_type(filter.schema()).ok().map(|t| decoded(&t).clone());
        let data_type: DataType = type_of(lesser)?;
        let is_ordered = data_type.is_numeric() || nanos_per_tick(&data_type).is_some();
        let is_usable = is_ordered && type_of(greater)? == data_type;
        let ((lesser, lesser_side), (greater, greater_side)) =
            (on_its_side(lesser, filter)?, on_its_side(greater, filter)?);
        (is_usable && lesser_side != greater_side).then_some(Self { lesser, greater, lesser_side })
    }
}

/// `expr` on the columns of the one input that it reads.
fn on_its_side(expr: &Expr, filter: &JoinFilter) -> Option<(Expr, JoinSide)> {
    let origin = |column: &Column| &filter.column_indices()[column.index()];
    let side =
        collect_columns(expr).iter().map(|column| origin(column).side).all_equal_value().ok()?;
    let moved = Arc::clone(expr).transform(|part| {
        Ok(match part.downcast_ref::<Column>() {
            Some(column) => {
                Transformed::yes(Arc::new(Column::new(column.name(), origin(column).index)) as _)
            }
            None => Transformed::no(part),
        })
    });
    Some((moved.data().ok()?, side))
}

/// The intervals of some rows. A lesser word means a lesser value.
pub(super) struct Words {
    pub lows: Vec<u64>,
    pub highs: Vec<u64>,
    /// The rows that can match nothing.
    pub nulls: Option<NullBuffer>,
}

impl Interval {
    pub fn words(&self, rows: &RecordBatch) -> Words {
        // An end may fail on a row that other terms guard. Then the filter alone decides.
        let end = |expr: &Expr, unbounded| {
            let values = expr.evaluate(rows).and_then(|values| values.into_array(rows.num_rows()));
            values
                .and_then(|values| words_of(&values))
                .unwrap_or_else(|_| (vec![unbounded; rows.num_rows()], None))
        };
        let ((lows, low_nulls), (highs, high_nulls)) =
            (end(&self.low, 0), end(&self.high, u64::MAX));
        Words { lows, highs, nulls: NullBuffer::union(low_nulls.as_ref(), high_nulls.as_ref()) }
    }
}

fn words_of(values: &ArrayRef) -> Result<(Vec<u64>, Option<NullBuffer>)> {
    let mut values = unpacked(values)?;
    if values.data_type().is_floating() {
        // DataFusion's comparisons take -0.0 for 0.0, and put a NaN beyond the infinity of its
        // sign.
        let comparable = |x: f64| if x.is_nan() { f64::INFINITY.copysign(x) } else { x + 0.0 };
        values = Arc::new(doubles(&values)?.unary::<_, Float64Type>(comparable));
    }
    Ok((normalized_keys(&values, SortOptions::default()), values.logical_nulls()))
}
