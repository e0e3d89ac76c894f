//! Walks SQL's syntax tree.
//!
//! sqlparser compiles its whole walk anew for each type of visitor, which is slow to build and
//! large. Here all visitors share one walk that reads, and one that changes.

use std::ops::ControlFlow::{self, Break, Continue};

use datafusion::sql::parser::{self, CopyToSource};
use datafusion::sql::sqlparser::ast::{
    Expr, ObjectName, Query, Select, Statement, TableFactor, ValueWithSpan, Visit, VisitMut,
    Visitor, VisitorMut,
};

/// Any visitor, as one type.
struct Erased<'a, V: ?Sized>(&'a mut V);

/// A visitor that keeps the reason for which it stopped.
struct Stopping<'a, V, B>(&'a mut V, Option<B>);

macro_rules! forward {
    ($visitor:ident, $($mut:ident)?) => {
        forward!($visitor, [$($mut)?]
            pre_visit_query post_visit_query: Query,
            pre_visit_select post_visit_select: Select,
            pre_visit_relation post_visit_relation: ObjectName,
            pre_visit_table_factor post_visit_table_factor: TableFactor,
            pre_visit_expr post_visit_expr: Expr,
            pre_visit_statement post_visit_statement: Statement,
            pre_visit_value post_visit_value: ValueWithSpan
        );
    };
    ($visitor:ident, $mut:tt $($($hook:ident)+: $node:ty),+) => {
        impl $visitor for Erased<'_, dyn $visitor<Break = ()> + '_> {
            type Break = ();
            $($(fn $hook(&mut self, node: borrowed!($mut $node)) -> ControlFlow<()> {
                self.0.$hook(node)
            })+)+
        }

        impl<V: $visitor> $visitor for Stopping<'_, V, V::Break> {
            type Break = ();
            $($(fn $hook(&mut self, node: borrowed!($mut $node)) -> ControlFlow<()> {
                self.0.$hook(node).map_break(|reason| self.1 = Some(reason))
            })+)+
        }
    };
}

macro_rules! borrowed {
    ([$($mut:ident)?] $node:ty) => { &$($mut)? $node };
}

forward!(Visitor,);
forward!(VisitorMut, mut);

pub(crate) fn walk<V: Visitor>(node: &impl Visit, visitor: &mut V) -> ControlFlow<V::Break> {
    let mut stopping = Stopping(visitor, None);
    let _ = node.visit(&mut Erased::<dyn Visitor<Break = ()>>(&mut stopping));
    stopping.1.map_or(Continue(()), Break)
}

pub(crate) fn walk_mut<V: VisitorMut>(
    node: &mut impl VisitMut,
    visitor: &mut V,
) -> ControlFlow<V::Break> {
    let mut stopping = Stopping(visitor, None);
    let _ = node.visit(&mut Erased::<dyn VisitorMut<Break = ()>>(&mut stopping));
    stopping.1.map_or(Continue(()), Break)
}

/// Has `visitor` change the SQL in `statement`, whichever kind of statement holds it.
pub(crate) fn walk_statement<V: VisitorMut>(
    statement: &mut parser::Statement,
    visitor: &mut V,
) -> ControlFlow<V::Break> {
    use parser::Statement::*;
    match statement {
        Statement(statement) => walk_mut(statement, visitor),
        CopyTo(copy) => match &mut copy.source {
            CopyToSource::Query(query) => walk_mut(query, visitor),
            CopyToSource::Relation(_) => Continue(()),
        },
        Explain(explain) => walk_statement(&mut explain.statement, visitor),
        CreateExternalTable(_) | Reset(_) => Continue(()),
    }
}

struct Expressions<F>(F);

impl<B, F: FnMut(&Expr) -> ControlFlow<B>> Visitor for Expressions<F> {
    type Break = B;

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<B> {
        self.0(expr)
    }
}

impl<B, F: FnMut(&mut Expr) -> ControlFlow<B>> VisitorMut for Expressions<F> {
    type Break = B;

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<B> {
        self.0(expr)
    }
}

/// Shows `visit` each expression, before its parts.
pub(crate) fn visit_expressions<B>(
    node: &impl Visit,
    visit: impl FnMut(&Expr) -> ControlFlow<B>,
) -> ControlFlow<B> {
    walk(node, &mut Expressions(visit))
}

/// Has `change` change each expression, after its parts.
pub(crate) fn visit_expressions_mut<B>(
    node: &mut impl VisitMut,
    change: impl FnMut(&mut Expr) -> ControlFlow<B>,
) -> ControlFlow<B> {
    walk_mut(node, &mut Expressions(change))
}
