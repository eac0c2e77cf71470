//! What the functions of the tool interface have in common.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::prelude::*;

pub type ToolResult<T = ()> = Result<T, Failure>;

/// Calls to `MPI_T_init_thread` that `MPI_T_finalize` has not matched.
pub static USERS: AtomicUsize = AtomicUsize::new(0);

pub fn require_initialized() -> ToolResult {
    match USERS.load(Ordering::Acquire) {
        0 => Err(MPI_T_ERR_NOT_INITIALIZED.into()),
        _ => Ok(()),
    }
}

/// The item with a caller's index.
pub fn item<T>(items: &[T], index: Int) -> ToolResult<&T> {
    require_initialized()?;
    let found = usize::try_from(index.value()).ok().and_then(|index| items.get(index));
    Ok(found.ok_or(MPI_T_ERR_INVALID_INDEX)?)
}

pub fn report_count(out: Out<Int>, count: usize) -> ToolResult {
    require_initialized()?;
    Ok(out.set(count)?)
}

/// Reports which of `names` is `wanted`.
pub fn report_index<'a>(
    out: Out<Int>,
    mut names: impl Iterator<Item = &'a str>,
    wanted: Text,
) -> ToolResult {
    require_initialized()?;
    let wanted = wanted.bytes()?;
    Ok(out.set(names.position(|name| name.as_bytes() == wanted).ok_or(MPI_T_ERR_INVALID_NAME)?)?)
}

pub fn object<K: Kind>(handle: Handle<K>) -> ToolResult<Ref<K>> {
    require_initialized()?;
    Ok(handle.id().get().ok_or(MPI_T_ERR_INVALID_HANDLE)?)
}

/// Writes a result that the caller may have declined with a null pointer.
pub fn give<T: Element>(out: Option<Out<T>>, value: impl Store<T>) -> Result<()> {
    out.map_or(Ok(()), |out| out.set(value))
}

/// Writes a string as section 15.3.3 says: with no room, only the room needed is reported.
pub fn give_text(out: OutText, len: Option<InOut<Int>>, text: &str) -> Result<()> {
    let Some(len) = len else { return Ok(()) };
    if out.address.is_null() { len.set(text.len() + 1) } else { out.set_sized(text, &len) }
}
