//! The macro that turns a list of settings into a struct, its reader and its description.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::source::{Given, Source};
use crate::value::Value;

/// A setting, a settings file or another MPI's parameter that makes no sense.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SettingError(pub(crate) String);

/// One setting, as a user sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    pub name: String,
    pub help: &'static str,
    pub default: String,
    pub value: String,
    pub source: Source,
}

/// The texts that win, by the name of their setting.
pub(crate) type Texts = BTreeMap<String, Given>;

/// `rdma-device`, `rdma_device` and `WEFT_RDMA_DEVICE` are all the last of these.
pub fn variable_name(name: &str) -> String {
    let name = name.trim().to_ascii_uppercase().replace('-', "_");
    format!("WEFT_{}", name.strip_prefix("WEFT_").unwrap_or(&name))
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
            pub(crate) fn read(texts: &$crate::table::Texts) -> Result<Self, $crate::SettingError> {
                Ok(Self {
                    $($field: $crate::table::read(stringify!($field), [$(Some($range),)? None][0].clone(), texts)?
                        .unwrap_or($default),)*
                })
            }

            pub(crate) fn describe(&self) -> Vec<$crate::Description> {
                vec![$($crate::Description {
                    name: $crate::table::variable_name(stringify!($field)),
                    help: concat!($($help),+).trim(),
                    default: $crate::Value::show(&Self::default().$field),
                    value: $crate::Value::show(&self.$field),
                    source: $crate::Source::Default,
                },)*]
            }
        }
    };
}
pub(crate) use settings;
