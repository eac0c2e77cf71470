//! What the environment says about the launcher that started this process.

use std::io;
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;

use rustix::fs::FileType;
use rustix::io::FdFlags;

use crate::error::PmiError;

/// Variables that give a job's size, each with the fix for a missing channel. The innermost
/// launcher comes first, since a one-rank `mpirun` may run inside a wider step.
const SIZES: [(&str, &str); 4] = [
    ("PMI_SIZE", "whatever started it must keep the descriptor PMI_FD open"),
    ("OMPI_COMM_WORLD_SIZE", "keep the variables PMIX_*, or start it with Weft's mpirun"),
    ("MV2_COMM_WORLD_SIZE", "start it with Weft's mpirun"),
    ("SLURM_STEP_NUM_TASKS", "add --mpi=pmi2 or --mpi=pmix to srun"),
];

pub(crate) fn is_set(name: &str) -> bool {
    std::env::var_os(name).is_some_and(|value| !value.is_empty())
}

pub(crate) fn number(name: &'static str) -> Result<u32, PmiError> {
    let value = std::env::var(name).unwrap_or_default();
    let number = value.parse().ok().filter(|&number| number <= i32::MAX as u32);
    number.ok_or(PmiError::Variable { name, value })
}

/// A copy of the socket that `PMI_FD` names, if it is still open.
pub(crate) fn inherited_socket() -> Result<Option<UnixStream>, PmiError> {
    if !is_set("PMI_FD") {
        return Ok(None);
    }
    // SAFETY: the number is not negative, and the launcher gave this descriptor to the MPI
    // library. If a wrapper closed it, `fstat` fails and nothing else is done with it.
    let inherited = unsafe { BorrowedFd::borrow_raw(number("PMI_FD")? as RawFd) };
    let kind = rustix::fs::fstat(inherited).map(|stat| FileType::from_raw_mode(stat.st_mode));
    if kind != Ok(FileType::Socket) {
        return Ok(None);
    }
    // A program that this rank starts must not use its PMI connection.
    rustix::io::fcntl_setfd(inherited, FdFlags::CLOEXEC).map_err(io::Error::from)?;
    let socket = UnixStream::from(inherited.try_clone_to_owned()?);
    socket.set_nonblocking(false)?;
    Ok(Some(socket))
}

/// Whether the socket is Slurm's. Hydra may run inside a step too, and sets no `PMI_JOBID`.
pub(crate) fn is_from_srun() -> bool {
    is_set("PMI_JOBID") && is_set("SLURM_STEP_ID")
}

/// Slurm's plugin for Cray's own PMI library gives no socket, though newer ones set `PMI_SIZE`.
fn is_under_cray_shasta() -> bool {
    is_set("SLURM_STEP_ID") && is_set("PALS_APID") && !is_set("PMI_FD")
}

fn stated_size() -> Option<(&'static str, u32, &'static str)> {
    SIZES.into_iter().find_map(|(name, fix)| Some((name, number(name).ok()?, fix)))
}

/// Whether a launcher says that this process is the whole job, which then needs no channel.
pub(crate) fn is_only_task() -> bool {
    matches!(stated_size(), Some((_, 1, _)))
}

/// N processes that each believe they are the whole job compute wrong answers without a word.
pub(crate) fn refuse_false_singleton() -> Result<(), PmiError> {
    let (evidence, fix) = match stated_size() {
        Some((name, size @ 2.., _)) if is_under_cray_shasta() => (
            format!("{name}={size}"),
            "give srun --mpi=pmi2 or --mpi=pmix in place of --mpi=cray_shasta",
        ),
        Some((name, size @ 2.., fix)) => (format!("{name}={size}"), fix),
        // In this mode Hydra tells the size only to those who call it.
        _ if is_set("PMI_PORT") && is_set("PMI_ID") => {
            ("PMI_PORT".to_owned(), "leave -pmi-port out, or start it with Weft's mpirun")
        }
        _ => return Ok(()),
    };
    Err(PmiError::NoChannel { evidence, fix })
}
