//! The derive macro for `weft::Data`. Use it through the `weft` crate.

use proc_macro::TokenStream;
use quote::quote;
use syn::{Data, DeriveInput, Error, parse_macro_input, parse_quote};

/// Makes a struct whose fields are all `Data` into `Data`. Its padding is not sent.
#[proc_macro_derive(Data)]
pub fn derive_data(input: TokenStream) -> TokenStream {
    let DeriveInput { ident: name, mut generics, data, .. } = parse_macro_input!(input);
    let Data::Struct(structure) = data else {
        let reason = "only a struct can be `Data`: other bytes could arrive than this type allows";
        return Error::new(name.span(), reason).into_compile_error().into();
    };
    let members = structure.fields.members();
    let types: Vec<_> = structure.fields.iter().map(|field| &field.ty).collect();
    let bounds = &mut generics.make_where_clause().predicates;
    bounds.push(parse_quote!(Self: ::core::marker::Copy + Send + Sync + 'static));
    for field_type in &types {
        bounds.push(parse_quote!(#field_type: ::weft::Data));
    }
    let (parameters, arguments, bounds) = generics.split_for_impl();
    quote! {
        // SAFETY: every field takes any bytes, and is described at its own offset.
        #[automatically_derived]
        unsafe impl #parameters ::weft::Data for #name #arguments #bounds {
            fn layout() -> ::weft::Layout {
                let fields = || ::std::vec![
                    #((::core::mem::offset_of!(Self, #members), 1, <#types as ::weft::Data>::layout())),*
                ];
                // SAFETY: these are the type's own fields.
                unsafe { ::weft::Layout::of::<Self>(fields) }
            }
        }
    }
    .into()
}
