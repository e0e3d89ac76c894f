//! Turns an expression over a row into calls on typed column handles.
//!
//! A macro sees no types, so it only tells what mentions the row from what does not. The latter
//! runs as it is written. The handles' types then choose the SQL, or fail to compile.

mod control;
mod method;
mod pattern;
mod scope;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote_spanned};
pub use scope::Scope;
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{BinOp, Error, Expr, ExprBinary, ExprCall, ExprStruct, Member, Result, UnOp};

/// For generated code: its errors point at the user's token, and its names stay apart from theirs.
pub fn at(tokens: &impl Spanned) -> Span {
    Span::mixed_site().located_at(tokens.span())
}

fn private(span: Span) -> TokenStream {
    quote_spanned!(span=> ::datafusion_fu_typed::__private)
}

fn refuse<T>(tokens: impl ToTokens, what: &str) -> Result<T> {
    let way_out = "`filter_rust` takes any closure, but reads every row";
    Err(Error::new_spanned(tokens, format!("{what}; {way_out}")))
}

/// Without parentheses, `&` and `*`, none of which changes a value.
fn bare(expr: &Expr) -> &Expr {
    match expr {
        Expr::Paren(inner) => bare(&inner.expr),
        Expr::Reference(inner) => bare(&inner.expr),
        Expr::Unary(inner) if matches!(inner.op, UnOp::Deref(_)) => bare(&inner.expr),
        other => other,
    }
}

/// Whether `expr` is this variant of `Option`, and not one of the same name in another enum.
fn is_option(expr: &Expr, variant: &str) -> bool {
    let Expr::Path(path) = expr else { return false };
    let mut names = path.path.segments.iter().rev().map(|segment| &segment.ident);
    names.next().is_some_and(|name| name == variant) && names.next().is_none_or(|of| of == "Option")
}

fn member_name(member: &Member) -> String {
    match member {
        Member::Named(name) => name.unraw().to_string(),
        Member::Unnamed(position) => position.index.to_string(),
    }
}

