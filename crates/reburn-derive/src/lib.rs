//! `#[derive(Tree)]`, which `reburn-diff` re-exports and documents.

use proc_macro_crate::{FoundCrate, crate_name};
use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Data, DeriveInput, Field, parse_macro_input, parse_quote};

/// Implements `Tree` for a struct whose fields are trees, or are marked `#[tree(skip)]`.
#[proc_macro_derive(Tree, attributes(tree))]
pub fn derive_tree(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    expand(&parse_macro_input!(input)).unwrap_or_else(syn::Error::into_compile_error).into()
}

fn expand(input: &DeriveInput) -> syn::Result<TokenStream> {
    let Data::Struct(data) = &input.data else {
        let message = "`Tree` can be derived for structs only; for an enum, derive burn's `Module`";
        return Err(syn::Error::new_spanned(&input.ident, message));
    };
    let (diff, mut generics) = (diff_path(), input.generics.clone());
    let (mut markers, mut visits, mut rebuilds) = (Vec::new(), Vec::new(), Vec::new());
    for (field, member) in data.fields.iter().zip(data.fields.members()) {
        let ty = &field.ty;
        if is_skipped(field)? {
            generics
                .make_where_clause()
                .predicates
                .push(parse_quote!(#ty: ::core::clone::Clone + ::core::fmt::Debug));
            visits.push(quote!(visitor.skipped(&self.#member);));
            rebuilds.push(quote!(#member: ::core::clone::Clone::clone(&self.#member)));
            continue;
        }
        // A generic field's marker is the caller's to infer. Any other is inferred right here, which
        // also lets a struct contain itself.
        if mentions_parameter(quote!(#ty), input) {
            let marker = format_ident!("__Marker{}", markers.len());
            generics.params.push(parse_quote!(#marker));
            generics.make_where_clause().predicates.push(parse_quote!(#ty: #diff::Tree<#marker>));
            markers.push(marker);
        }
        let name = quote!(#member).to_string();
        visits.push(quote!(visitor.field(#name, &self.#member);));
        rebuilds.push(quote!(#member: #diff::Tree::rebuild_tree(&self.#member, builder)));
    }

    let (name, (_, arguments, _)) = (&input.ident, input.generics.split_for_impl());
    let (parameters, _, bounds) = generics.split_for_impl();
    Ok(quote! {
        #[automatically_derived]
        impl #parameters #diff::Tree<(#(#markers,)*)> for #name #arguments #bounds {
            fn visit_tree(&self, visitor: &mut #diff::__derive::Visitor) {
                #(#visits)*
            }

            fn rebuild_tree(&self, builder: &mut #diff::__derive::Builder) -> Self {
                Self { #(#rebuilds,)* }
            }
        }
    })
}

fn is_skipped(field: &Field) -> syn::Result<bool> {
    let mut skipped = false;
    for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("tree")) {
        attribute.parse_nested_meta(|meta| {
            skipped = meta.path.is_ident("skip");
            if skipped { Ok(()) } else { Err(meta.error("the only option is `#[tree(skip)]`")) }
        })?;
    }
    Ok(skipped)
}

fn mentions_parameter(tokens: TokenStream, input: &DeriveInput) -> bool {
    tokens.into_iter().any(|token| match token {
        proc_macro2::TokenTree::Ident(ident) => {
            input.generics.type_params().any(|parameter| parameter.ident == ident)
                || input.generics.const_params().any(|parameter| parameter.ident == ident)
        }
        proc_macro2::TokenTree::Group(group) => mentions_parameter(group.stream(), input),
        _ => false,
    })
}

/// `reburn-diff` as the calling crate knows it: directly, or through `reburn`.
fn diff_path() -> TokenStream {
    let ident = |found, own| match found {
        FoundCrate::Name(name) => format_ident!("{name}"),
        FoundCrate::Itself => format_ident!("{own}"),
    };
    if let Ok(found) = crate_name("reburn-diff") {
        let diff = ident(found, "reburn_diff");
        return quote!(::#diff);
    }
    let reburn = ident(crate_name("reburn").unwrap_or(FoundCrate::Itself), "reburn");
    quote!(::#reburn::diff)
}
