//! A window's group, hints, name, attributes and error handler.

use super::handle::{Window, cache};
use crate::api::attribute::keyval;
pub use crate::api::attribute::keyval::Key;
use crate::api::errors::handlers;
use crate::prelude::*;

pointer_param!(WinCopy, "MPI_Win_copy_attr_function *{}");
pointer_param!(WinDelete, "MPI_Win_delete_attr_function *{}");

pub fn MPI_Win_get_group(win: Ref<Window>, group: Out<Group>) -> Result<()> {
    group.set(win.core.group().clone())
}

pub fn MPI_Win_set_info(win: Ref<Window>, info: Option<Ref<Info>>) -> Result<()> {
    win.core.set_info(&hints(info));
    Ok(())
}

pub fn MPI_Win_get_info(win: Ref<Window>, info_used: Out<Info>) -> Result<()> {
    info_used.set(Info::from(win.core.info()))
}

pub fn MPI_Win_set_name(win: Ref<Window>, win_name: Text) -> Result<()> {
    win.core.set_name(win_name.bytes()?);
    Ok(())
}

pub fn MPI_Win_get_name(win: Handle<Window>, win_name: OutText, resultlen: Out<Int>) -> Result<()> {
    let name = win.optional()?.map_or_else(|| b"MPI_WIN_NULL".to_vec(), |win| win.core.name());
    resultlen.set(win_name.set(name, MPI_MAX_OBJECT_NAME)?)
}

pub fn MPI_Win_create_keyval(
    win_copy_attr_fn: WinCopy,
    win_delete_attr_fn: WinDelete,
    win_keyval: Out<Key>,
    extra_state: Pointer,
) -> Result<()> {
    keyval::create::<Window>(
        win_copy_attr_fn.address,
        win_delete_attr_fn.address,
        extra_state,
        win_keyval,
    )
}

pub fn MPI_Win_free_keyval(win_keyval: InOut<Key>) -> Result<()> {
    keyval::free::<Window>(win_keyval)
}

pub fn MPI_Win_set_attr(
    win: Ref<Window>,
    win_keyval: Handle<Key>,
    attribute_val: Pointer,
) -> Result<()> {
    cache(&win).set(win_keyval, attribute_val)
}

pub fn MPI_Win_get_attr(
    win: Ref<Window>,
    win_keyval: Handle<Key>,
    attribute_val: OutPointer,
    flag: Out<bool>,
) -> Result<()> {
    let predefined: [(_, *const u8); 5] = [
        (MPI_WIN_BASE, win.core.local().base),
        (MPI_WIN_SIZE, (&raw const win.size).cast()),
        (MPI_WIN_DISP_UNIT, (&raw const win.displacement_unit).cast()),
        (MPI_WIN_CREATE_FLAVOR, (&raw const win.flavor).cast()),
        (MPI_WIN_MODEL, (&raw const win.model).cast()),
    ];
    match predefined.into_iter().find(|&(key, _)| win_keyval.is(key)) {
        Some((_, value)) => attribute_val.set(value.cast_mut()).and_then(|()| flag.set(true)),
        None => cache(&win).get(win_keyval, attribute_val, flag),
    }
}

pub fn MPI_Win_delete_attr(win: Ref<Window>, win_keyval: Handle<Key>) -> Result<()> {
    cache(&win).delete(win_keyval)
}

pub fn MPI_Win_set_errhandler(win: Ref<Window>, errhandler: Ref<Errhandler>) -> Result<()> {
    errhandler::assign(win.id(), &errhandler)
}

pub fn MPI_Win_get_errhandler(win: Ref<Window>, errhandler: Out<Errhandler>) -> Result<()> {
    errhandler.set(handlers::get(win.id()))
}

pub fn MPI_Win_call_errhandler(win: Ref<Window>, errorcode: Int) -> Result<()> {
    handlers::call(win.id(), errorcode)
}