impl Scope {
    /// Code that gives the handle of `whole`.
    pub fn translate(&self, whole: &Expr) -> Result<TokenStream> {
        let (expr, span) = (bare(whole), at(whole));
        let private = private(span);
        match expr {
            _ if is_option(expr, "None") => Ok(quote_spanned!(span=> #private::none())),
            Expr::Tuple(tuple) => {
                let items = tuple.elems.iter().map(|item| self.translate(item));
                let items = items.collect::<Result<Vec<_>>>()?;
                Ok(quote_spanned!(span=> #private::Tuple::into_col((#(#items,)*))))
            }
            Expr::Struct(literal) => self.record(literal),
            _ if !self.mentions_row(expr) => {
                Ok(quote_spanned!(span=> #private::constant(&(#whole))))
            }
            Expr::Path(name) => Ok(quote_spanned!(span=> #private::Col::clone(&#name))),
            Expr::Field(_) => self.field(expr),
            Expr::Binary(binary) => self.binary(binary),
            Expr::Unary(unary) => {
                let operand = self.translate(&unary.expr)?;
                Ok(match unary.op {
                    UnOp::Not(_) => quote_spanned!(span=> #private::not(#operand)),
                    _ => quote_spanned!(span=> #private::negate(#operand)),
                })
            }
            Expr::Cast(cast) => self.widen(&cast.expr, &cast.ty),
            Expr::Call(call) => self.call(call),
            Expr::MethodCall(call) => self.method(call),
            Expr::Block(block) => self.block(&block.block),
            Expr::If(choice) => self.choice(choice),
            Expr::Match(arms) => self.arms(arms),
            Expr::Macro(call) if call.mac.path.is_ident("matches") => self.matches(&call.mac),
            Expr::Index(_) => refuse(
                expr,
                "an index could be out of range: try `iter().any(..)`, or a map's `get`",
            ),
            _ => refuse(expr, "this kind of expression has no translation to SQL"),
        }
    }

    /// Like [`Self::translate`], but a constant takes the type of the handle `model`.
    fn translate_like(&self, expr: &Expr, model: &TokenStream) -> Result<TokenStream> {
        match self.mentions_row(expr) || is_option(bare(expr), "None") {
            true => self.translate(expr),
            false => Ok(quote_spanned!(at(expr)=> #model.like(&(#expr)))),
        }
    }

    /// The user's own field accesses, in a closure that never runs, give the field's type.
    fn field(&self, whole: &Expr) -> Result<TokenStream> {
        let (mut base, mut members) = (whole, Vec::new());
        while let Expr::Field(field) = bare(base) {
            members.insert(0, &field.member);
            base = &field.base;
        }
        let names = members.iter().map(|member| member_name(member));
        let base = self.translate(base)?;
        Ok(quote_spanned!(at(whole)=> #base.field(&[#(#names),*], |row| &row #(.#members)*)))
    }

    fn binary(&self, binary: &ExprBinary) -> Result<TokenStream> {
        let (left, right, span) = (&*binary.left, &*binary.right, at(&binary.op));
        let private = private(span);
        let (function, operator) = match binary.op {
            BinOp::And(_) | BinOp::Or(_) => {
                let (left, right) = (self.translate(left)?, self.translate(right)?);
                return Ok(match binary.op {
                    BinOp::And(_) => quote_spanned!(span=> #private::and(#left, || #right)),
                    _ => quote_spanned!(span=> #private::or(#left, || #right)),
                });
            }
            BinOp::Eq(_) => ("compare", "Eq"),
            BinOp::Ne(_) => ("compare", "NotEq"),
            BinOp::Lt(_) => ("order", "Lt"),
            BinOp::Le(_) => ("order", "LtEq"),
            BinOp::Gt(_) => ("order", "Gt"),
            BinOp::Ge(_) => ("order", "GtEq"),
            BinOp::Add(_) => ("calculate", "Plus"),
            BinOp::Sub(_) => ("calculate", "Minus"),
            BinOp::Mul(_) => ("calculate", "Multiply"),
            BinOp::Div(_) if self.mentions_row(right) => ("divide_by_column", "Divide"),
            BinOp::Rem(_) if self.mentions_row(right) => ("divide_by_column", "Modulo"),
            BinOp::Div(_) => ("calculate", "Divide"),
            BinOp::Rem(_) => ("calculate", "Modulo"),
            _ => return refuse(binary.op, "this operator has no translation to SQL"),
        };
        self.operation(function, left, operator, right, span)
    }

    fn operation(
        &self,
        function: &str,
        left: &Expr,
        operator: &str,
        right: &Expr,
        span: Span,
    ) -> Result<TokenStream> {
        let (function, operator) =
            (syn::Ident::new(function, span), syn::Ident::new(operator, span));
        let (first, second) = (quote_spanned!(span=> first), quote_spanned!(at(right)=> second));
        let is_flipped = !self.mentions_row(left);
        let (model, other) = if is_flipped { (right, left) } else { (left, right) };
        let (model, other) = (self.translate(model)?, self.translate_like(other, &first)?);
        let (left, right) = if is_flipped { (&second, &first) } else { (&first, &second) };
        let private = private(span);
        Ok(quote_spanned! {span=> ({
            let #first = #model;
            let #second = #other;
            #private::#function(#left, #private::Operator::#operator, #right)
        })})
    }

    fn widen(&self, operand: &Expr, target: &impl ToTokens) -> Result<TokenStream> {
        let (operand, span) = (self.translate(operand)?, at(target));
        Ok(quote_spanned!(span=> #operand.widen::<#target>()))
    }

    fn call(&self, call: &ExprCall) -> Result<TokenStream> {
        if let (Expr::Path(function), [argument]) = (&*call.func, &Vec::from_iter(&call.args)[..]) {
            if is_option(&call.func, "Some") {
                let value = self.translate(argument)?;
                return Ok(quote_spanned!(at(call)=> #value.some()));
            }
            if let [target, method] = &Vec::from_iter(&function.path.segments)[..]
                && method.ident == "from"
            {
                return self.widen(argument, target);
            }
        }
        refuse(&call.func, "a function of the row has no translation to SQL")
    }

    fn record(&self, literal: &ExprStruct) -> Result<TokenStream> {
        if let Some(dots) = literal.dot2_token {
            return Err(Error::new_spanned(
                dots,
                "name every field; `..` has no translation to SQL",
            ));
        }
        let (path, span) = (&literal.path, at(literal));
        let members: Vec<_> = literal.fields.iter().map(|field| &field.member).collect();
        let names = members.iter().map(|member| member_name(member));
        let values = literal.fields.iter().map(|field| self.translate(&field.expr));
        let values = values.collect::<Result<Vec<_>>>()?;
        // A span covers one token, and the last one names the field.
        let end = |expr: &Expr| at(&expr.to_token_stream().into_iter().last());
        let handles = literal.fields.iter().enumerate();
        let handles: Vec<_> = handles
            .map(|(i, field)| syn::Ident::new(&format!("field{i}"), end(&field.expr)))
            .collect();
        let pretended =
            handles.iter().map(|name| quote_spanned!(name.span()=> #name.pretend(never)));
        let private = private(span);
        Ok(quote_spanned! {span=> ({
            #(let #handles = #values;)*
            #private::record(
                |never| #path { #(#members: #pretended),* },
                &[#((#names, #handles.term())),*],
            )
        })})
    }
}
