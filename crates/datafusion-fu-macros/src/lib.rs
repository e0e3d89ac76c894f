//! The macros of `datafusion-fu-typed`, which exports and documents them.

mod closure;
mod derive;
mod translate;

use proc_macro::TokenStream;
use syn::parse_macro_input;

#[proc_macro_derive(Row, attributes(serde))]
pub fn derive_row(input: TokenStream) -> TokenStream {
    derive::row(&parse_macro_input!(input)).unwrap_or_else(syn::Error::into_compile_error).into()
}

#[proc_macro]
pub fn pred(input: TokenStream) -> TokenStream {
    as_expression(closure::predicate(&parse_macro_input!(input with closure::parse)))
}

#[proc_macro]
pub fn proj(input: TokenStream) -> TokenStream {
    as_expression(closure::projection(&parse_macro_input!(input with closure::parse)))
}

fn as_expression(expansion: syn::Result<proc_macro2::TokenStream>) -> TokenStream {
    let tokens = expansion.unwrap_or_else(syn::Error::into_compile_error);
    quote::quote!({ #tokens }).into()
}
