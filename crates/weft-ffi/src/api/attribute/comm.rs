//! Attributes on communicators, under their present names and those of MPI-1.

use std::sync::atomic::{AtomicI32, Ordering};

use weft_core::comm::TAG_UPPER_BOUND;

use super::keyval::{self, Cache, Generation, Key};
use crate::constants::vendor::names::MPI_FT;
use crate::error::code::last_used_code;
use crate::prelude::*;

pointer_param!(CopyFunction, "MPI_Comm_copy_attr_function *{}");
pointer_param!(DeleteFunction, "MPI_Comm_delete_attr_function *{}");
pointer_param!(OldCopyFunction, "MPI_Copy_function *{}");
pointer_param!(OldDeleteFunction, "MPI_Delete_function *{}");

type Reader = fn(&Comm, Abi) -> Option<i32>;

/// The standard promises these on `MPI_COMM_WORLD`. Programs ask any communicator, so all have them.
const PREDEFINED: [(Constant, Reader); 8] = [
    (MPI_TAG_UB, |_, _| Some(TAG_UPPER_BOUND)),
    (MPI_HOST, |_, abi| Some(MPI_PROC_NULL.value(abi))),
    (MPI_IO, |_, abi| Some(MPI_ANY_SOURCE.value(abi))),
    (MPI_WTIME_IS_GLOBAL, |_, _| Some(0)),
    (MPI_LASTUSEDCODE, |_, abi| Some(last_used_code(abi))),
    (MPI_APPNUM, |comm, _| comm.process().launcher.client()?.appnum()?.try_into().ok()),
    (MPI_UNIVERSE_SIZE, |comm, _| {
        comm.process().launcher.client()?.universe_size()?.try_into().ok()
    }),
    (MPI_FT, |comm, _| Some(comm.process().settings().general.fault_tolerance.into())),
];

/// In C a predefined attribute is the address of an `int`.
static PREDEFINED_VALUES: [AtomicI32; PREDEFINED.len()] = [const { AtomicI32::new(0) }; _];

pub fn cache(comm: &Ref<Comm>) -> Cache<'_, Comm> {
    Cache::new(comm.id(), comm.attributes())
}

/// Runs the delete callbacks of a communicator that is about to end.
pub fn clear(comm: Ref<Comm>) -> Result<()> {
    cache(&comm).clear()
}

fn changeable(key: Handle<Key>) -> Result<Handle<Key>> {
    match PREDEFINED.iter().find(|(constant, _)| key.is(*constant)) {
        Some((constant, _)) => {
            Err(error!(Keyval, "{} is {}, which is read-only", key.arg, constant.name))
        }
        None => Ok(key),
    }
}

pub fn MPI_Comm_create_keyval(
    comm_copy_attr_fn: CopyFunction,
    comm_delete_attr_fn: DeleteFunction,
    comm_keyval: Out<Key>,
    extra_state: Pointer,
) -> Result<()> {
    let (copy, delete) = (comm_copy_attr_fn.address, comm_delete_attr_fn.address);
    keyval::create::<Comm>(copy, delete, extra_state, comm_keyval)
}

pub fn MPI_Comm_free_keyval(comm_keyval: InOut<Key>) -> Result<()> {
    changeable(comm_keyval.get())?;
    keyval::free::<Comm>(comm_keyval)
}

pub fn MPI_Comm_set_attr(
    comm: Ref<Comm>,
    comm_keyval: Handle<Key>,
    attribute_val: Pointer,
) -> Result<()> {
    cache(&comm).set(changeable(comm_keyval)?, attribute_val)
}

pub fn MPI_Comm_get_attr(
    comm: Ref<Comm>,
    comm_keyval: Handle<Key>,
    attribute_val: OutPointer,
    flag: Out<bool>,
) -> Result<()> {
    let Some(index) = PREDEFINED.iter().position(|(constant, _)| comm_keyval.is(*constant)) else {
        return cache(&comm).get(comm_keyval, attribute_val, flag);
    };
    let value = PREDEFINED[index].1(&comm, comm_keyval.arg.abi);
    if let Some(value) = value {
        PREDEFINED_VALUES[index].store(value, Ordering::Relaxed);
        attribute_val.set(PREDEFINED_VALUES[index].as_ptr())?;
    }
    flag.set(value.is_some())
}

pub fn MPI_Comm_delete_attr(comm: Ref<Comm>, comm_keyval: Handle<Key>) -> Result<()> {
    cache(&comm).delete(changeable(comm_keyval)?)
}

pub fn MPI_Keyval_create(
    copy_fn: OldCopyFunction,
    delete_fn: OldDeleteFunction,
    keyval: Out<Key>,
    extra_state: Pointer,
) -> Result<()> {
    let (copy, delete) = (copy_fn.address, delete_fn.address);
    keyval::create_as::<Comm>(Generation::Mpi1, copy, delete, extra_state, keyval)
}

pub fn MPI_Keyval_free(keyval: InOut<Key>) -> Result<()> {
    MPI_Comm_free_keyval(keyval)
}

pub fn MPI_Attr_put(comm: Ref<Comm>, keyval: Handle<Key>, attribute_val: Pointer) -> Result<()> {
    MPI_Comm_set_attr(comm, keyval, attribute_val)
}

pub fn MPI_Attr_get(
    comm: Ref<Comm>,
    keyval: Handle<Key>,
    attribute_val: OutPointer,
    flag: Out<bool>,
) -> Result<()> {
    MPI_Comm_get_attr(comm, keyval, attribute_val, flag)
}

pub fn MPI_Attr_delete(comm: Ref<Comm>, keyval: Handle<Key>) -> Result<()> {
    MPI_Comm_delete_attr(comm, keyval)
}
