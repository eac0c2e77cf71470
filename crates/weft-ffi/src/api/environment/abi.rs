//! Enquiries about the ABI, and about the Fortran compiler that it assumes (MPI 5.0, chapter 20).
//!
//! Weft's Fortran datatypes are fixed at gfortran's defaults, so a Fortran layer can confirm them
//! but not change them.

use std::sync::atomic::{AtomicBool, Ordering};

use weft_core::datatype::Predefined;

use crate::prelude::*;

pub fn MPI_Abi_get_version(abi_major: Out<Int>, abi_minor: Out<Int>) -> Result<()> {
    abi_major.set(MPI_ABI_VERSION)?;
    abi_minor.set(MPI_ABI_SUBVERSION)
}

/// The info key about one datatype: `mpi_real_size` for `MPI_REAL` and `size`.
fn key(datatype: Predefined, property: &str) -> String {
    format!("{}_{property}", datatype.name().to_lowercase())
}

fn sizes(datatypes: &[Predefined]) -> weft_core::info::Info {
    let mut info = weft_core::info::Info::new();
    for &datatype in datatypes {
        info.set(key(datatype, "size"), datatype.size().to_string());
    }
    info
}

pub fn MPI_Abi_get_info(info: Out<Info>) -> Result<()> {
    info.set(Info::from(sizes(&[Predefined::Aint, Predefined::Count, Predefined::Offset])))
}

const FORTRAN_DEFAULTS: &[Predefined] =
    &[Predefined::Logical, Predefined::Integer, Predefined::Real, Predefined::DoublePrecision];

const FORTRAN_OPTIONAL: &[Predefined] = {
    use Predefined::*;
    &[
        Logical1,
        Logical2,
        Logical4,
        Logical8,
        Logical16,
        Integer1,
        Integer2,
        Integer4,
        Integer8,
        Integer16,
        Real2,
        Real4,
        Real8,
        Real16,
        Complex4,
        Complex8,
        Complex16,
        Complex32,
        DoubleComplex,
    ]
};

pub fn MPI_Abi_get_fortran_info(info: Out<Info>) -> Result<()> {
    let mut facts = sizes(FORTRAN_DEFAULTS);
    for &datatype in FORTRAN_OPTIONAL {
        facts.set(key(datatype, "supported"), "true");
    }
    info.set(Info::from(facts))
}

/// The standard lets only the first call to each setter succeed.
fn first_time(was_set: &AtomicBool) -> Result<()> {
    if was_set.swap(true, Ordering::AcqRel) {
        return Err(error!(Abi, "these properties of the Fortran compiler have been set before"));
    }
    Ok(())
}

pub fn MPI_Abi_set_fortran_info(info: Ref<Info>) -> Result<()> {
    static WAS_SET: AtomicBool = AtomicBool::new(false);
    let claimed = info.lock();
    for &datatype in FORTRAN_DEFAULTS {
        let (key, size) = (key(datatype, "size"), datatype.size());
        if let Some(text) = claimed.get(&key).filter(|text| text.parse() != Ok(size)) {
            return Err(error!(Abi, "info has {key}={text}, but Weft supports only {size}"));
        }
    }
    first_time(&WAS_SET)
}

/// The bytes of a Fortran `LOGICAL` of this size and value.
fn logical(size: Int, value: bool) -> Result<Vec<u8>> {
    let len = match size.int() {
        len @ (1 | 2 | 4 | 8 | 16) => len as usize,
        _ => return Err(size.invalid(ErrorClass::Arg, "which is not 1, 2, 4, 8 or 16")),
    };
    let mut bytes = vec![0; len];
    bytes[if cfg!(target_endian = "little") { 0 } else { len - 1 }] = value.into();
    Ok(bytes)
}

pub fn MPI_Abi_get_fortran_booleans(
    logical_size: Int,
    logical_true: Pointer,
    logical_false: Pointer,
    is_set: Out<bool>,
) -> Result<()> {
    for (place, value) in [(logical_true, true), (logical_false, false)] {
        let bytes = logical(logical_size, value)?;
        // SAFETY: `place` is a `LOGICAL` of `logical_size` bytes, and `logical` returns that many.
        unsafe { place.non_null()?.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len()) };
    }
    is_set.set(true)
}

pub fn MPI_Abi_set_fortran_booleans(
    logical_size: Int,
    logical_true: Pointer,
    logical_false: Pointer,
) -> Result<()> {
    static WAS_SET: AtomicBool = AtomicBool::new(false);
    for (place, value) in [(logical_true, true), (logical_false, false)] {
        let ours = logical(logical_size, value)?;
        // SAFETY: `place` is a `LOGICAL` of `logical_size` bytes, and `ours` has that many.
        let theirs: &[u8] =
            unsafe { std::slice::from_raw_parts(place.non_null()?.cast(), ours.len()) };
        if theirs != ours {
            let (name, value) = (place.arg, u8::from(value));
            return Err(error!(
                Abi,
                "{name} has the bytes {theirs:?}, but Weft supports only {value}"
            ));
        }
    }
    first_time(&WAS_SET)
}
