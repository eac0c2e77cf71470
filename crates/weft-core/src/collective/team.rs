//! The processes that take part in a collective call, and the tags that keep calls apart.

use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::exchange::Exchange;
use super::placement::Placement;
use super::shared::{Arena, Refusal, map_arena};
use super::subcomm::{CallState, TAG_BITS};
use crate::Result;
use crate::group::Group;
use crate::process::{Context, Health, Members, Process};

/// Set in the tags of persistent calls, which can outlive a wrap-around of the other counter.
const PERSISTENT: u32 = 1 << (TAG_BITS - 1);
/// Set in the tags of nonblocking calls. They never match blocking ones, so they are counted apart,
/// which forgives a program whose ranks interleave the two kinds differently.
const NONBLOCKING: u32 = 1 << (TAG_BITS - 2);

/// What a communicator is to the message layer: one or two groups, and a matching space.
pub struct Team {
    process: Arc<Process>,
    context: AtomicU64,
    rank: usize,
    local: Group,
    /// The remote group if there is one, and otherwise `local` again, so that a send need not ask.
    targets: Group,
    is_inter: bool,
    health: Arc<Health>,
    /// Worked out at the first collective call, since it may take a look at every member.
    placement: OnceLock<Placement>,
    arena: OnceLock<Box<Arena>>,
    /// The number of the blocking call from which to try to map it.
    arena_due: AtomicU32,
    calls: AtomicU32,
    nonblocking_calls: AtomicU32,
    persistent_calls: AtomicU32,
}

impl Team {
    /// # Panics
    /// If `local` does not hold this process.
    pub fn new(process: Arc<Process>, context: Context, local: Group) -> Self {
        Self::of(process, context, Members { local, remote: None })
    }

    /// The team of an intercommunicator. Both groups use the same `context`.
    pub fn inter(process: Arc<Process>, context: Context, local: Group, remote: Group) -> Self {
        Self::of(process, context, Members { local, remote: Some(remote) })
    }

    pub fn of(process: Arc<Process>, context: Context, members: Members) -> Self {
        let rank = members.local.rank_of(process.me()).expect("a process belongs to its own team");
        let arena_due = AtomicU32::new(process.settings().general.shared_collectives_after);
        let (calls, nonblocking_calls, persistent_calls) = Default::default();
        let team = Self {
            process,
            context: AtomicU64::default(),
            rank,
            targets: members.targets().clone(),
            is_inter: members.remote.is_some(),
            local: members.local,
            health: Arc::default(),
            placement: OnceLock::new(),
            arena: OnceLock::new(),
            arena_due,
            calls,
            nonblocking_calls,
            persistent_calls,
        };
        team.set_context(context);
        team
    }

    #[inline]
    pub fn process(&self) -> &Arc<Process> {
        &self.process
    }

    #[inline]
    pub fn context(&self) -> Context {
        Context(self.context.load(Relaxed))
    }

    /// For `MPI_Comm_idup`, which hands out a communicator before its context is known. Nothing
    /// may be sent on the team until then.
    pub fn set_context(&self, context: Context) {
        self.context.store(context.0, Relaxed);
        let members = self.members();
        self.process.progress.with_engine(|it| it.add_team(context, members, &self.health, None));
    }

    pub fn members(&self) -> Members {
        Members { local: self.local.clone(), remote: self.remote().cloned() }
    }

    pub fn health(&self) -> &Arc<Health> {
        &self.health
    }

    /// For a death that shared memory or another member has shown first. Waits until this process has
    /// been told of one too, so that the program finds a rank among the failed.
    pub fn await_failure(&self) {
        self.process.progress.wait_until(|| self.health.is_broken().then_some(()));
    }

    /// Fails once no collective call can succeed: a member has failed, or the team is revoked.
    #[inline(always)]
    pub fn check(&self) -> Result<()> {
        if self.health.is_broken() { self.closure(self.lane()) } else { Ok(()) }
    }

    /// For a call that needs no other member, and so fails only after a revocation.
    #[inline(never)]
    pub fn check_revoked(&self) -> Result<()> {
        if self.health.is_broken() { self.closure(self.context()) } else { Ok(()) }
    }

    #[cold]
    #[inline(never)]
    fn closure(&self, lane: Context) -> Result<()> {
        self.process.progress.with_engine(|engine| engine.closure(lane)).map_or(Ok(()), Err)
    }

    #[inline(always)]
    fn lane(&self) -> Context {
        self.context().lane(Context::COLLECTIVES)
    }

    /// Waits for the descriptor that a member passes under `label`, in a collective call.
    pub fn take_descriptor(&self, label: u64) -> Result<OwnedFd> {
        self.process.progress.wait_for(|engine| match engine.transport().take_descriptor(label) {
            Some(descriptor) => Some(Ok(descriptor)),
            None => engine.closure(self.lane()).map(Err),
        })
    }

    #[inline]
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The size of the local group.
    #[inline]
    pub fn size(&self) -> usize {
        self.local.size()
    }

    #[inline]
    pub fn local(&self) -> &Group {
        &self.local
    }

    #[inline]
    pub fn remote(&self) -> Option<&Group> {
        self.is_inter.then_some(&self.targets)
    }

