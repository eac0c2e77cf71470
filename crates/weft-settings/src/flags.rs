//! Settings on a command line. They reach the ranks as environment variables.

use std::collections::BTreeMap;
use std::ffi::OsString;

use crate::environment::{MCA_PREFIX, SET_BY_FLAG};
use crate::error::SettingError;
use crate::settings::Settings;
use crate::spelling::{self, variable_name};

/// The `--set` and `--mca` flags of one command.
#[derive(Clone, Debug, Default)]
pub struct Flags(BTreeMap<String, String>);

impl Flags {
    /// Takes the value of `--set`, which is `NAME=VALUE`.
    pub fn set(&mut self, assignment: &str) -> Result<(), SettingError> {
        let Some((name, text)) = assignment.split_once('=') else {
            return Err(SettingError(format!("--set takes NAME=VALUE, not `{assignment}`")));
        };
        let name = variable_name(name);
        spelling::require_known(&name, &Settings::names(), "--set")?;
        self.0.insert(name, text.to_owned());
        Ok(())
    }

    /// Takes the two values of `--mca`.
    pub fn mca(&mut self, name: &str, text: &str) {
        self.0.insert(format!("{MCA_PREFIX}{name}"), text.to_owned());
    }

    /// What to add to the environment of every rank.
    pub fn variables(self) -> Vec<(OsString, OsString)> {
        let names = self.0.keys().cloned().collect::<Vec<_>>().join(",");
        let list = (!names.is_empty()).then(|| (SET_BY_FLAG.to_owned(), names));
        self.0.into_iter().chain(list).map(|(name, text)| (name.into(), text.into())).collect()
    }
}
