//! Performance variables. All are levels that the engine keeps anyway, so they are always running,
//! cannot be reset, and cost nothing until they are read.

use weft_core::tool::{LEVELS, Level};

use super::conventions::*;
use super::enumerations::Enumeration;
use crate::call::Phase;
use crate::prelude::*;

/// A performance experiment session.
pub struct Experiment;

pub struct LevelHandle {
    experiment: Id<Experiment>,
    level: &'static Level,
}

handle_kind!(Experiment, PvarSession);
handle_kind!(LevelHandle, Pvar);

fn experiment(session: Handle<Experiment>) -> ToolResult<Id<Experiment>> {
    require_initialized()?;
    Ok(session.id().get().ok_or(MPI_T_ERR_INVALID_SESSION)?.id())
}

fn level(session: Handle<Experiment>, handle: Handle<LevelHandle>) -> ToolResult<&'static Level> {
    let (experiment, handle) = (experiment(session)?, object(handle)?);
    Ok((handle.experiment == experiment).then_some(handle.level).ok_or(MPI_T_ERR_INVALID_HANDLE)?)
}

/// For an action that no level allows. Applied to all handles, it skips those that do not.
fn refuse_or_skip(
    session: Handle<Experiment>,
    handle: Handle<LevelHandle>,
    code: Constant,
) -> ToolResult {
    if handle.is(MPI_T_PVAR_ALL_HANDLES) {
        return experiment(session).map(drop);
    }
    level(session, handle).and(Err(code.into()))
}

pub fn MPI_T_pvar_get_num(num_pvar: Out<Int>) -> ToolResult {
    report_count(num_pvar, LEVELS.len())
}

pub fn MPI_T_pvar_get_index(name: Text, var_class: Int, pvar_index: Out<Int>) -> ToolResult {
    let of_class = if var_class.is(MPI_T_PVAR_CLASS_LEVEL) { LEVELS } else { &[] };
    report_index(pvar_index, of_class.iter().map(|level| level.name), name)
}

pub fn MPI_T_pvar_get_info(
    pvar_index: Int,
    name: OutText,
    name_len: Option<InOut<Int>>,
    verbosity: Option<Out<Int>>,
    var_class: Option<Out<Int>>,
    datatype: Option<Out<Datatype>>,
    enumtype: Option<Out<Enumeration>>,
    desc: OutText,
    desc_len: Option<InOut<Int>>,
    bind: Option<Out<Int>>,
    readonly: Option<Out<bool>>,
    continuous: Option<Out<bool>>,
    atomic: Option<Out<bool>>,
) -> ToolResult {
    let level = item(LEVELS, pvar_index)?;
    give_text(name, name_len, level.name)?;
    give_text(desc, desc_len, level.help)?;
    give(verbosity, MPI_T_VERBOSITY_TUNER_BASIC)?;
    give(var_class, MPI_T_PVAR_CLASS_LEVEL)?;
    give(datatype, MPI_UNSIGNED_LONG_LONG)?;
    give(enumtype, MPI_T_ENUM_NULL)?;
    give(bind, MPI_T_BIND_NO_OBJECT)?;
    give(readonly, true)?;
    give(continuous, true)?;
    Ok(give(atomic, false)?)
}

pub fn MPI_T_pvar_session_create(session: Out<Experiment>) -> ToolResult {
    require_initialized()?;
    Ok(session.set(Experiment).map_err(|_| MPI_T_ERR_OUT_OF_SESSIONS)?)
}

pub fn MPI_T_pvar_session_free(session: InOut<Experiment>) -> ToolResult {
    let ending = experiment(session.get())?;
    while let Some(handle) = Id::find(|handle: &LevelHandle| handle.experiment == ending) {
        handle.release();
    }
    Ok(session.free().map(drop)?)
}

pub fn MPI_T_pvar_handle_alloc(
    session: Handle<Experiment>,
    pvar_index: Int,
    _obj_handle: Pointer,
    handle: Out<LevelHandle>,
    count: Out<Int>,
) -> ToolResult {
    let made = LevelHandle { experiment: experiment(session)?, level: item(LEVELS, pvar_index)? };
    handle.set(made).map_err(|_| MPI_T_ERR_OUT_OF_HANDLES)?;
    Ok(count.set(1)?)
}

pub fn MPI_T_pvar_handle_free(
    session: Handle<Experiment>,
    handle: InOut<LevelHandle>,
) -> ToolResult {
    level(session, handle.get())?;
    Ok(handle.free().map(drop)?)
}

/// Every level is zero while MPI is not running.
pub fn MPI_T_pvar_read(
    session: Handle<Experiment>,
    handle: Handle<LevelHandle>,
    buf: Pointer,
) -> ToolResult {
    let level = level(session, handle)?;
    let is_running = Phase::Running.is_current() || Phase::Threaded.is_current();
    let value = if is_running { level.read(process()?) } else { 0 };
    // SAFETY: every variable is one `unsigned long long`, for which `buf` must have room. The write
    // is unaligned.
    unsafe { buf.non_null()?.cast::<u64>().write_unaligned(value) };
    Ok(())
}

pub fn MPI_T_pvar_start(session: Handle<Experiment>, handle: Handle<LevelHandle>) -> ToolResult {
    refuse_or_skip(session, handle, MPI_T_ERR_PVAR_NO_STARTSTOP)
}

pub fn MPI_T_pvar_stop(session: Handle<Experiment>, handle: Handle<LevelHandle>) -> ToolResult {
    refuse_or_skip(session, handle, MPI_T_ERR_PVAR_NO_STARTSTOP)
}

pub fn MPI_T_pvar_reset(session: Handle<Experiment>, handle: Handle<LevelHandle>) -> ToolResult {
    refuse_or_skip(session, handle, MPI_T_ERR_PVAR_NO_WRITE)
}

pub fn MPI_T_pvar_write(
    session: Handle<Experiment>,
    handle: Handle<LevelHandle>,
    _buf: SendBuffer,
) -> ToolResult {
    level(session, handle).and(Err(MPI_T_ERR_PVAR_NO_WRITE.into()))
}

pub fn MPI_T_pvar_readreset(
    session: Handle<Experiment>,
    handle: Handle<LevelHandle>,
    _buf: Pointer,
) -> ToolResult {
    level(session, handle).and(Err(MPI_T_ERR_PVAR_NO_WRITE.into()))
}
