/// A setting, a settings file or another MPI's parameter that makes no sense.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SettingError(pub(crate) String);
