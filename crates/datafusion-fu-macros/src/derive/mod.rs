//! `#[derive(Row)]`: a struct's columns or an enum's variants, named as serde names them.

mod enums;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use serde_derive_internals::ast::{Container, Data, Field, Style};
use serde_derive_internals::{Ctxt, Derive};
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Attribute, DeriveInput, Error, Meta, Result, Token, parse_quote};

/// With any of these, a field could differ from the column that a predicate tests.
const REFUSED: [&str; 15] = [
    "alias",
    "default",
    "deserialize_with",
    "field_identifier",
    "flatten",
    "from",
    "remote",
    "skip",
    "skip_deserializing",
    "tag",
    "transparent",
    "try_from",
    "untagged",
    "variant_identifier",
    "with",
];

pub fn row(input: &DeriveInput) -> Result<TokenStream> {
    let context = Ctxt::new();
    let container = Container::from_ast(&context, input, Derive::Deserialize);
    context.check()?;
    let fields = match container.as_ref().map(|container| &container.data) {
        Some(Data::Struct(Style::Struct, fields)) if !fields.is_empty() => fields,
        Some(Data::Enum(variants)) if !variants.is_empty() => return enums::row(input, variants),
        _ => {
            let message = "Row needs a struct with named fields, or an enum with variants";
            return Err(Error::new(input.ident.span(), message));
        }
    };
    let attributes = input.attrs.iter().chain(fields.iter().flat_map(|f| &f.original.attrs));
    // A struct's tag matters only when it is written.
    let faults = attributes.flat_map(|attribute| refusals(attribute, &["tag"]));
    all_of(faults.chain(repeated_columns(fields)))?;

    let name = &input.ident;
    let label = name.unraw().to_string();
    let members = fields.iter().map(member);
    let mut generics = input.generics.clone();
    for parameter in generics.type_params_mut() {
        parameter.bounds.push(parse_quote!(::datafusion_fu_typed::Row));
    }
    let (parameters, arguments, bounds) = generics.split_for_impl();
    Ok(quote! {
        #[automatically_derived]
        impl #parameters ::datafusion_fu_typed::Row for #name #arguments #bounds {
            const SHAPE: &'static ::datafusion_fu_typed::__private::Shape =
                &::datafusion_fu_typed::__private::Shape::Record(#label, &[#(#members),*]);
        }
    })
}

fn member(field: &Field) -> TokenStream {
    let name = field.original.ident.as_ref().map(|name| name.unraw().to_string());
    let column = field.attrs.name().deserialize_name();
    let rust_type = field.ty;
    let shape =
        quote_spanned!(rust_type.span()=> <#rust_type as ::datafusion_fu_typed::Row>::SHAPE);
    quote!(::datafusion_fu_typed::__private::Member { field: #name, column: #column, shape: #shape })
}

fn all_of(faults: impl Iterator<Item = Error>) -> Result<()> {
    let combine = |mut all: Error, fault| {
        all.combine(fault);
        all
    };
    faults.reduce(combine).map_or(Ok(()), Err)
}

fn refusals(attribute: &Attribute, allowed: &[&str]) -> Vec<Error> {
    let options = attribute.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated);
    let options = options.into_iter().flatten().filter(|_| attribute.path().is_ident("serde"));
    let refusal = |option: Meta| {
        let name =
            REFUSED.iter().find(|name| option.path().is_ident(name) && !allowed.contains(name))?;
        let message = format!(
            "Row cannot follow #[serde({name})]: the value could differ from the column that a \
             predicate tests; read the column as it is, and convert it afterwards"
        );
        Some(Error::new_spanned(option.path(), message))
    };
    options.filter_map(refusal).collect()
}

fn repeated_columns<'a>(fields: &'a [Field]) -> impl Iterator<Item = Error> + 'a {
    fields.iter().enumerate().filter_map(|(index, field)| {
        let column = field.attrs.name().deserialize_name();
        let first = fields[..index].iter().find(|f| f.attrs.name().deserialize_name() == column)?;
        let message =
            format!("`{}` reads the column \"{column}\" already", first.member.to_token_stream());
        Some(Error::new_spanned(&field.member, message))
    })
}