    /// The group that a destination, source or root is a rank of.
    #[inline]
    pub fn targets(&self) -> &Group {
        &self.targets
    }

    /// Takes the next place in the order of collective calls, which every member must do alike.
    #[inline]
    pub fn begin(&self) -> Exchange<'_> {
        self.checked_exchange(next_tag(&self.calls, NONBLOCKING))
    }

    /// Like [`Team::begin`], for a thread that does nothing else until the operation completes.
    #[inline(always)]
    pub(super) fn begin_blocking(&self) -> Exchange<'_> {
        self.exchange(next_tag(&self.calls, NONBLOCKING), true)
    }

    /// Maps this host's arena if that is due. It waits for the host's other ranks, so it is only
    /// for the start of a blocking call that would wait for them anyway.
    #[inline(always)]
    pub(super) fn map_arena_if_due(&self) {
        if self.calls.load(Relaxed) >= self.arena_due.load(Relaxed) {
            self.map_arena();
        }
    }

    /// Its messages have the tag of the call that follows, and all come before that call's.
    #[cold]
    fn map_arena(&self) {
        let calls = self.calls.load(Relaxed);
        let exchange = self.exchange(calls, true);
        let comm = exchange.local();
        let host = if comm.hierarchy().is_some() { comm.host() } else { comm };
        let mapped = match host.is_on_one_host() && host.size > 1 && !self.is_inter {
            true => map_arena(&self.process, &host, &self.health, || {
                self.take_descriptor(self.lane().0)
            }),
            false => Err(Refusal::ForGood),
        };
        let retry = matches!(mapped, Err(Refusal::ForNow)).then(|| 2 * calls + 1);
        self.arena_due.store(retry.unwrap_or(u32::MAX), Relaxed);
        if let Ok(arena) = mapped {
            self.arena.get_or_init(|| Box::new(arena));
        }
    }

    /// For a rank that uses a GPU, before a blocking call that no rank leaves until all have entered.
    #[cold]
    pub(super) fn announce_gpu(&self) {
        if let Some(arena) = self.arena.get() {
            arena.announce_gpu(self.calls.load(Relaxed));
        }
    }

    /// Whether a rank of this host had announced a GPU before the next blocking call.
    /// All of them get the same answer. Their long calls then use messages, which stay on the GPUs.
    #[inline(never)]
    pub(super) fn has_gpu_ranks(&self) -> bool {
        let this = self.calls.load(Relaxed);
        let is_earlier =
            |call: u32| (1..NONBLOCKING / 2).contains(&(this.wrapping_sub(call) % NONBLOCKING));
        self.arena.get().is_some_and(|arena| arena.has_gpu_ranks(is_earlier))
    }

    /// Like [`Team::begin`], for a future that outlives the call that makes it.
    pub fn reserve(self: &Arc<Self>) -> Reservation {
        Reservation {
            team: Arc::clone(self),
            tag: NONBLOCKING | next_tag(&self.nonblocking_calls, NONBLOCKING),
        }
    }

    /// Like [`Team::reserve`], for a call that can be started again at any later time.
    pub fn reserve_persistent(self: &Arc<Self>) -> Reservation {
        Reservation {
            team: Arc::clone(self),
            tag: PERSISTENT | next_tag(&self.persistent_calls, PERSISTENT),
        }
    }

    /// On a broken team it fails even if this rank has no message to wait for.
    fn checked_exchange(&self, tag: u32) -> Exchange<'_> {
        let exchange = self.exchange(tag, false);
        if let Err(error) = self.check() {
            exchange.local().fail(error);
        }
        exchange
    }

    #[inline(always)]
    fn exchange(&self, tag: u32, is_blocking: bool) -> Exchange<'_> {
        let placement =
            self.placement.get_or_init(|| Placement::of(&self.process, &self.local, self.rank));
        let call = CallState {
            backend: &*self.process,
            context: self.lane(),
            // The low bit is for messages between groups.
            tag: (tag << 1) as i32,
            rank: self.rank,
            foreground: is_blocking.then_some(&self.process.messages),
            placement,
            // The ranks of a host must use it in one order, which only blocking calls have.
            arena: self.arena.get().filter(|_| is_blocking).map(Box::as_ref),
            meter: None,
            failure: OnceLock::new(),
        };
        Exchange::new(call, &self.local, self.remote())
    }
}

/// The standard has the program order the collective calls on one communicator, even from several
/// threads, so this needs no locked instruction.
#[inline]
fn next_tag(counter: &AtomicU32, modulus: u32) -> u32 {
    let tag = counter.load(Relaxed);
    counter.store((tag + 1) % modulus, Relaxed);
    tag
}

/// A place in a team's order of collective calls, which keeps the team alive.
pub struct Reservation {
    team: Arc<Team>,
    tag: u32,
}

impl Reservation {
    pub fn team(&self) -> &Arc<Team> {
        &self.team
    }

    /// All exchanges of one reservation have the same tag, so use them one after another.
    pub fn exchange(&self) -> Exchange<'_> {
        self.team.checked_exchange(self.tag)
    }
}
