//! What a saved report needs in order to be understood later.

use std::time::SystemTime;

use serde::Serialize;
use weft_settings::{Settings, Source};

#[derive(Clone, Debug, Default, Serialize)]
pub struct About {
    /// Weft's.
    pub version: String,
    /// Such as `2027-01-04T10:54:27Z`.
    pub date: String,
    /// Those that do not come from the defaults.
    pub settings: Vec<Setting>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Setting {
    pub name: String,
    pub value: String,
    pub source: String,
}

impl About {
    pub fn now(settings: &Settings) -> Self {
        let given = settings.describe().into_iter().filter(|it| it.source != Source::Default);
        let settings = given.map(|it| Setting {
            name: it.name,
            value: it.value,
            source: it.source.to_string(),
        });
        Self {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            date: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            settings: settings.collect(),
        }
    }
}
