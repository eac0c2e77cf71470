//! The macro that turns a list of settings into a struct, its reader and its description.

use crate::value::Value;

/// A setting whose text does not parse.
#[derive(Debug, thiserror::Error)]
#[error("{name}={text} is not valid: expected {expected}")]
pub struct SettingError {
    name: String,
    text: String,
    expected: &'static str,
}

/// One setting, as a user sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    pub name: String,
    pub help: &'static str,
    pub default: String,
    pub value: String,
}

pub(crate) fn variable_name(field: &str) -> String {
    format!("WEFT_{}", field.to_ascii_uppercase())
}

/// An empty variable counts as unset, because that is how job scripts clear one.
pub(crate) fn read<T: Value>(
    field: &str,
    lookup: &dyn Fn(&str) -> Option<String>,
) -> Result<Option<T>, SettingError> {
    let name = variable_name(field);
    let Some(text) = lookup(&name).filter(|text| !text.trim().is_empty()) else {
        return Ok(None);
    };
    match T::parse(text.trim()) {
        Some(value) => Ok(Some(value)),
        None => Err(SettingError { name, text, expected: T::EXPECTED }),
    }
}

macro_rules! settings {
    ($(#[$meta:meta])* $group:ident { $($(#[doc = $help:literal])+ $field:ident: $type:ty = $default:expr,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug)]
        pub struct $group {
            $($(#[doc = $help])+ pub $field: $type,)*
        }

        impl Default for $group {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }

        impl $group {
            pub(crate) fn read(
                lookup: &dyn Fn(&str) -> Option<String>,
            ) -> Result<Self, $crate::SettingError> {
                Ok(Self {
                    $($field: $crate::table::read(stringify!($field), lookup)?.unwrap_or($default),)*
                })
            }

            pub(crate) fn describe(&self) -> Vec<$crate::Description> {
                vec![$($crate::Description {
                    name: $crate::table::variable_name(stringify!($field)),
                    help: concat!($($help),+).trim(),
                    default: $crate::Value::show(&Self::default().$field),
                    value: $crate::Value::show(&self.$field),
                },)*]
            }
        }
    };
}
pub(crate) use settings;
