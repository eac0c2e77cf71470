//! Maps an arena on all of a host's ranks, or on none.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use rustix::event::{EventfdFlags, eventfd};
use weft_transport::SharedMemory;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::arena::Arena;
use super::tree::Domains;
use crate::collective::subcomm::Subcomm;
use crate::collective::values::allgather_value;
use crate::hardware::Resource;
use crate::process::{Health, Process};

/// The most arenas that a process maps. Its other communicators go on with messages.
const MAX_ARENAS: usize = 8;

static ARENAS: AtomicUsize = AtomicUsize::new(0);

/// The right to map one arena.
pub struct Permit(());

impl Permit {
    fn take() -> Option<Self> {
        let next = |count| (count < MAX_ARENAS).then_some(count + 1);
        ARENAS.fetch_update(Relaxed, Relaxed, next).ok().map(|_| Self(()))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        ARENAS.fetch_sub(1, Relaxed);
    }
}

/// Why a host has no arena. All its ranks get the same answer.
pub enum Refusal {
    /// A rank is short of arenas, descriptors or memory.
    ForNow,
    /// The ranks cannot share memory.
    ForGood,
}

/// What each rank tells the others.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Offer {
    host_id: u64,
    domains: Domains,
    allows_shm: u16,
    has_room: u8,
    uses_gpu: u8,
}

/// From the CPUs that the process may use, not from the one that it happens to be on.
fn own_domains() -> Domains {
    static DOMAINS: OnceLock<Domains> = OnceLock::new();
    let kinds = [Resource::Package, Resource::NumaNode, Resource::L3Cache];
    *DOMAINS.get_or_init(|| kinds.map(|kind| kind.instance().unwrap_or(u32::MAX)))
}

/// Collective over `host`, and blocking. `take_descriptor` waits for the one that is labelled with
/// the call's context. No descriptor stays open.
pub fn map_arena(
    process: &Process,
    host: &Subcomm<'_>,
    health: &Arc<Health>,
    take_descriptor: impl FnOnce() -> crate::Result<OwnedFd>,
) -> Result<Arena, Refusal> {
    let (progress, label) = (&process.progress, host.context().0);
    let permit = Permit::take();
    // The transport ends the job if a descriptor arrives and there is no room for it.
    let has_descriptor = eventfd(0, EventfdFlags::CLOEXEC).is_ok();
    let own = Offer {
        host_id: process.locality.host_id,
        domains: own_domains(),
        allows_shm: process.settings().general.transports.shm.into(),
        has_room: (permit.is_some() && has_descriptor).into(),
        uses_gpu: weft_cuda::is_used().into(),
    };
    let offers = progress.block_on(allgather_value(host, own)).map_err(|_| Refusal::ForGood)?;
    if host.has_failed() || offers.iter().any(|it| it.allows_shm == 0 || it.host_id != own.host_id)
    {
        return Err(Refusal::ForGood);
    }
    if offers.iter().any(|it| it.has_room == 0) {
        return Err(Refusal::ForNow);
    }

    let tell = |value: usize| {
        progress.block_on(allgather_value(host, value)).ok().filter(|_| !host.has_failed())
    };
    let made =
        (host.rank == 0).then(|| SharedMemory::create(Arena::size(host.size)).ok()).flatten();
    let served = made.as_ref().map_or(0, |(_, descriptor)| {
        let pass = |&rank: &usize| {
            process.peers.pass_descriptor(host.peer(rank), label, descriptor.as_fd()).is_ok()
        };
        (1..host.size).take_while(pass).count()
    });
    let served = tell(served).ok_or(Refusal::ForGood)?[0];
    let mapping = match made {
        Some((mapping, _)) => Some(mapping),
        None if (1..=served).contains(&host.rank) => {
            take_descriptor().ok().and_then(|it| SharedMemory::open(it.as_fd()).ok())
        }
        None => None,
    };
    let have_all = tell(mapping.is_some().into()).is_some_and(|all| !all.contains(&0));
    let mapping = mapping.filter(|_| have_all).ok_or(Refusal::ForNow)?;

    let domains: Vec<_> = offers.iter().map(|it| it.domains).collect();
    // SAFETY: the memory is new, and each rank of the host makes this one arena on it.
    let mut arena = unsafe { Arena::new(Arc::new(mapping), host.rank, &domains) };
    (arena.progress, arena._permit) = (Some(progress.clone()), permit);
    arena.health = health.clone();
    arena.has_gpu_ranks = offers.iter().any(|it| it.uses_gpu != 0).into();
    Ok(arena)
}
