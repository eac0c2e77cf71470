//! The macro that turns a list of settings into a struct, its reader and its description.

use std::ops::RangeInclusive;

use crate::error::SettingError;
use crate::source::{Given, Source, Texts};
use crate::spelling::variable_name;
use crate::value::Value;

/// One setting, as a user sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    pub name: String,
    pub help: &'static str,
    pub default: String,
    pub value: String,
    pub source: Source,
}

pub(crate) fn read<T: Value>(
    field: &str,
    range: Option<RangeInclusive<u64>>,
    texts: &Texts,
) -> Result<Option<T>, SettingError> {
    let name = variable_name(field);
    let Some(Given { text, source }) = texts.get(&name) else { return Ok(None) };
    let is_in_range = |range: &RangeInclusive<u64>| {
        text.parse().ok().is_none_or(|number: u64| range.contains(&number))
    };
    if let Some(value) = T::parse(text).filter(|_| range.as_ref().is_none_or(is_in_range)) {
        return Ok(Some(value));
    }
    let expected = range.map_or_else(
        || T::EXPECTED.to_owned(),
        |range| format!("a number from {} to {}", range.start(), range.end()),
    );
    let origin = match source {
        Source::Variable(variable) if *variable == name => String::new(),
        _ => format!(" (from {source})"),
    };
    Err(SettingError(format!("{name}={text} is not valid: expected {expected}{origin}")))
}

/// A number's default may be followed by its range, as in `level: u8 = 0; 0..=15,`.
macro_rules! settings {
    ($(#[$meta:meta])* $group:ident {
        $($(#[doc = $help:literal])+ $field:ident: $type:ty = $default:expr $(; $range:expr)?,)*
    }) => {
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
            pub(crate) fn read(texts: &$crate::source::Texts) -> Result<Self, $crate::error::SettingError> {
                Ok(Self {
                    $($field: $crate::table::read(stringify!($field), [$(Some($range),)? None][0].clone(), texts)?
                        .unwrap_or($default),)*
                })
            }

            pub(crate) fn describe(&self) -> Vec<$crate::table::Description> {
                vec![$($crate::table::Description {
                    name: $crate::spelling::variable_name(stringify!($field)),
                    help: concat!($($help),+).trim(),
                    default: $crate::value::Value::show(&Self::default().$field),
                    value: $crate::value::Value::show(&self.$field),
                    source: $crate::source::Source::Default,
                },)*]
            }
        }
    };
}
pub(crate) use settings;
