//! The scalar function `tuple_diff(old, new [, ignored])`.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{Array, ArrayRef, AsArray, new_empty_array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Fields};
use datafusion::common::{Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Documentation, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

use super::change;
use super::values::{Common, Incomparable, Pairing};
use crate::common::types::{decoded, item_of};
use crate::udf::constant;
use crate::udf::doc::{FunctionDoc, FunctionKind};

const NAME: &str = "tuple_diff";
const EXAMPLE: &str = "tuple_diff(old, new, ['updated_at'])";

pub(super) const DOC: FunctionDoc = FunctionDoc {
    name: NAME,
    kind: FunctionKind::Scalar,
    syntax: "tuple_diff(old, new [, ['ignored', ...]])",
    description: "Tells how two structs differ: NULL if they do not, else `{change, fields}`. \
        `change` is `added` (`old` is NULL), `missing` (`new` is NULL) or `changed`. `fields` is \
        empty unless changed, and then lists the differing fields in `old`'s order, followed by \
        those that only `new` has.\n\n\
        Fields pair by name, and one that a side lacks counts as NULL there. Nested structs are \
        entered and their fields named `a.b`; lists, maps and a struct that is NULL on one side are \
        named whole. Different types compare by exact value, and types that cannot be compared are \
        an error. Ignored names may be nested too, and one that matches nothing is harmless.",
    example: "SELECT tuple_diff({id: 1, name: 'Ann', seen: 5}, {id: 1.0, name: 'Anne', seen: 6}, ['seen']) AS diff",
    result: "diff\n{change: changed, fields: [name]}",
};

pub(super) fn udf() -> Arc<ScalarUDF> {
    static UDF: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| {
        Arc::new(TupleDiff(Signature::variadic_any(Volatility::Immutable)).into())
    });
    Arc::clone(&UDF)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct TupleDiff(Signature);

impl ScalarUDFImpl for TupleDiff {
    fn name(&self) -> &str {
        NAME
    }

    fn documentation(&self) -> Option<&Documentation> {
        static SHOWN: LazyLock<Documentation> = LazyLock::new(|| DOC.documentation());
        Some(&SHOWN)
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        let ([old, new] | [old, new, _]) = arguments else {
            return plan_err!(
                "{NAME}: takes 2 or 3 arguments, got {}; write {EXAMPLE}",
                arguments.len()
            );
        };
        for (name, side) in [("old", old), ("new", new)] {
            if !matches!(decoded(side), DataType::Struct(_) | DataType::Null) {
                return plan_err!(
                    "{NAME}: {name} must be a struct, got {side}; wrap columns as {{a: a, b: b}}"
                );
            }
        }
        let is_text = |item: &DataType| decoded(item).is_string() || item.is_null();
        if let Some(ignored) =
            arguments.get(2).filter(|t| !t.is_null() && !item_of(t).is_some_and(is_text))
        {
            return plan_err!(
                "{NAME}: the ignored fields must be a list of text, got {ignored}; write {EXAMPLE}"
            );
        }
        Ok(DataType::Struct(change::fields()))
    }

    /// Changes nothing: it is the first place where the ignored names, and so the errors, are
    /// known.
    fn simplify(
        &self,
        arguments: Vec<Expr>,
        context: &SimplifyContext,
    ) -> Result<ExprSimplifyResult> {
        let ignored = match arguments.get(2) {
            Some(list) => constant::logical(NAME, "the list of ignored fields", list, EXAMPLE)?,
            None => Some(ScalarValue::Null),
        };
        if let Some(ignored) = ignored {
            let (old, new) =
                (context.get_data_type(&arguments[0])?, context.get_data_type(&arguments[1])?);
            common(&old, &new, &names(&ignored.to_array()?)?)?;
        }
        Ok(ExprSimplifyResult::Original(arguments))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (old, new) =
            (call.args[0].to_array(call.number_rows)?, call.args[1].to_array(call.number_rows)?);
        let ignored = match call.args.get(2) {
            Some(list) => names(&list.to_array(1)?)?,
            None => vec![],
        };
        if old.is_empty() {
            return Ok(ColumnarValue::Array(new_empty_array(call.return_type())));
        }
        let common = common(old.data_type(), new.data_type(), &ignored)?;
        Ok(ColumnarValue::Array(Arc::new(change::describe(&common, &old, &new)?)))
    }
}

/// The text in the first row of a column of lists.
pub(super) fn names(lists: &ArrayRef) -> Result<Vec<String>> {
    let lists =
        cast(&lists.slice(0, lists.len().min(1)), &DataType::new_list(DataType::Utf8, true))?;
    let Some(Some(first)) = lists.as_list::<i32>().iter().next() else { return Ok(vec![]) };
    Ok(first.as_string::<i32>().iter().flatten().map(str::to_owned).collect())
}

fn common(old: &DataType, new: &DataType, ignored: &[String]) -> Result<Common> {
    let as_struct = |side: &DataType| {
        if side.is_null() { DataType::Struct(Fields::empty()) } else { side.clone() }
    };
    let pairing = Pairing { missing_is_null: true, ignored, folded: &Default::default() };
    Common::of(&as_struct(old), &as_struct(new), pairing).map_err(
        |Incomparable { path, old, new }| {
            plan_datafusion_err!(
                "{NAME}: field {path:?} cannot be compared: it is {old} in old and {new} in new; \
             cast one side, or ignore it, as in tuple_diff(old, new, ['{path}'])"
            )
        },
    )
}
