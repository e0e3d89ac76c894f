//! Declares a function by its parameters and its maths. This module does the rest: counting and
//! checking arguments, reading constants, and wording errors.

pub mod accumulators;
mod aggregate;
mod call;
pub mod canonical;
pub mod constant;
mod distinct;
pub mod doc;
mod identity;
mod internal;
mod scalar;

use std::ops::RangeInclusive;

use datafusion::logical_expr::TypeSignature;

pub(crate) use Parameter::{Constant, Row, Then};
pub(crate) use aggregate::{Accumulators, Aggregate, Types};
pub(crate) use call::Call;
pub(crate) use identity::Identity;
pub(crate) use internal::Internal;
pub(crate) use scalar::Scalar;
pub use scalar::pinned_arguments;

use crate::udf::doc::{FunctionDoc, FunctionKind};

#[derive(Debug, Clone, Copy)]
pub(crate) enum Parameter {
    /// May differ from row to row.
    Row(&'static str),
    Constant(&'static str),
    /// Last only: the parameters before it repeat, and then this constant may follow.
    Then(&'static str),
}

#[derive(Debug)]
pub(crate) struct FunctionSpec {
    pub name: &'static str,
    /// A valid call, for error messages.
    pub usage: &'static str,
    /// The last one stands for any further arguments.
    pub parameters: &'static [Parameter],
    pub counts: RangeInclusive<usize>,
    /// A function with none serves a table function, and is registered as `fu_<name>`.
    pub doc: Option<Doc>,
}

/// The text of a [`FunctionDoc`].
#[derive(Debug, Clone, Copy)]
pub(crate) struct Doc {
    pub syntax: &'static str,
    pub description: &'static str,
    pub example: &'static str,
    pub result: &'static str,
}

impl FunctionSpec {
    /// What argument `index` of `count` stands for.
    fn parameter(&self, index: usize, count: usize) -> Parameter {
        let last = self.parameters.len() - 1;
        match self.parameters[index.min(last)] {
            Then(name) if index + 1 == count && index.is_multiple_of(last) => Constant(name),
            Then(_) => self.parameters[index % last],
            parameter => parameter,
        }
    }

    fn constant_at(&self, index: usize, count: usize) -> Option<&'static str> {
        match self.parameter(index, count) {
            Constant(name) => Some(name),
            _ => None,
        }
    }

    fn registered_name(&self) -> String {
        format!("{}{}", if self.doc.is_some() { "" } else { "fu_" }, self.name)
    }

    pub fn entry(&self, kind: FunctionKind) -> Option<FunctionDoc> {
        let Doc { syntax, description, example, result } = self.doc?;
        Some(FunctionDoc { name: self.name, kind, syntax, description, example, result })
    }
}

/// Lets DataFusion compare functions that are `static` declarations.
macro_rules! identified_by_name {
    ($udf:ty) => {
        impl PartialEq for $udf {
            fn eq(&self, other: &Self) -> bool {
                self.name == other.name
            }
        }

        impl Eq for $udf {}

        impl std::hash::Hash for $udf {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                self.name.hash(state);
            }
        }
    };
}
use identified_by_name;

/// [`Call`] checks the arguments, since DataFusion's errors name no rule.
fn any_arguments() -> Vec<TypeSignature> {
    vec![TypeSignature::Nullary, TypeSignature::VariadicAny]
}
