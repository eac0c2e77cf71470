//! Every Weft setting, declared once: name, type, default and help text.
//!
//! Settings come in groups, one file each. A setting's field `foo_bar` is the environment
//! variable `WEFT_FOO_BAR`, and its doc comment is its help text. A value may also come from a flag,
//! a settings file or another MPI's parameter.

mod environment;
mod error;
mod file;
mod flags;
mod general;
mod gpu;
mod ports;
mod precedence;
mod selection;
mod settings;
mod source;
mod spelling;
mod table;
mod value;

pub mod collectives;
pub mod foreign;
pub mod launch;
pub mod ofi;
pub mod rdma;
pub mod tcp;
pub mod text_file;
pub mod tree;

pub use error::SettingError;
pub use flags::Flags;
pub use general::General;
pub use ports::Ports;
pub use precedence::NOTES_SHOWN;
pub use selection::{Devices, Interfaces};
pub use settings::Settings;
pub use source::Source;
pub use spelling::{nearest, variable_name};
pub use table::Description;
pub use value::{Bytes, InitialErrhandler, Transports, Value};
