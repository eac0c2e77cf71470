//! Opening one file on every rank.

use std::path::Path;

use super::file_system::{FileSystem, mount_point};
use super::hints::{Buffering, StrictHints};
use super::lustre::{DELAY_LAYOUT, Striping};
use super::mode::{Access, Mode};
use super::storage::{Creation, Storage, resolve};
use crate::collective::{Exchange, Team};
use crate::info::Info;
use crate::{ErrorClass, Result, error};

/// For a refusal that every rank has, and that no program expects: rank 0 shows it too, since a
/// program that checks no code would go on and write nothing. A death has had its own line.
pub(super) fn reported<T>(team: &Team, agreed: Result<T>) -> Result<T> {
    agreed.inspect_err(|refusal| {
        if team.rank() == 0 && !refusal.class().is_process_fault() {
            team.process()
                .warn(&crate::Warning::FileCallFailed { error: refusal.message().to_owned() });
        }
    })
}

/// Rank 0 goes first and alone creates the file, so `MPI_MODE_EXCL` means what it says, and the
/// ranks do not queue for the lock on the directory.
pub(super) async fn open_collectively(
    team: &Team,
    exchange: &Exchange<'_>,
    name: &Path,
    mode: Mode,
    info: &Info,
) -> Result<Storage> {
    let (strict, _) =
        reported(team, StrictHints::agree(exchange, info, Buffering::new(1, 1)).await)?;
    // The other ranks must be able to open it. `File::set_info` then takes the excess away.
    let permissions = strict.permissions.unwrap_or(0o666) | 0o600;
    let open = |creation| {
        Storage::open(resolve(name)?, mode.access, creation, Some(team.process().clone()))
    };
    let first = (exchange.rank() == 0).then(|| {
        let striping = Striping::wanted(info).filter(|_| mode.create);
        let exclusive = if mode.exclusive { libc::O_EXCL } else { 0 };
        let flags = exclusive | striping.map_or(0, |_| DELAY_LAYOUT);
        let storage = open(mode.create.then_some(Creation { permissions, flags }))?;
        if let Some(Err(cause)) = striping.map(|striping| striping.apply(&storage)) {
            team.process().warn(&crate::Warning::StripingRefused {
                mount_point: mount_point(storage.path()).display().to_string(),
                error: cause.to_string(),
            });
        }
        Ok(storage)
    });
    let first = exchange.agree(first.transpose()).await?;
    let opened = first.map_or_else(|| open(None), Ok).or_else(|error| {
        if error.class() != ErrorClass::NoSuchFile {
            return Err(error);
        }
        let path = resolve(name)?;
        // Such a client may remember that there was no file. Creating makes it ask the server.
        if mode.create && FileSystem::around(&path).is_some_and(|it| !it.class().is_strong()) {
            return open(Some(Creation { permissions, flags: 0 }));
        }
        Err(error!(
            NoSuchFile,
            "{path:?} is missing, though rank 0 has opened its file\n  \
             fix  give every rank the same name, on a file system that their hosts share"
        ))
    });
    let opened = exchange.agree(opened).await;
    if mode.access == Access::ReadOnly { opened } else { reported(team, opened) }
}
