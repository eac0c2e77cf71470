//! The C interface of libibverbs and librdmacm.
//!
//! Each structure and constant is declared through a macro that also lists it for the test in
//! `layout`, which compares it with the installed headers.
#![allow(non_camel_case_types)]

/// Declares structures. A `prefix` lists only the first fields of one that the library allocates.
/// `field = "a.b"` gives a field's C name, and a name that starts with `_` is padding. A
/// structure gets a C name in the same way, where it shows another member of a union.
macro_rules! structures {
    ($($extent:ident $name:ident $(= $c_name:literal)? {
        $($field:ident $(= $path:literal)?: $type:ty,)*
    })*) => {
        $(
            #[repr(C)]
            #[derive(Clone, Copy)]
            pub struct $name { $(pub $field: $type,)* }

            impl Default for $name {
                #[inline]
                fn default() -> Self {
                    // SAFETY: all fields are numbers, raw pointers or optional functions.
                    unsafe { std::mem::zeroed() }
                }
            }
        )*

        #[cfg(test)]
        pub(super) fn structures() -> Vec<super::layout::Structure> {
            vec![$(super::layout::Structure {
                name: [$($c_name,)? stringify!($name)][0],
                size: (stringify!($extent) == "whole").then_some(size_of::<$name>()),
                fields: vec![$((
                    [$($path,)? stringify!($field)][0],
                    std::mem::offset_of!($name, $field),
                    size_of::<$type>(),
                ),)*],
            },)*]
        }
    };
}

macro_rules! constants {
    ($($name:ident: $type:ty = $value:expr;)*) => {
        $(pub const $name: $type = $value;)*

        #[cfg(test)]
        pub(super) const CONSTANTS: &[(&str, usize)] = &[$((stringify!($name), $name as usize),)*];
    };
}

/// Declares a table of a library's functions, and `get`, which loads it on first use. The library
/// is never unloaded, because providers leave handlers and open contexts behind.
macro_rules! library {
    ($table:ident = $file:literal { $(fn $name:ident($($argument:ty),*) $(-> $result:ty)?;)* }
     optional { $(fn $optional:ident($($optional_argument:ty),*) -> $optional_result:ty;)* }) => {
        pub struct $table {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            $(pub $optional: Option<unsafe extern "C" fn($($optional_argument),*) -> $optional_result>,)*
            _library: libloading::Library,
        }

        impl $table {
            /// The error is the loader's own text.
            pub fn get() -> Result<&'static Self, &'static str> {
                static LOADED: std::sync::OnceLock<Result<$table, String>> = std::sync::OnceLock::new();
                let loaded = LOADED.get_or_init(|| Self::load().map_err(|error| error.to_string()));
                loaded.as_ref().map_err(String::as_str)
            }

            fn load() -> Result<Self, libloading::Error> {
                // SAFETY: the library's initialisers have no preconditions, and each symbol has the
                // type that its header declares.
                unsafe {
                    let library = libloading::Library::new($file)?;
                    Ok(Self {
                        $($name: *library.get(stringify!($name).as_bytes())?,)*
                        $($optional: library.get(stringify!($optional).as_bytes()).ok().map(|f| *f),)*
                        _library: library,
                    })
                }
            }
        }
    };
}

pub mod cm;
pub mod ibv;
#[cfg(test)]
mod layout;
