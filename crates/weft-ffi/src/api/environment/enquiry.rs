//! What the library and the host are, and what time it is.

use weft_core::environment;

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
    let text = format!("Weft {} (MPI 5.0, {interface})", env!("CARGO_PKG_VERSION"));
    resultlen.set(version.set(text, MPI_MAX_LIBRARY_VERSION_STRING)?)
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
