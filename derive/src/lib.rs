//! The derives for the state and the packets of a Rendez protocol. Use them from `rendez::plugin`.
//!
//! Each copies the type's definition, without its attributes, and has serde derive for the copy what it calls a
//! *remote* implementation. So every field is written, and the user's crate need not depend on serde.

use heck::ToShoutyKebabCase;
use proc_macro2::TokenStream;
use quote::quote;
use syn::{Data, DeriveInput, Generics, parse_macro_input, parse_quote};

/// Lets a search store a struct or an enum, with every field. A field's own type needs this derive too, unless it
/// implements serde's traits, as numbers and the standard collections do.
#[proc_macro_derive(State)]
pub fn derive_state(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let item = parse_macro_input!(input as DeriveInput);
    let (name, generics) = (&item.ident, bounded(&item.generics));
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let mut with_lifetime = generics.clone();
    with_lifetime.params.insert(0, parse_quote!('de));
    let (with_lifetime, ..) = with_lifetime.split_for_impl();
    let turbofish = arguments.as_turbofish();
    let implementations = quote! {
        impl #parameters __rendez::serde::Serialize for #name #arguments #bounds {
            fn serialize<__S>(&self, to: __S) -> ::core::result::Result<__S::Ok, __S::Error>
            where
                __S: __rendez::serde::Serializer,
            {
                __Definition #turbofish::serialize(self, to)
            }
        }

        impl #with_lifetime __rendez::serde::Deserialize<'de> for #name #arguments #bounds {
            fn deserialize<__D>(from: __D) -> ::core::result::Result<Self, __D::Error>
            where
                __D: __rendez::serde::Deserializer<'de>,
            {
                __Definition #turbofish::deserialize(from)
            }
        }

        impl #parameters __rendez::State for #name #arguments #bounds {
            fn encode(&self, out: &mut __rendez::Writer) {
                out.put(self);
            }

            fn decode(&mut self, from: &mut __rendez::Reader<'_>) {
                *self = from.get();
            }
        }
    };
    beside_definition(&item, implementations)
}

/// Lets a struct or an enum travel as the header of a packet. Reports name a packet by its variant, in capitals.
#[proc_macro_derive(Wire)]
pub fn derive_wire(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let item = parse_macro_input!(input as DeriveInput);
    let (name, generics) = (&item.ident, bounded(&item.generics));
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let turbofish = arguments.as_turbofish();
    let in_capitals = |name: &syn::Ident| name.to_string().to_shouty_kebab_case();
    let names = match &item.data {
        Data::Enum(packets) => {
            let variants = packets.variants.iter().map(|variant| &variant.ident);
            let names = variants.clone().map(in_capitals);
            quote!(match *self { #(Self::#variants { .. } => #names,)* })
        }
        _ => {
            let name = in_capitals(name);
            quote!(#name)
        }
    };
    let implementation = quote! {
        impl #parameters __rendez::Wire for #name #arguments #bounds {
            fn encode(&self) -> __rendez::Header {
                __rendez::to_header(self, |to| __Definition #turbofish::serialize(self, to))
            }

            fn decode(header: &__rendez::Header) -> ::core::option::Option<Self> {
                __rendez::from_header(header, |from| __Definition #turbofish::deserialize(from))
            }

            fn name(&self) -> &'static str {
                #names
            }
        }
    };
    beside_definition(&item, implementation)
}

/// The same parameters, where each type must be one that can be stored.
fn bounded(generics: &Generics) -> Generics {
    let mut generics = generics.clone();
    for parameter in generics.type_params_mut() {
        parameter.bounds.push(parse_quote!(__rendez::serde::Serialize));
        parameter.bounds.push(parse_quote!(__rendez::serde::de::DeserializeOwned));
    }
    generics
}

/// Puts implementations in a scope with `__Definition`, the copy of the item, and `__rendez`, what they call.
fn beside_definition(item: &DeriveInput, implementations: TokenStream) -> proc_macro::TokenStream {
    let mut definition = DeriveInput {
        attrs: Vec::new(),
        vis: syn::Visibility::Inherited,
        ident: parse_quote!(__Definition),
        generics: bounded(&item.generics),
        data: item.data.clone(),
    };
    let fields: Vec<&mut syn::Field> = match &mut definition.data {
        Data::Struct(data) => data.fields.iter_mut().collect(),
        Data::Enum(data) => {
            data.variants.iter_mut().for_each(|variant| variant.attrs.clear());
            data.variants.iter_mut().flat_map(|variant| &mut variant.fields).collect()
        }
        Data::Union(_) => {
            return syn::Error::new_spanned(&item.ident, "a union cannot be stored")
                .into_compile_error()
                .into();
        }
    };
    fields.into_iter().for_each(|field| field.attrs.clear());
    let remote = item.ident.to_string();
    quote! {
        const _: () = {
            use ::rendez::plugin::derived as __rendez;

            #[derive(__rendez::serde::Serialize, __rendez::serde::Deserialize)]
            #[serde(crate = "__rendez::serde", remote = #remote, bound = "")]
            #[allow(dead_code)]
            #definition

            #implementations
        };
    }
    .into()
}
