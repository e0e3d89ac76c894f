//! The patterns of `matches!` and `if let`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::parse::ParseStream;
use syn::{Expr, Pat, RangeLimits, Result, Token};

use super::{Scope, at, private, refuse};

pub struct Matched {
    pub test: TokenStream,
    /// The `let`s of the pattern's variables, and the scope that they make.
    pub bindings: TokenStream,
    pub scope: Scope,
}

impl Scope {
    pub(super) fn matches(&self, call: &syn::Macro) -> Result<TokenStream> {
        let (value, pattern, guard) = call.parse_body_with(|input: ParseStream| {
            let (value, _) = (input.parse::<Expr>()?, input.parse::<Token![,]>()?);
            let pattern = Pat::parse_multi_with_leading_vert(input)?;
            let guard = input.parse::<Option<Token![if]>>()?.map(|_| input.parse::<Expr>());
            input.parse::<Option<Token![,]>>()?;
            Ok((value, pattern, guard.transpose()?))
        })?;
        let span = at(&call.path);
        let (subject, value) = (quote_spanned!(span=> subject), self.translate(&value)?);
        let Matched { test, bindings, scope } = self.pattern(&pattern, &subject)?;
        let guard = scope.translate(&guard.unwrap_or_else(|| syn::parse_quote!(true)))?;
        let private = private(span);
        Ok(quote_spanned! {span=> ({
            let #subject = #value;
            #private::and(#test, || { #bindings #guard })
        })})
    }

    /// Matches the handle `subject`, which is only borrowed.
    pub(super) fn pattern(&self, pattern: &Pat, subject: &TokenStream) -> Result<Matched> {
        let span = at(pattern);
        let private = private(span);
        let owned = quote_spanned!(span=> #private::Col::clone(&#subject));
        let always = quote_spanned!(span=> #private::constant::<bool>(&true));
        let compare = |operator: TokenStream, value: &dyn ToTokens| {
            let value = quote_spanned!(span=> #subject.like(&(#value)));
            quote_spanned!(span=> #private::compare(#owned, #private::Operator::#operator, #value))
        };
        let test = match pattern {
            Pat::Paren(inner) => return self.pattern(&inner.pat, subject),
            Pat::Reference(inner) => return self.pattern(&inner.pat, subject),
            Pat::Ident(name) if name.ident == "None" => quote_spanned!(span=> #owned.is_none()),
            // By convention a constant, which a macro cannot tell from a new variable.
            Pat::Ident(name) if name.ident.to_string().starts_with(char::is_uppercase) => {
                compare(quote!(Eq), pattern)
            }
            Pat::Ident(_) | Pat::Wild(_) => {
                let (scope, bindings) = self.bind(pattern, owned)?;
                return Ok(Matched { test: always, bindings, scope });
            }
            Pat::Lit(_) | Pat::Path(_) => compare(quote!(Eq), pattern),
            Pat::Range(range) => {
                let is_open = matches!(range.limits, RangeLimits::HalfOpen(_));
                let below = if is_open { quote!(Lt) } else { quote!(LtEq) };
                let low = range.start.as_ref().map_or(always.clone(), |v| compare(quote!(GtEq), v));
                let high = range.end.as_ref().map_or(always, |value| compare(below, value));
                quote_spanned!(span=> #private::and(#low, || #high))
            }
            Pat::TupleStruct(some) if some.path.is_ident("Some") && some.elems.len() == 1 => {
                let inner =
                    self.pattern(&some.elems[0], &quote_spanned!(span=> #owned.inside()))?;
                let test = inner.test;
                let test = quote_spanned!(span=> #private::and(#owned.is_some(), || #test));
                return Ok(Matched { test, ..inner });
            }
            Pat::Or(cases) => {
                let mut any = quote_spanned!(span=> #private::constant::<bool>(&false));
                for case in &cases.cases {
                    let Matched { test, scope, .. } = self.pattern(case, subject)?;
                    if scope.depth() != self.depth() {
                        return refuse(case, "a pattern with `|` cannot bind a variable");
                    }
                    any = quote_spanned!(span=> #private::or(#any, || #test));
                }
                any
            }
            _ => return refuse(pattern, "this pattern has no translation to SQL"),
        };
        Ok(Matched { test, bindings: TokenStream::new(), scope: self.clone() })
    }
}
