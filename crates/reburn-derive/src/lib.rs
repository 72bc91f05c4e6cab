//! `#[derive(Tree)]`, which `reburn-diff` re-exports and documents.

use proc_macro_crate::{FoundCrate, crate_name};
use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Data, DeriveInput, Field, Ident, Type, parse_macro_input, parse_quote};

/// Implements `Tree`, `Rows` and `Stack` for a struct whose fields are trees, or are marked `#[tree(skip)]`.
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
    let (mut generic, mut visits, mut rebuilds) = (Vec::<&Type>::new(), Vec::new(), Vec::new());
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
        // also lets a struct contain itself. Two markers for one type would be ambiguous.
        let is_new =
            generic.iter().all(|seen| quote!(#seen).to_string() != quote!(#ty).to_string());
        generic.extend((is_new && mentions_parameter(quote!(#ty), input)).then_some(ty));
        let name = quote!(#member).to_string();
        visits.push(quote!(visitor.field(#name, &self.#member);));
        rebuilds.push(quote!(#member: #diff::Tree::rebuild_tree(&self.#member, builder)));
    }

    let markers: Vec<_> = (0..generic.len()).map(|i| format_ident!("__Marker{i}")).collect();
    let (marker, hidden) = (quote!((#(#markers,)*)), quote!(#diff::__derive));
    // The head of an `impl`, in which each generic field has a bound that names its marker.
    let head = |implemented: TokenStream, bound: &dyn Fn(&Ident) -> TokenStream| {
        let mut generics = generics.clone();
        for (ty, marker) in generic.iter().zip(&markers) {
            let bound = bound(marker);
            generics.params.push(parse_quote!(#marker));
            generics.make_where_clause().predicates.push(parse_quote!(#ty: #diff::#bound));
        }
        let (name, (_, arguments, _)) = (&input.ident, input.generics.split_for_impl());
        let (parameters, _, bounds) = generics.split_for_impl();
        quote!(#[automatically_derived] impl #parameters #diff::#implemented for #name #arguments #bounds)
    };
    let tree = head(quote!(Tree<#marker>), &|marker| quote!(Tree<#marker>));
    let [rows, stack] = [quote!(Rows), quote!(Stack)]
        .map(|name| head(name, &|marker| quote!(Rows<Marker = #marker>)));
    Ok(quote! {
        #tree {
            fn visit_tree(&self, visitor: &mut #hidden::Visitor) {
                #(#visits)*
            }

            fn rebuild_tree(&self, builder: &mut #hidden::Builder) -> Self {
                Self { #(#rebuilds,)* }
            }
        }

        #rows {
            type Row = Self;
            type Marker = #marker;

            fn stacks(&self, stacks: &mut #hidden::Stacks) {
                #hidden::struct_stacks(self, stacks);
            }

            fn row(&self, rows: &mut #hidden::Tensors<'_>) -> Self {
                #hidden::struct_row(self, rows)
            }
        }

        #stack {
            type Stacked = #diff::Stacked<Self>;
            type Marker = #marker;
            type StackedMarker = #hidden::Wrapper;

            fn stacked(&self, stacks: &mut #hidden::Tensors<'_>) -> #diff::Stacked<Self> {
                #hidden::struct_stacked(self, stacks)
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
