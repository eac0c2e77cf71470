//! Declares the C interface of a library that is loaded at run time.
//!
//! Each structure and constant is declared through a macro that also lists it, so that a test can
//! compare it with the library's headers.

pub use libloading;

/// Declares structures. A `prefix` lists only the first fields of one that the library allocates.
/// `field = "a.b"` gives a field's C name, and a name that starts with `_` is padding. A
/// structure gets a C name in the same way, where it shows another member of a union.
#[macro_export]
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

        #[allow(dead_code, reason = "only a test may ask")]
        pub fn structures() -> Vec<$crate::Structure> {
            vec![$($crate::Structure {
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

#[macro_export]
macro_rules! constants {
    ($($name:ident: $type:ty = $value:expr;)*) => {
        $(pub const $name: $type = $value;)*

        #[allow(dead_code, reason = "only a test may ask")]
        pub const CONSTANTS: &[(&str, u64)] = &[$((stringify!($name), $name as u64),)*];
    };
}

/// Declares a table of a library's functions, and `get`, which loads it on first use. The library
/// is never unloaded, because providers leave handlers and open contexts behind.
#[macro_export]
macro_rules! library {
    ($table:ident = $file:literal { $(fn $name:ident($($argument:ty),*) $(-> $result:ty)?;)* }
     optional { $(fn $optional:ident($($optional_argument:ty),*) -> $optional_result:ty;)* }) => {
        pub struct $table {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            $(pub $optional: Option<unsafe extern "C" fn($($optional_argument),*) -> $optional_result>,)*
            _library: $crate::libloading::Library,
        }

        impl $table {
            /// The error is the loader's own text.
            pub fn get() -> Result<&'static Self, &'static str> {
                static LOADED: std::sync::OnceLock<Result<$table, String>> = std::sync::OnceLock::new();
                let loaded = LOADED.get_or_init(|| Self::load().map_err(|error| error.to_string()));
                loaded.as_ref().map_err(String::as_str)
            }

            fn load() -> Result<Self, $crate::libloading::Error> {
                // SAFETY: the library's initialisers have no preconditions, and each symbol has the
                // type that its header declares.
                unsafe {
                    let library = $crate::libloading::Library::new($file)?;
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

pub struct Structure {
    pub name: &'static str,
    /// `None` where only the first fields are declared.
    pub size: Option<usize>,
    /// Name, offset and size.
    pub fields: Vec<(&'static str, usize, usize)>,
}

/// C expressions, each with the value that the declarations assume.
pub fn assumptions(constants: &[(&str, u64)], structures: Vec<Structure>) -> Vec<(String, u64)> {
    let mut all: Vec<_> = constants.iter().map(|&(name, value)| (name.to_owned(), value)).collect();
    for Structure { name, size, fields } in structures {
        all.extend(size.map(|size| (format!("sizeof(struct {name})"), size as u64)));
        for (field, offset, size) in fields.into_iter().filter(|field| !field.0.starts_with('_')) {
            all.push((format!("offsetof(struct {name}, {field})"), offset as u64));
            all.push((format!("sizeof(((struct {name} *)0)->{field})"), size as u64));
        }
    }
    all
}

/// C source that compiles only if the `headers` bear out every assumption.
pub fn probe(headers: &[&str], assumptions: &[(String, u64)]) -> String {
    let includes = ["stddef.h"].iter().chain(headers).map(|name| format!("#include <{name}>\n"));
    let assertions = assumptions.iter().map(|(expression, value)| {
        format!("_Static_assert(({expression}) == {value}ull, \"{expression}\");\n")
    });
    includes.chain(assertions).collect()
}
