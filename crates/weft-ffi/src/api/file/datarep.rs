//! The program's own data representations (MPI 5.0, section 14.5.3).

use std::ffi::{c_int, c_void};
use std::mem::transmute;
use std::sync::{Arc, Mutex};

use weft_core::datatype::Buffer;
use weft_core::file::{Conversion, Representation, UserRepresentation};

use crate::api::datatype::lend::with_handle;
use crate::prelude::*;

pointer_param!(ConversionFunction, "MPI_Datarep_conversion_function *{}");
pointer_param!(LargeConversionFunction, "MPI_Datarep_conversion_function_c *{}");
pointer_param!(ExtentFunction, "MPI_Datarep_extent_function *{}");

type Convert<Count> = unsafe extern "C" fn(*mut u8, RawHandle, Count, *mut u8, i64, usize) -> c_int;
type Measure = unsafe extern "C" fn(RawHandle, *mut isize, usize) -> c_int;

static REGISTERED: Mutex<Vec<Representation>> = Mutex::new(Vec::new());

fn find(registered: &[Representation], name: &str) -> Option<Representation> {
    Representation::BUILT_IN.iter().chain(registered).find(|known| known.name() == name).cloned()
}

pub(super) fn representation(name: &str) -> Result<Representation> {
    // Fortran programs written for ROMIO often use capitals.
    let built_in = || find(&[], &name.to_ascii_lowercase());
    let found = find(&REGISTERED.lock().unwrap(), name).or_else(built_in);
    found
        .ok_or_else(|| error!(UnsupportedDatarep, "datarep is \"{name}\", which is not registered"))
}

fn checked(code: c_int, callback: &str) -> Result<()> {
    if code == 0 { Ok(()) } else { Err(error!(Conversion, "{callback} returned {code}")) }
}

/// `None` for `MPI_CONVERSION_FN_NULL`.
fn conversion(
    function: *mut c_void,
    name: &'static str,
    state: usize,
    abi: Abi,
    form: Form,
) -> Option<Conversion> {
    // SAFETY: the argument is null or a function of the type for its form, and only that is called.
    let (small, large) = unsafe {
        (
            transmute::<*mut c_void, Option<Convert<c_int>>>(function)?,
            transmute::<*mut c_void, Option<Convert<i64>>>(function)?,
        )
    };
    Some(Box::new(move |memory: Buffer, position, count, bytes| {
        let address = memory.origin().expect_host();
        let position = position as i64;
        // SAFETY: `MPI_Register_datarep` declares the function with this signature, and the
        // datatype's handle is valid for the call.
        let call = |id: Id<Datatype>| unsafe {
            match form {
                Form::Small => small(address, id.raw(abi), count as c_int, bytes, position, state),
                Form::Large => large(address, id.raw(abi), count as i64, bytes, position, state),
            }
        };
        checked(with_handle(memory.datatype(), Id::NULL, call)?, name)
    }))
}

fn register(
    datarep: Text,
    [read, write]: [*mut c_void; 2],
    extent: ExtentFunction,
    extra_state: Pointer,
    form: Form,
) -> Result<()> {
    let (name, abi, state) = (datarep.get()?, datarep.arg.abi, extra_state.address as usize);
    let limit = MPI_MAX_DATAREP_STRING.value(abi) as usize;
    if name.is_empty() || name.len() >= limit {
        return Err(error!(
            Arg,
            "datarep is \"{name}\", but it must have 1 to {} characters",
            limit - 1
        ));
    }
    // SAFETY: the argument is a function of this type, and is not null.
    let measure = unsafe { transmute::<*mut c_void, Measure>(extent.non_null()?) };
    let size_in_file = move |named| {
        let (id, mut extent) = (Id::<Datatype>::register(Datatype::predefined(named).clone())?, 0);
        // SAFETY: `MPI_Register_datarep` declares the function with this signature, and the
        // datatype's handle is valid for the call.
        checked(unsafe { measure(id.raw(abi), &mut extent, state) }, "dtype_file_extent_fn")?;
        if extent == MPI_UNDEFINED.value(abi) as isize {
            return Err(error!(ValueTooLarge, "dtype_file_extent_fn gave MPI_UNDEFINED"));
        }
        usize::try_from(extent)
            .map_err(|_| error!(Conversion, "dtype_file_extent_fn gave {extent}"))
    };
    let mut registered = REGISTERED.lock().unwrap();
    if find(&registered, name).is_some() {
        return Err(error!(DupDatarep, "datarep is \"{name}\", which is already defined"));
    }
    registered.push(Representation::User(Arc::new(UserRepresentation {
        name: name.to_owned(),
        read: conversion(read, "read_conversion_fn", state, abi, form),
        write: conversion(write, "write_conversion_fn", state, abi, form),
        size_in_file: Box::new(size_in_file),
        max_count: form.max_count(),
    })));
    Ok(())
}

pub fn MPI_Register_datarep(
    datarep: Text,
    read_conversion_fn: ConversionFunction,
    write_conversion_fn: ConversionFunction,
    dtype_file_extent_fn: ExtentFunction,
    extra_state: Pointer,
) -> Result<()> {
    let functions = [read_conversion_fn.address, write_conversion_fn.address];
    register(datarep, functions, dtype_file_extent_fn, extra_state, Form::Small)
}

pub fn MPI_Register_datarep_c(
    datarep: Text,
    read_conversion_fn: LargeConversionFunction,
    write_conversion_fn: LargeConversionFunction,
    dtype_file_extent_fn: ExtentFunction,
    extra_state: Pointer,
) -> Result<()> {
    let functions = [read_conversion_fn.address, write_conversion_fn.address];
    register(datarep, functions, dtype_file_extent_fn, extra_state, Form::Large)
}
