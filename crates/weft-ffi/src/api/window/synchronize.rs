//! The synchronisation calls (MPI 5.0, section 12.5).

use weft_check::window::{Step, synchronize};
use weft_core::window::LockKind;

use super::handle::Window;
use crate::prelude::*;

/// Refuses bits that are no assertion at all. One that belongs to another call is only ignored,
/// as other MPIs do and programs rely on.
fn check(assert: Int) -> Result<Int> {
    let all = [
        MPI_MODE_NOCHECK,
        MPI_MODE_NOSTORE,
        MPI_MODE_NOPUT,
        MPI_MODE_NOPRECEDE,
        MPI_MODE_NOSUCCEED,
    ];
    let unknown = all.iter().fold(assert.int(), |rest, flag| rest & !flag.value(assert.arg.abi));
    if unknown != 0 {
        return Err(assert.invalid(ErrorClass::Assert, "which is not made of MPI_MODE_NO flags"));
    }
    Ok(assert)
}

fn is_checked(assert: Int) -> Result<bool> {
    Ok(!check(assert)?.has(MPI_MODE_NOCHECK))
}

pub fn MPI_Win_fence(assert: Int, win: Ref<Window>) -> Result<()> {
    let may_succeed = !check(assert)?.has(MPI_MODE_NOSUCCEED);
    synchronize(&win.core, Step::Fence, || win.core.fence(may_succeed))
}

pub fn MPI_Win_post(group: Ref<Group>, assert: Int, win: Ref<Window>) -> Result<()> {
    synchronize(&win.core, Step::Post(&group), || win.core.post(&group, is_checked(assert)?))
}

pub fn MPI_Win_start(group: Ref<Group>, assert: Int, win: Ref<Window>) -> Result<()> {
    synchronize(&win.core, Step::Start(&group), || win.core.start(&group, is_checked(assert)?))
}

pub fn MPI_Win_complete(win: Ref<Window>) -> Result<()> {
    synchronize(&win.core, Step::Complete, || win.core.complete())
}

pub fn MPI_Win_wait(win: Ref<Window>) -> Result<()> {
    win.core.wait()
}

pub fn MPI_Win_test(win: Ref<Window>, flag: Out<bool>) -> Result<()> {
    flag.set(win.core.test()?)
}

pub fn MPI_Win_lock(lock_type: Int, rank: Int, assert: Int, win: Ref<Window>) -> Result<()> {
    let kinds = [(MPI_LOCK_SHARED, LockKind::Shared), (MPI_LOCK_EXCLUSIVE, LockKind::Exclusive)];
    let (kind, is_checked) = (lock_type.choose(ErrorClass::LockType, &kinds)?, is_checked(assert)?);
    win.rank(rank)?.map_or(Ok(()), |rank| win.core.lock(rank, kind, is_checked))
}

pub fn MPI_Win_unlock(rank: Int, win: Ref<Window>) -> Result<()> {
    let Some(rank) = win.rank(rank)? else { return Ok(()) };
    synchronize(&win.core, Step::Flush(Some(rank)), || win.core.unlock(rank))
}

pub fn MPI_Win_lock_all(assert: Int, win: Ref<Window>) -> Result<()> {
    win.core.lock_all(is_checked(assert)?)
}

pub fn MPI_Win_unlock_all(win: Ref<Window>) -> Result<()> {
    synchronize(&win.core, Step::Flush(None), || win.core.unlock_all())
}

#[inline(always)]
pub fn MPI_Win_flush(rank: Int, win: Ref<Window>) -> Result<()> {
    let rank @ Some(_) = win.rank(rank)? else { return Ok(()) };
    synchronize(
        &win.core,
        Step::Flush(rank),
        #[inline(always)]
        || win.core.flush(rank),
    )
}

pub fn MPI_Win_flush_all(win: Ref<Window>) -> Result<()> {
    synchronize(&win.core, Step::Flush(None), || win.core.flush(None))
}

pub fn MPI_Win_flush_local(rank: Int, win: Ref<Window>) -> Result<()> {
    let rank @ Some(_) = win.rank(rank)? else { return Ok(()) };
    synchronize(&win.core, Step::FlushLocal(rank), || win.core.flush_local(rank))
}

pub fn MPI_Win_flush_local_all(win: Ref<Window>) -> Result<()> {
    synchronize(&win.core, Step::FlushLocal(None), || win.core.flush_local(None))
}

pub fn MPI_Win_sync(win: Ref<Window>) -> Result<()> {
    win.core.sync();
    Ok(())
}
