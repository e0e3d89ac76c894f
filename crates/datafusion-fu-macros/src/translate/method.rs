//! Method calls. A handle has a method of the same name for each that SQL can match exactly.

use proc_macro2::TokenStream;
use quote::quote_spanned;
use syn::{Expr, ExprClosure, ExprMethodCall, Result};

use super::{Scope, at, bare, private, refuse};

const WITHOUT_ARGUMENTS: &str = "abs as_deref as_ref as_slice as_str clone cloned copied date \
    date_naive day is_empty is_finite is_nan is_none is_some iter keys len month timestamp \
    timestamp_millis to_lowercase to_owned to_string to_uppercase to_vec unwrap_or_default values \
    year";
const WITH_A_VALUE: &str = "contains contains_key ends_with get starts_with unwrap_or";
const WITH_A_CLOSURE: &str = "all and_then any is_none_or is_some_and map";

fn is_in(names: &str, name: &str) -> bool {
    names.split(' ').any(|known| known == name)
}

impl Scope {
    pub(super) fn method(&self, call: &ExprMethodCall) -> Result<TokenStream> {
        let (method, name, span) = (&call.method, call.method.to_string(), at(&call.method));
        let arguments = Vec::from_iter(&call.args);
        let wrapping = match name.as_str() {
            "wrapping_add" => Some("Plus"),
            "wrapping_sub" => Some("Minus"),
            "wrapping_mul" => Some("Multiply"),
            _ => None,
        };
        if let (Some(operator), [operand]) = (wrapping, &arguments[..]) {
            return self.operation("calculate", &call.receiver, operator, operand, span);
        }
        if !self.mentions_row(&call.receiver) {
            return self.method_of_constant(call);
        }
        let receiver = self.translate(&call.receiver)?;
        let private = private(span);
        match (name.as_str(), &arguments[..]) {
            (name, []) if is_in(WITHOUT_ARGUMENTS, name) => {
                Ok(quote_spanned!(span=> #receiver.#method()))
            }
            (name, [closure]) if is_in(WITH_A_CLOSURE, name) => {
                let (closure, depth) = (self.closure(closure)?, self.depth());
                Ok(match name {
                    "any" | "all" => quote_spanned!(span=> #receiver.#method(#depth, #closure)),
                    _ => quote_spanned!(span=> #receiver.#method(#closure)),
                })
            }
            ("map_or", [default, closure]) => {
                let (default, closure) = (self.translate(default)?, self.closure(closure)?);
                Ok(quote_spanned!(span=> #receiver.map(#closure).unwrap_or(#default)))
            }
            (name, [argument]) if is_in(WITH_A_VALUE, name) => {
                let model = quote_spanned!(span=> #private::Argument::model(&receiver));
                let argument = self.translate_like(argument, &model)?;
                Ok(quote_spanned! {span=> ({
                    let receiver = #receiver;
                    let argument = #argument;
                    receiver.#method(argument)
                })})
            }
            ("unwrap" | "expect", _) => refuse(
                method,
                "SQL may run this before its guard: try `is_some_and` or `unwrap_or`",
            ),
            ("into", _) => refuse(method, "name the wider type, as in `i64::from(..)`"),
            _ => refuse(method, &format!("`{name}` of a column has no translation to SQL")),
        }
    }

    /// A method of a captured value, with the row among its arguments.
    fn method_of_constant(&self, call: &ExprMethodCall) -> Result<TokenStream> {
        let (receiver, name, span) = (&call.receiver, call.method.to_string(), at(&call.method));
        let private = private(span);
        let option = |closure, default: TokenStream| {
            let (pattern, body) = self.closure_of_constant(closure)?;
            let some = quote_spanned!(span=> ::core::option::Option::Some(#pattern));
            Ok(quote_spanned!(span=> (if let #some = #receiver { #body } else { #default })))
        };
        let constant = |value: bool| quote_spanned!(span=> #private::constant::<bool>(&#value));
        match (name.as_str(), &Vec::from_iter(&call.args)[..]) {
            ("contains" | "contains_key", [needle]) => {
                let needle = self.translate(needle)?;
                Ok(quote_spanned!(span=> #receiver.contains_column(#needle)))
            }
            ("starts_with" | "ends_with", [part]) => {
                let (method, part) = (&call.method, self.translate(part)?);
                let text =
                    quote_spanned!(span=> #private::constant::<::std::string::String>(&#receiver));
                Ok(quote_spanned!(span=> #text.#method(#part)))
            }
            ("is_some_and", [closure]) => option(closure, constant(false)),
            ("is_none_or", [closure]) => option(closure, constant(true)),
            ("map_or", [default, closure]) => option(closure, self.translate(default)?),
            ("any" | "all", [closure]) => {
                let (method, (pattern, body)) = (&call.method, self.closure_of_constant(closure)?);
                Ok(quote_spanned!(span=> #private::#method(#receiver.map(|#pattern| #body))))
            }
            _ => refuse(&call.method, &format!("`{name}` of a column has no translation to SQL")),
        }
    }

    /// A closure over a part of the row.
    fn closure(&self, argument: &Expr) -> Result<TokenStream> {
        let (closure, span) = (one_parameter(argument)?, at(argument));
        let (scope, binding) = self.bind(&closure.inputs[0], quote_spanned!(span=> part))?;
        let body = scope.translate(&closure.body)?;
        Ok(quote_spanned!(span=> |part| { #binding #body }))
    }

    fn closure_of_constant<'a>(&self, argument: &'a Expr) -> Result<(&'a syn::Pat, TokenStream)> {
        let closure = one_parameter(argument)?;
        let pattern = match &closure.inputs[0] {
            syn::Pat::Type(typed) => &typed.pat,
            pattern => pattern,
        };
        Ok((pattern, self.shadowed_by(pattern).translate(&closure.body)?))
    }
}

fn one_parameter(argument: &Expr) -> Result<&ExprClosure> {
    match bare(argument) {
        Expr::Closure(closure) if closure.inputs.len() == 1 => Ok(closure),
        _ => refuse(argument, "write the closure out here, so that it can be translated"),
    }
}
