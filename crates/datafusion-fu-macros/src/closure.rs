//! `pred!` and `proj!`: a closure over one row.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::parse::ParseStream;
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{Error, Expr, ExprClosure, Pat, Result, Type};

use crate::translate::{Scope, at};

/// The compiler forgets the invisible groups around another macro's arguments once they have passed
/// through ours, which would change their precedence.
struct ShowGroups;

impl VisitMut for ShowGroups {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        syn::visit_mut::visit_expr_mut(self, expr);
        if let Expr::Group(group) = expr {
            let inner = &group.expr;
            *expr = syn::parse_quote_spanned!(at(inner)=> (#inner));
        }
    }
}

pub fn parse(input: ParseStream) -> Result<ExprClosure> {
    let mut closure = input.parse()?;
    input.parse::<Option<syn::Token![,]>>()?;
    ShowGroups.visit_expr_closure_mut(&mut closure);
    Ok(closure)
}

pub fn predicate(closure: &ExprClosure) -> Result<TokenStream> {
    let (row, tree) = tree(closure)?;
    // The tree only borrows what is captured, so it comes before a closure that may move it.
    Ok(quote_spanned! {at(closure)=>
        let tree = #tree;
        ::datafusion_fu_typed::Pred::<#row>::new(#closure, tree)
    })
}

/// The closure itself is left out, so that it may name fields that it could not move.
pub fn projection(closure: &ExprClosure) -> Result<TokenStream> {
    let (row, tree) = tree(closure)?;
    let output = match &closure.output {
        syn::ReturnType::Type(_, output) => quote!(#output),
        syn::ReturnType::Default => quote!(_),
    };
    Ok(quote_spanned!(at(closure)=> ::datafusion_fu_typed::Proj::<#row, #output>::new(#tree)))
}

/// The row's type, and the closure's body as calls on column handles.
fn tree(closure: &ExprClosure) -> Result<(&Type, TokenStream)> {
    if let (1, Some(Pat::Type(parameter))) = (closure.inputs.len(), closure.inputs.first())
        && let Type::Reference(reference) = &*parameter.ty
    {
        let row = &*reference.elem;
        let root = quote_spanned!(at(row)=> ::datafusion_fu_typed::__private::Col::<#row>::row());
        let (scope, binding) = Scope::default().bind(&parameter.pat, root)?;
        let body = scope.translate(&closure.body)?;
        let uses = quote_spanned!(at(closure)=> use ::datafusion_fu_typed::__private::{Haystack as _, LikeOption as _};);
        return Ok((row, quote!({ #[allow(unused_imports)] #uses #binding #body })));
    }
    let span = closure.inputs.first().map_or(closure.span(), Spanned::span);
    Err(Error::new(span, "write one parameter with its type, as in `|p: &Play| ...`"))
}
