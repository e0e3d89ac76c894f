//! Blocks, `if` and `match`. A condition that does not mention the row is decided at once.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Block, Expr, ExprIf, ExprMatch, Pat, Result, Stmt};

use super::{Scope, at, private, refuse};

impl Scope {
    pub(super) fn block(&self, block: &Block) -> Result<TokenStream> {
        let Some((Stmt::Expr(value, None), statements)) = block.stmts.split_last() else {
            return refuse(block, "a block must end in its value");
        };
        let (mut scope, mut code) = (self.clone(), TokenStream::new());
        for statement in statements {
            let Stmt::Local(local @ syn::Local { init: Some(init), .. }) = statement else {
                return refuse(statement, "only `let` statements have a translation to SQL");
            };
            if init.diverge.is_some() {
                return refuse(statement, "`let ... else` has no translation to SQL: try `if let`");
            }
            let (inner, binding) = match scope.mentions_row(&init.expr) {
                true => scope.bind(&local.pat, scope.translate(&init.expr)?)?,
                false => (scope.shadowed_by(&local.pat), quote!(#statement)),
            };
            scope = inner;
            code.extend(binding);
        }
        let value = scope.translate(value)?;
        Ok(quote_spanned!(at(block)=> ({ #code #value })))
    }

    pub(super) fn choice(&self, choice: &ExprIf) -> Result<TokenStream> {
        let Some((_, otherwise)) = &choice.else_branch else {
            return refuse(choice.if_token, "`if` needs an `else`");
        };
        let (condition, span) = (&*choice.cond, at(&choice.if_token));
        let otherwise = self.translate(otherwise)?;
        let private = private(span);
        if !self.mentions_row(condition) {
            let scope = lets(condition).iter().fold(self.clone(), |s, bound| s.shadowed_by(bound));
            let then = scope.block(&choice.then_branch)?;
            return Ok(quote_spanned!(span=> (if #condition { #then } else { #otherwise })));
        }
        let Expr::Let(test) = condition else {
            let (condition, then) = (self.translate(condition)?, self.block(&choice.then_branch)?);
            return Ok(
                quote_spanned!(span=> #private::choose(#condition, || #then, || #otherwise)),
            );
        };
        let (subject, value) = (quote_spanned!(span=> subject), self.translate(&test.expr)?);
        let matched = self.pattern(&test.pat, &subject)?;
        let (condition, bindings) = (matched.test, matched.bindings);
        let then = matched.scope.block(&choice.then_branch)?;
        Ok(quote_spanned! {span=> ({
            let #subject = #value;
            #private::choose(#condition, || { #bindings #then }, || #otherwise)
        })})
    }

    pub(super) fn arms(&self, choice: &ExprMatch) -> Result<TokenStream> {
        let subject = &choice.expr;
        let guards = choice.arms.iter().filter_map(|arm| Some(&arm.guard.as_ref()?.1));
        if let Some(test) = [subject].into_iter().chain(guards).find(|e| self.mentions_row(e)) {
            return refuse(test, "`match` cannot test the row: try `if let` or `matches!`");
        }
        let arm = |arm: &syn::Arm| {
            let (pattern, body) = (&arm.pat, self.shadowed_by(&arm.pat).translate(&arm.body)?);
            let guard = arm.guard.as_ref().map(|(word, test)| quote!(#word #test));
            Ok(quote!(#pattern #guard => #body))
        };
        let arms = choice.arms.iter().map(arm).collect::<Result<Vec<_>>>()?;
        Ok(quote_spanned!(at(&choice.match_token)=> (match #subject { #(#arms,)* })))
    }
}

/// The patterns of a condition's `let` chain.
fn lets(condition: &Expr) -> Vec<&Pat> {
    match condition {
        Expr::Let(test) => vec![&test.pat],
        Expr::Binary(chain) => [lets(&chain.left), lets(&chain.right)].concat(),
        _ => Vec::new(),
    }
}
