//! The methods of `Option`.

use datafusion::prelude::Expr;

use super::constant::Literal;
use super::logic::Test;
use super::{Col, Term, constant};

pub fn none<T>() -> Col<Option<T>> {
    Term::optional(Test::constant(false), Term::Sql(Expr::default())).into()
}

impl<T> Col<T> {
    pub fn some(self) -> Col<Option<T>> {
        Term::optional(Test::constant(true), self.term).into()
    }
}

impl<T> Col<Option<T>> {
    /// Means nothing where there is none.
    pub fn inside(self) -> Col<T> {
        self.term.into_parts().1.into()
    }

    pub fn is_some(self) -> Col<bool> {
        self.term.into_parts().0.into()
    }

    pub fn is_none(self) -> Col<bool> {
        self.term.into_parts().0.not().into()
    }

    pub fn is_some_and(self, test: impl FnOnce(Col<T>) -> Col<bool>) -> Col<bool> {
        let (present, value) = self.term.into_parts();
        present.and(|| test(value.into()).test()).into()
    }

    pub fn is_none_or(self, test: impl FnOnce(Col<T>) -> Col<bool>) -> Col<bool> {
        let (present, value) = self.term.into_parts();
        present.not().or(|| test(value.into()).test()).into()
    }

    pub fn map<U>(self, step: impl FnOnce(Col<T>) -> Col<U>) -> Col<Option<U>> {
        self.and_then(|value| step(value).some())
    }

    pub fn and_then<U>(self, step: impl FnOnce(Col<T>) -> Col<Option<U>>) -> Col<Option<U>> {
        let (present, value) = self.term.into_parts();
        if present.known() == Some(false) {
            return none();
        }
        let (also_present, value) = step(value.into()).term.into_parts();
        Term::optional(present.and(|| also_present), value).into()
    }

    pub fn unwrap_or(self, default: Col<T>) -> Col<T> {
        let (present, value) = self.term.into_parts();
        Term::choice(present, || value, || default.term).into()
    }

    pub fn unwrap_or_default(self) -> Col<T>
    where
        T: Default + Literal<T>,
    {
        self.unwrap_or(constant(&T::default()))
    }
}

/// Methods that change only how a value is held.
macro_rules! same_value {
    (<$($parameter:ident)?> $rust:ty: $($method:ident)*) => {
        impl<$($parameter)?> Col<$rust> {
            $(pub fn $method(self) -> Self {
                self
            })*
        }
    };
}
same_value!(<T> Option<T>: as_ref as_deref cloned copied);
same_value!(<T> Vec<T>: as_slice to_vec iter cloned copied);
same_value!(<> String: as_str to_string);
