//! An enum's variants, named as serde names them.

use proc_macro2::TokenStream;
use quote::quote;
use serde_derive_internals::ast::{Style, Variant};
use syn::ext::IdentExt;
use syn::{DeriveInput, Error, Result};

use super::{all_of, refusals};

pub fn row(input: &DeriveInput, variants: &[Variant]) -> Result<TokenStream> {
    let attributes = input.attrs.iter().chain(variants.iter().flat_map(|v| &v.original.attrs));
    let faults = attributes.flat_map(|attribute| refusals(attribute, &["alias"]));
    all_of(faults.chain(variants.iter().filter_map(with_data)).chain(repeated_names(variants)))?;

    let (name, private) = (&input.ident, quote!(::datafusion_fu_typed::__private));
    let label = name.unraw().to_string();
    let idents = variants.iter().map(|variant| &variant.ident);
    let names = variants.iter().map(|variant| variant.attrs.name().deserialize_name());
    let described = variants.iter().map(|variant| {
        let (name, is_other) = (variant.attrs.name().deserialize_name(), variant.attrs.other());
        let aliases = variant.attrs.aliases().iter().filter(|alias| *alias != name);
        quote!(#private::Variant { name: #name, aliases: &[#(#aliases),*], is_other: #is_other })
    });
    let (parameters, arguments, bounds) = input.generics.split_for_impl();
    Ok(quote! {
        #[automatically_derived]
        impl #parameters ::datafusion_fu_typed::Row for #name #arguments #bounds {
            const SHAPE: &'static #private::Shape =
                &#private::Shape::Scalar(#label, #private::Scalar::Enum(&[#(#described),*]));
        }

        #[automatically_derived]
        impl #parameters #private::Plain for #name #arguments #bounds {
            type Borrowed = Self;
        }

        #[automatically_derived]
        impl #parameters #private::Literal<Self> for #name #arguments #bounds {
            fn term(&self) -> #private::Term {
                #private::variant(match self { #(Self::#idents => #names,)* })
            }
        }
    })
}

fn with_data(variant: &Variant) -> Option<Error> {
    let message = format!(
        "Row reads an enum from a column of names, so `{}` cannot hold data; read the data as \
         another field",
        variant.ident
    );
    let has_data = !matches!(variant.style, Style::Unit);
    has_data.then(|| Error::new_spanned(&variant.original.fields, message))
}

fn names<'a>(variant: &'a Variant) -> impl Iterator<Item = &'a str> {
    let aliases = variant.attrs.aliases().iter().map(String::as_str);
    aliases.chain([variant.attrs.name().deserialize_name()])
}

fn repeated_names<'a>(variants: &'a [Variant]) -> impl Iterator<Item = Error> + 'a {
    variants.iter().enumerate().filter_map(|(index, variant)| {
        names(variant).find_map(|name| {
            let first = variants[..index].iter().find(|v| names(v).any(|taken| taken == name))?;
            let message = format!("`{}` reads the name \"{name}\" already", first.ident);
            Some(Error::new_spanned(&variant.ident, message))
        })
    })
}
