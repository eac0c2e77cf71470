//! Control variables: each setting under its environment name, as the same text. A tool may write
//! them until MPI starts.

use std::sync::{LazyLock, OnceLock};

use weft_settings::{Description, Settings};

use super::conventions::*;
use super::enumerations::Enumeration;
use crate::prelude::*;
use crate::runtime;

pub static SETTINGS: LazyLock<Vec<Description>> = LazyLock::new(|| Settings::default().describe());

/// The room that a value needs, its final zero included, unless it is longer already.
const ROOM: usize = 256;

pub struct ControlHandle {
    index: usize,
    /// The `count` that the tool was told, and so the size of its buffers.
    room: usize,
}

handle_kind!(ControlHandle, Cvar);

fn value(index: usize) -> ToolResult<String> {
    let settings = runtime::settings().map_err(|_| MPI_T_ERR_NOT_ACCESSIBLE)?;
    Ok(settings.describe().swap_remove(index).value)
}

/// A tool that first looks after MPI has started can only ever read. The first answer stands,
/// because the standard lets no variable's description change.
fn settings_scope() -> Constant {
    static SCOPE: OnceLock<Constant> = OnceLock::new();
    *SCOPE.get_or_init(|| runtime::started().map_or(MPI_T_SCOPE_ALL_EQ, |_| MPI_T_SCOPE_READONLY))
}

pub fn MPI_T_cvar_get_num(num_cvar: Out<Int>) -> ToolResult {
    report_count(num_cvar, SETTINGS.len())
}

pub fn MPI_T_cvar_get_index(name: Text, cvar_index: Out<Int>) -> ToolResult {
    report_index(cvar_index, SETTINGS.iter().map(|setting| setting.name.as_str()), name)
}

pub fn MPI_T_cvar_get_info(
    cvar_index: Int,
    name: OutText,
    name_len: Option<InOut<Int>>,
    verbosity: Option<Out<Int>>,
    datatype: Option<Out<Datatype>>,
    enumtype: Option<Out<Enumeration>>,
    desc: OutText,
    desc_len: Option<InOut<Int>>,
    bind: Option<Out<Int>>,
    scope: Option<Out<Int>>,
) -> ToolResult {
    let setting = item(&SETTINGS, cvar_index)?;
    give_text(name, name_len, &setting.name)?;
    give_text(desc, desc_len, setting.help)?;
    give(verbosity, MPI_T_VERBOSITY_USER_BASIC)?;
    give(datatype, MPI_CHAR)?;
    give(enumtype, MPI_T_ENUM_NULL)?;
    give(bind, MPI_T_BIND_NO_OBJECT)?;
    Ok(give(scope, settings_scope())?)
}

pub fn MPI_T_cvar_handle_alloc(
    cvar_index: Int,
    _obj_handle: Pointer,
    handle: Out<ControlHandle>,
    count: Out<Int>,
) -> ToolResult {
    item(&SETTINGS, cvar_index)?;
    let index = cvar_index.value() as usize;
    let room = ROOM.max(value(index)?.len() + 1);
    handle.set(ControlHandle { index, room }).map_err(|_| MPI_T_ERR_OUT_OF_HANDLES)?;
    Ok(count.set(room)?)
}

pub fn MPI_T_cvar_handle_free(handle: InOut<ControlHandle>) -> ToolResult {
    object(handle.get())?;
    Ok(handle.free().map(drop)?)
}

pub fn MPI_T_cvar_read(handle: Handle<ControlHandle>, buf: Pointer) -> ToolResult {
    let variable = object(handle)?;
    OutText { address: buf.address, arg: buf.arg }
        .set_within(value(variable.index)?, variable.room)?;
    Ok(())
}

pub fn MPI_T_cvar_write(handle: Handle<ControlHandle>, buf: SendBuffer) -> ToolResult {
    let name = &SETTINGS[object(handle)?.index].name;
    let text = Text { address: buf.address, arg: buf.arg };
    match text.get()? {
        text if text.len() >= ROOM => Err(MPI_T_ERR_INVALID.into()),
        text if runtime::override_setting(name, text)? => Ok(()),
        _ => Err(MPI_T_ERR_CVAR_SET_NEVER.into()),
    }
}
