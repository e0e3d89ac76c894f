//! Whether any item of a list passes a test, or which is the first.
//!
//! DataFusion's `array_any_match` needs the items' exact type while the expression is built, and in
//! 55.3 its lambda can read the wrong column once a filter has been pushed down.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, AsArray, BooleanArray, Int64Array, RecordBatch, UInt64Array,
};
use datafusion::arrow::compute::{cast, prep_null_mask_filter, take};
use datafusion::arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, Result, ScalarValue, plan_err};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use datafusion::prelude::{Expr, ident};

use super::refusal::refusal;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Answer {
    Whether,
    /// Of the first item that passes, from 1. NULL if none does.
    Position,
}

/// In `test`, the column `item` stands for an item.
pub(super) fn any_item(list: Expr, item: &Column, test: Expr, answer: Answer) -> Expr {
    let mut arguments = vec![list];
    // The largest parts that do without the item become arguments, so that the engine sees them.
    let extract = |part: Expr| {
        let position = match &part {
            Expr::Column(column) if column == item => 0,
            _ if part.any_column_refs() && !part.column_refs().contains(item) => {
                arguments.push(part);
                arguments.len() - 1
            }
            _ => return Ok(Transformed::no(part)),
        };
        Ok(Transformed::new(ident(parameter(position)), true, TreeNodeRecursion::Jump))
    };
    let test = match test.transform_down(extract) {
        Ok(test) => test.data,
        Err(error) => return refusal(error.to_string()),
    };
    let name = match answer {
        Answer::Whether => format!("fu_any[{test}]"),
        Answer::Position => format!("fu_position[{test}]"),
    };
    let signature = Signature::any(arguments.len(), Volatility::Immutable);
    ScalarUDF::from(AnyItem { name, test, answer, signature }).call(arguments)
}

fn parameter(position: usize) -> String {
    if position == 0 { "item".to_owned() } else { format!("arg{position}") }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct AnyItem {
    /// Shows the test, since a plan tells its columns apart by name.
    name: String,
    test: Expr,
    answer: Answer,
    signature: Signature,
}

impl AnyItem {
    /// The test, and the schema of its parameters. `None` if the list can have no items.
    fn plan(&self, arguments: &[DataType]) -> Result<Option<(Arc<dyn PhysicalExpr>, SchemaRef)>> {
        let (DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _)) =
            &arguments[0]
        else {
            return Ok(None);
        };
        let types = [item.data_type()].into_iter().chain(&arguments[1..]).enumerate();
        let fields: Fields =
            types.map(|(i, of)| Field::new(parameter(i), of.clone(), true)).collect();
        let schema = DFSchema::try_from(Schema::new(fields))?;
        let test =
            ExprSimplifier::new(SimplifyContext::default()).coerce(self.test.clone(), &schema)?;
        let test =
            create_physical_expr(&test, &schema, &ExecutionProps::new(), &Default::default())?;
        Ok(Some((test, Arc::clone(schema.inner()))))
    }
}

impl ScalarUDFImpl for AnyItem {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        if arguments[0].is_binary() {
            return plan_err!(
                "typed: a binary column can be read, but not searched; use filter_rust"
            );
        }
        self.plan(arguments)?;
        Ok(match self.answer {
            Answer::Whether => DataType::Boolean,
            Answer::Position => DataType::Int64,
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let types: Vec<_> = call.args.iter().map(ColumnarValue::data_type).collect();
        let Some((test, schema)) = self.plan(&types)? else {
            return Ok(ScalarValue::try_from(call.return_type())?.into());
        };
        let arguments = ColumnarValue::values_to_arrays(&call.args)?;
        let lists = cast(&arguments[0], &DataType::LargeList(Arc::clone(&schema.fields()[0])))?;
        let (lists, offsets) = (lists.as_list::<i64>(), lists.as_list::<i64>().offsets());
        let first = offsets[0] as usize;
        let mut columns = vec![lists.values().slice(first, offsets[lists.len()] as usize - first)];
        if arguments.len() > 1 {
            let rows = offsets
                .lengths()
                .enumerate()
                .flat_map(|(row, n)| std::iter::repeat_n(row as u64, n));
            let rows = UInt64Array::from_iter_values(rows);
            for argument in &arguments[1..] {
                columns.push(take(argument, &rows, None)?);
            }
        }
        let items = RecordBatch::try_new(schema, columns)?;
        let passes =
            cast(&test.evaluate(&items)?.into_array(items.num_rows())?, &DataType::Boolean)?;
        let passes = match passes.as_boolean() {
            passes if passes.null_count() > 0 => prep_null_mask_filter(passes),
            passes => passes.clone(),
        };
        let positions = offsets
            .windows(2)
            .map(|ends| (ends[0]..ends[1]).position(|item| passes.value(item as usize - first)));
        Ok(ColumnarValue::Array(match self.answer {
            Answer::Whether => {
                let found = positions.map(|position| position.is_some());
                Arc::new(BooleanArray::new(found.collect(), lists.nulls().cloned()))
            }
            Answer::Position => {
                let from_one = |(row, position): (usize, Option<usize>)| {
                    position.filter(|_| lists.is_valid(row)).map(|position| position as i64 + 1)
                };
                Arc::new(positions.enumerate().map(from_one).collect::<Int64Array>())
            }
        }))
    }
}
