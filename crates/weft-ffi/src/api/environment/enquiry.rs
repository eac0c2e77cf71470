//! What the library and the host are, and what time it is.

use std::path::Path;

use weft_core::environment;
use weft_loader::{Loaded, WITHOUT_VERSION};

use crate::abi::Family;
use crate::prelude::*;

pub fn MPI_Get_version(version: Out<Int>, subversion: Out<Int>) -> Result<()> {
    version.set(MPI_VERSION)?;
    subversion.set(MPI_SUBVERSION)
}

pub fn MPI_Get_library_version(abi: Abi, version: OutText, resultlen: Out<Int>) -> Result<()> {
    let interface = match abi.family() {
        Family::Standard => "standard ABI",
        Family::Mpich => "libmpi.so.12 ABI",
        Family::OpenMpi => "libmpi.so.40 ABI",
    };
    let vendor = match abi.family() {
        Family::Mpich if is_asked_for_abi() => "MPICH Version: 4.3.0\nABI of ",
        Family::OpenMpi if is_asked_for_abi() => "Open MPI v4.1.0 ABI of ",
        _ => "",
    };
    let text = format!("{vendor}Weft {} (MPI 5.0, {interface})", env!("CARGO_PKG_VERSION"));
    resultlen.set(version.set(text, MPI_MAX_LIBRARY_VERSION_STRING)?)
}

/// A caller that opened plain `libmpi.so`, as MPI.jl does, has no header. Before it can start MPI it
/// must learn the ABI, and it goes by the vendor's name at the start of the version.
fn is_asked_for_abi() -> bool {
    let is_alias =
        |object: Loaded| Path::new(object.soname()?).ends_with(WITHOUT_VERSION).then_some(());
    crate::runtime::started().is_none() && Loaded::find_map(is_alias).is_some()
}

pub fn MPI_Get_processor_name(name: OutText, resultlen: Out<Int>) -> Result<()> {
    resultlen.set(name.set(environment::processor_name(), MPI_MAX_PROCESSOR_NAME)?)
}

#[inline]
pub fn MPI_Wtime() -> f64 {
    environment::seconds()
}

pub fn MPI_Wtick() -> f64 {
    environment::seconds_per_tick()
}

/// The first argument of `MPI_Pcontrol`. Rust cannot define a variadic function, but C's calling
/// conventions let a function ignore the arguments after its last.
pub struct LevelAndMore;

impl Param for LevelAndMore {
    type Width = crate::word::AsInt;

    fn declare(name: &str, _: Form) -> String {
        format!("const int {name}, ...")
    }

    unsafe fn convert(_: i64, _: Arg) -> Result<Self> {
        Ok(Self)
    }
}

/// Exists for profiling libraries to replace. The standard has it do nothing.
pub fn MPI_Pcontrol(_level: LevelAndMore) -> Result<()> {
    Ok(())
}
