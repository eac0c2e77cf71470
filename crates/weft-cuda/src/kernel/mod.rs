//! Kernels that reduce and pack on the GPU.
//!
//! Each is a module of its own, written as PTX when a context first needs it, so a program pays the
//! driver's compiler only for those that it uses. None is trusted until it has matched the host.

mod combine;
mod launch;
mod modules;
mod number;
mod pack;
mod pack_check;
mod ptx;
mod reduce;
mod table;
mod upload;

pub use combine::{Arithmetic, Extreme, Logic, Reduction};
pub use launch::Launch;
pub use number::Number;
pub use pack::{LEVELS, Level, Packing};
pub use table::{Node, Part, Table};
pub use upload::{Placed, Uploads};

use std::fmt;

/// The widest access, in bytes.
const VECTOR: usize = 16;

/// What one context holds.
#[derive(Default)]
pub(crate) struct Kernels {
    modules: modules::Modules,
    tables: upload::Tables,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kernel {
    Reduce(Reduction),
    /// Packs and unpacks words of so many bytes.
    Pack(usize),
}

impl Kernel {
    pub fn packers() -> impl Iterator<Item = Self> {
        pack::WIDTHS.into_iter().map(Self::Pack)
    }
}

/// The name of its entry.
impl fmt::Display for Kernel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reduce(reduction) => reduction.fmt(formatter),
            Self::Pack(width) => write!(formatter, "weft_pack_{width}"),
        }
    }
}

/// The PTX of a module.
pub fn module(kernels: impl IntoIterator<Item = Kernel>) -> String {
    let entries = kernels.into_iter().map(|kernel| match kernel {
        Kernel::Reduce(reduction) => reduction.entry(),
        Kernel::Pack(width) => pack::entry(&kernel.to_string(), width),
    });
    entries.fold(ptx::HEADER.to_owned(), |text, entry| text + &entry)
}
