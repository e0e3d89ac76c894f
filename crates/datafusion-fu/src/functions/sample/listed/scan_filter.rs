//! Tells a scan which keys are wanted.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, Weak};

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::compute::{SortOptions, cast, filter, is_not_null, sort};
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNodeRecursion::{Continue, Stop};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Result, ScalarValue};
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::{DataSource, DataSourceExec};
use datafusion::logical_expr::{
    ColumnarValue, Operator, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_expr::expressions::{BinaryExpr, Column, InListExpr, lit};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr, conjunction};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion_fu_parquet::ScanSource;
use itertools::Itertools;

use super::key_set::KeySet;
use crate::common::kernels::normalized_keys;
use crate::exec::Plan;
use crate::exec::scan::{files_of, with_our_scan};

type Test = Arc<dyn PhysicalExpr>;

/// Up to this many keys are looked up in each row group's bloom filter.
const MAX_LISTED: usize = 256;
/// DataFusion compares no longer list with statistics, so more keys are covered by this many
/// ranges.
const MAX_RANGES: usize = 20;
/// More keys are not worth sorting for their ranges.
const MAX_SORTED: usize = 1 << 20;

/// Makes a Parquet scan right below test the key first, and decode only the rows that pass.
pub(super) fn filtering_while_decoding(plan: Plan) -> Result<Plan> {
    let plan = plan.transform_down(|node| {
        let tnr = if node.is::<ProjectionExec>() { Continue } else { Stop };
        Ok(Transformed { tnr, ..with_our_scan(node, ScanSource::applying_dynamic_filters) })
    });
    plan.data()
}

/// `scan` with `test`, if it is a scan of Parquet with no limit.
pub(super) fn pushed_into(scan: &Plan, test: Test, config: &ConfigOptions) -> Result<Option<Plan>> {
    let scan = with_our_scan(Arc::clone(scan), ScanSource::applying_dynamic_filters);
    let can_skip = |files: &&FileScanConfig| scan.transformed && files.limit.is_none();
    let Some(files) = files_of(&scan.data).filter(can_skip) else { return Ok(None) };
    let filtered = files.try_pushdown_filters(vec![test], config)?.updated_node;
    Ok(filtered.map(|files| Arc::new(DataSourceExec::new(files)) as _))
}

/// An exact test of `keys`, followed by looser ones that statistics and bloom filters can answer.
/// Those run only on the few rows that pass the first.
pub(super) fn test_for(set: &Arc<KeySet>, keys: &[Test], schema: &Schema) -> Result<Test> {
    let signature = Signature::variadic_any(Volatility::Immutable);
    let function = Arc::new(IsListed { set: Arc::downgrade(set), signature }.into());
    let exact = ScalarFunctionExpr::try_new(function, keys.to_vec(), schema, Default::default())?;
    let mut loose = Vec::new();
    for (key, values) in keys.iter().zip(&set.keys) {
        if !key.is::<Column>() || values.data_type().is_nested() || values.len() > MAX_SORTED {
            continue;
        }
        let values = sort(&filter(values, &is_not_null(values)?)?, None)?;
        if values.is_empty() {
            return Ok(lit(false));
        }
        let Ok(as_stored) = cast(&values, &key.data_type(schema)?) else { continue };
        if values.len() > MAX_RANGES {
            loose.push(ranges(key, &values, &as_stored)?);
        }
        if values.len() <= MAX_LISTED {
            loose.push(Arc::new(InListExpr::try_new_from_array(
                Arc::clone(key),
                as_stored,
                false,
                schema,
            )?));
        }
    }
    Ok(binary(Arc::new(exact), Operator::And, conjunction(loose)))
}

/// Ranges that cover the `sorted` keys, parted at the widest gaps.
fn ranges(key: &Test, sorted: &ArrayRef, as_stored: &ArrayRef) -> Result<Test> {
    let words = normalized_keys(sorted, SortOptions::default());
    let widest = (1..words.len()).k_largest_by_key(MAX_RANGES - 1, |at| words[*at] - words[at - 1]);
    let bounds = widest.chain([0, words.len()]).sorted();
    let bound = |operator, row| -> Result<Test> {
        Ok(binary(Arc::clone(key), operator, lit(ScalarValue::try_from_array(as_stored, row)?)))
    };
    let range = |(start, end)| -> Result<Test> {
        Ok(binary(bound(Operator::GtEq, start)?, Operator::And, bound(Operator::LtEq, end - 1)?))
    };
    let ranges: Vec<_> = bounds.tuple_windows().map(range).try_collect()?;
    // DataFusion works out the types below each OR for every batch, so a chain would be slow.
    Ok(ranges.into_iter().tree_reduce(|a, b| binary(a, Operator::Or, b)).unwrap_or(lit(false)))
}

fn binary(left: Test, operator: Operator, right: Test) -> Test {
    Arc::new(BinaryExpr::new(left, operator, right))
}

#[derive(Debug)]
struct IsListed {
    /// Weak, because the plan outlives its execution.
    set: Weak<KeySet>,
    signature: Signature,
}

impl PartialEq for IsListed {
    fn eq(&self, other: &Self) -> bool {
        self.set.ptr_eq(&other.set)
    }
}

impl Eq for IsListed {}

impl Hash for IsListed {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.set.as_ptr().hash(state);
    }
}

impl ScalarUDFImpl for IsListed {
    fn name(&self) -> &str {
        "fu_is_listed"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let Some(set) = self.set.upgrade() else { return Ok(ScalarValue::from(true).into()) };
        let keys: Vec<_> =
            call.args.iter().map(|key| key.to_array(call.number_rows)).try_collect()?;
        Ok(ColumnarValue::Array(Arc::new(set.contains(&keys)?)))
    }
}
