//! Which variables stand for the row or a part of it.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::quote_spanned;
use syn::visit::Visit;
use syn::{Expr, Pat, Result};

use super::{at, refuse};

#[derive(Clone, Default)]
pub struct Scope {
    row_variables: Vec<Ident>,
}

impl Scope {
    /// How many variables are handles, which makes a name for the items of the next list.
    pub fn depth(&self) -> usize {
        self.row_variables.len()
    }

    pub fn with_row_variable(&self, name: &Ident) -> Self {
        let mut scope = self.clone();
        scope.row_variables.push(name.clone());
        scope
    }

    /// Binds a parameter or a `let` to a handle. It keeps its name, so no use of it can slip
    /// through to an outer variable.
    pub fn bind(&self, pattern: &Pat, handle: TokenStream) -> Result<(Self, TokenStream)> {
        match pattern {
            Pat::Ident(name) if name.subpat.is_none() => {
                let name = &name.ident;
                let binding = quote_spanned!(at(name)=> let #name = #handle; let _ = &#name;);
                Ok((self.with_row_variable(name), binding))
            }
            Pat::Wild(_) => Ok((self.clone(), quote_spanned!(at(pattern)=> let _ = #handle;))),
            Pat::Reference(inner) => self.bind(&inner.pat, handle),
            Pat::Paren(inner) => self.bind(&inner.pat, handle),
            Pat::Type(inner) => self.bind(&inner.pat, handle),
            _ => refuse(pattern, "a part of the row can be bound only to a plain name"),
        }
    }

    /// The scope in which `pattern` has bound ordinary values.
    pub fn shadowed_by(&self, pattern: &Pat) -> Self {
        struct Shadow(Scope);
        impl Visit<'_> for Shadow {
            fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
                // Renamed, not removed, so that the depth never repeats.
                for name in self.0.row_variables.iter_mut().filter(|name| **name == pattern.ident) {
                    *name = Ident::new("__shadowed", name.span());
                }
                syn::visit::visit_pat_ident(self, pattern);
            }
        }
        let mut shadow = Shadow(self.clone());
        shadow.visit_pat(pattern);
        shadow.0
    }

    pub fn mentions_row(&self, expr: &Expr) -> bool {
        let mut search = Search { scope: self, found: false };
        search.visit_expr(expr);
        search.found
    }

    fn is_among(&self, tokens: TokenStream) -> bool {
        tokens.into_iter().any(|token| match token {
            TokenTree::Ident(name) => self.row_variables.contains(&name),
            TokenTree::Group(group) => self.is_among(group.stream()),
            _ => false,
        })
    }
}

struct Search<'a> {
    scope: &'a Scope,
    found: bool,
}

impl Visit<'_> for Search<'_> {
    fn visit_expr_path(&mut self, expr: &syn::ExprPath) {
        self.found |= self.scope.row_variables.iter().any(|name| expr.path.is_ident(name));
    }

    fn visit_expr_closure(&mut self, closure: &syn::ExprClosure) {
        let inner = closure.inputs.iter().fold(self.scope.clone(), |s, input| s.shadowed_by(input));
        self.found |= inner.mentions_row(&closure.body);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.found |= self.scope.is_among(call.tokens.clone());
    }
}
