//! All groups of settings together.

use std::collections::BTreeMap;
use std::ffi::OsString;

use crate::environment::Environment;
use crate::error::SettingError;
use crate::general::General;
use crate::gpu::Gpu;
use crate::launch::Launch;
use crate::ofi::Ofi;
use crate::rdma::Rdma;
use crate::source::{Given, Source, Texts};
use crate::table::Description;
use crate::tcp::Tcp;
use crate::{precedence, spelling};

/// A job that can do without a host does not wait long for one.
const TOLERANT_HOST_TIMEOUT: u32 = 10;

/// The value of every setting.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub general: General,
    pub gpu: Gpu,
    pub launch: Launch,
    pub ofi: Ofi,
    pub rdma: Rdma,
    pub tcp: Tcp,
    /// What was given and has no effect, to be shown once for the job.
    pub notes: Vec<String>,
    /// By name, for the settings that are not at their defaults.
    pub sources: BTreeMap<String, Source>,
}

impl Settings {
    /// Reads the settings from this process's environment and this host's settings files.
    pub fn from_env() -> Result<Self, SettingError> {
        Self::from_variables(std::env::vars_os())
    }

    /// Like `from_env`, for a process with these variables. Of two with one name, the later counts.
    pub fn from_variables(
        variables: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Result<Self, SettingError> {
        Self::with_overrides(variables, &BTreeMap::new())
    }

    /// Like `from_variables`, under the texts that a tool has written, by the name of their setting.
    pub fn with_overrides(
        variables: impl IntoIterator<Item = (OsString, OsString)>,
        overrides: &BTreeMap<String, String>,
    ) -> Result<Self, SettingError> {
        let text = |word: OsString| word.to_string_lossy().into_owned();
        let variables = variables.into_iter().map(|(name, value)| (text(name), text(value)));
        let (mut texts, notes) = precedence::gather(&Environment::new(variables), &Self::names())?;
        for (name, text) in overrides {
            match text.trim() {
                "" => texts.remove(name),
                text => {
                    texts.insert(name.clone(), Given { text: text.into(), source: Source::Tool })
                }
            };
        }
        Ok(Self { notes, ..Self::from_texts(texts)? })
    }

    /// Reads only Weft's own variables, from `lookup`, which maps a variable's name to its text.
    pub fn from_lookup(lookup: &dyn Fn(&str) -> Option<String>) -> Result<Self, SettingError> {
        let variables = Self::names().into_iter().filter_map(|name| Some((lookup(&name)?, name)));
        let environment = Environment::new(variables.map(|(text, name)| (name, text)));
        let given = |name: &str| Some((name.to_owned(), environment.get(name)?));
        Self::from_texts(environment.names().filter_map(given).collect())
    }

    fn from_texts(texts: Texts) -> Result<Self, SettingError> {
        let (general, mut launch) = (General::read(&texts)?, Launch::read(&texts)?);
        if general.fault_tolerance && !texts.contains_key("WEFT_HOST_TIMEOUT") {
            launch.host_timeout = TOLERANT_HOST_TIMEOUT;
        }
        Ok(Self {
            general,
            gpu: Gpu::read(&texts)?,
            launch,
            ofi: Ofi::read(&texts)?,
            rdma: Rdma::read(&texts)?,
            tcp: Tcp::read(&texts)?,
            notes: Vec::new(),
            sources: texts.into_iter().map(|(name, given)| (name, given.source)).collect(),
        })
    }

    pub(crate) fn names() -> Vec<String> {
        Self::default().describe().into_iter().map(|setting| setting.name).collect()
    }

    /// Lists every setting with its value here.
    pub fn describe(&self) -> Vec<Description> {
        let groups = self.describe_groups().into_iter();
        groups.flat_map(|(_, settings)| settings).collect()
    }

    /// Describes the setting with this variable's name.
    pub fn describe_one(&self, name: &str) -> Result<Description, SettingError> {
        let found = self.describe().into_iter().find(|setting| setting.name == name);
        found.ok_or_else(|| SettingError(spelling::no_such_setting(name, &Self::names())))
    }

    /// Lists every setting under the title of its group.
    pub fn describe_groups(&self) -> Vec<(&'static str, Vec<Description>)> {
        let mut groups = vec![
            ("General", self.general.describe()),
            ("Launching and compiling", self.launch.describe()),
            ("RDMA", self.rdma.describe()),
            ("libfabric", self.ofi.describe()),
            ("TCP", self.tcp.describe()),
            ("GPUs", self.gpu.describe()),
        ];
        for setting in groups.iter_mut().flat_map(|(_, settings)| settings) {
            setting.source = self.sources.get(&setting.name).cloned().unwrap_or(Source::Default);
        }
        groups
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::{Bytes, Transports};

    fn with(name: &str, text: &str) -> Result<Settings, SettingError> {
        Settings::from_lookup(&|asked| (asked == name).then(|| text.to_owned()))
    }

    #[test]
    fn every_default_reads_back_as_itself() {
        for setting in Settings::default().describe() {
            let read = with(&setting.name, &setting.default).unwrap().describe();
            let same = read.iter().find(|read| read.name == setting.name).unwrap();
            assert_eq!(same.value, setting.default, "{}", setting.name);
        }
    }

    #[test]
    fn transports_are_any_subset_in_any_case() {
        let transports = with("WEFT_TRANSPORTS", " TCP, shm").unwrap().general.transports;
        assert_eq!(transports, Transports { shm: true, rdma: false, ofi: false, tcp: true });
    }

    #[test]
    fn sizes_take_binary_suffixes() {
        for (text, bytes) in [("0", 0), ("64k", 64 << 10), ("2 MiB", 2 << 20), ("1G", 1 << 30)] {
            let settings = with("WEFT_UNEXPECTED_LIMIT", text).unwrap();
            assert_eq!(settings.general.unexpected_limit, Bytes(bytes));
        }
        for text in ["99999999999999G", "131.072", "1,5G", "-1", "K"] {
            assert!(with("WEFT_UNEXPECTED_LIMIT", text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_bad_value_names_the_setting_and_what_it_takes() {
        assert_eq!(
            with("WEFT_TRANSPORTS", "shm,ib").unwrap_err().to_string(),
            "WEFT_TRANSPORTS=shm,ib is not valid: expected a comma-separated list of shm, rdma, ofi and tcp"
        );
    }
}
