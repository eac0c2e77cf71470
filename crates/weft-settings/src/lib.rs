//! Every Weft setting, declared once: name, type, default and help text.
//!
//! Settings come in groups, one file each. A setting's field `foo_bar` is the environment
//! variable `WEFT_FOO_BAR`, and its doc comment is its help text.

mod general;
mod table;
mod value;

pub mod launch;
pub mod rdma;
pub mod tcp;

pub use general::General;
pub use table::{Description, SettingError};
pub use value::{Bytes, Transports, Value};

/// The value of every setting.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub general: General,
    pub launch: launch::Launch,
    pub rdma: rdma::Rdma,
    pub tcp: tcp::Tcp,
}

impl Settings {
    /// Reads the settings from this process's environment.
    pub fn from_env() -> Result<Self, SettingError> {
        Self::from_lookup(&|name| {
            std::env::var_os(name).map(|text| text.to_string_lossy().into_owned())
        })
    }

    /// Reads the settings from `lookup`, which maps a variable's name to its text.
    pub fn from_lookup(lookup: &dyn Fn(&str) -> Option<String>) -> Result<Self, SettingError> {
        Ok(Self {
            general: General::read(lookup)?,
            launch: launch::Launch::read(lookup)?,
            rdma: rdma::Rdma::read(lookup)?,
            tcp: tcp::Tcp::read(lookup)?,
        })
    }

    /// Lists every setting with its value here.
    pub fn describe(&self) -> Vec<Description> {
        [self.general.describe(), self.launch.describe(), self.rdma.describe(), self.tcp.describe()]
            .concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, text: &str) -> Result<Settings, SettingError> {
        Settings::from_lookup(&|asked| (asked == name).then(|| text.to_owned()))
    }

    #[test]
    fn every_default_reads_back_as_itself() {
        for setting in Settings::default().describe() {
            let read = with(&setting.name, &setting.default).unwrap().describe();
            assert!(read.contains(&setting), "{}", setting.name);
        }
    }

    #[test]
    fn transports_are_any_subset_in_any_case() {
        let transports = with("WEFT_TRANSPORTS", " TCP, shm").unwrap().general.transports;
        assert_eq!(transports, Transports { shm: true, rdma: false, tcp: true });
    }

    #[test]
    fn sizes_take_binary_suffixes() {
        for (text, bytes) in [("0", 0), ("64k", 64 << 10), ("2 MiB", 2 << 20), ("1G", 1 << 30)] {
            let settings = with("WEFT_UNEXPECTED_LIMIT", text).unwrap();
            assert_eq!(settings.general.unexpected_limit, Bytes(bytes));
        }
        assert!(with("WEFT_UNEXPECTED_LIMIT", "99999999999999G").is_err());
    }

    #[test]
    fn a_bad_value_names_the_setting_and_what_it_takes() {
        assert_eq!(
            with("WEFT_TRANSPORTS", "shm,ib").unwrap_err().to_string(),
            "WEFT_TRANSPORTS=shm,ib is not valid: expected a comma-separated list of shm, rdma and tcp"
        );
    }
}
