//! The processes that take part in a collective call, and the tags that keep calls apart.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::exchange::Exchange;
use super::hierarchy::Hierarchy;
use super::subcomm::{CallState, TAG_BITS};
use crate::group::Group;
use crate::process::{Context, Process};

const COLLECTIVE_LANE: u64 = 1;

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
    is_oversubscribed: bool,
    /// Worked out at the first collective call, since it takes a look at every member.
    hierarchy: OnceLock<Option<Box<Hierarchy>>>,
    calls: AtomicU32,
    nonblocking_calls: AtomicU32,
    persistent_calls: AtomicU32,
}

impl Team {
    /// # Panics
    /// If `local` does not hold this process.
    pub fn new(process: Arc<Process>, context: Context, local: Group) -> Self {
        let rank = local.rank_of(process.me()).expect("a process belongs to its own team");
        let context = AtomicU64::new(context.0);
        let is_oversubscribed =
            process.locality.is_oversubscribed && is_of_one_job(&local, &process);
        let (calls, nonblocking_calls, persistent_calls) = Default::default();
        Self {
            process,
            context,
            rank,
            targets: local.clone(),
            local,
            is_inter: false,
            is_oversubscribed,
            hierarchy: OnceLock::new(),
            calls,
            nonblocking_calls,
            persistent_calls,
        }
    }

    /// The team of an intercommunicator. Both groups use the same `context`.
    pub fn inter(process: Arc<Process>, context: Context, local: Group, remote: Group) -> Self {
        Self { targets: remote, is_inter: true, ..Self::new(process, context, local) }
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
        self.exchange(next_tag(&self.calls, NONBLOCKING), false)
    }

    /// Like [`Team::begin`], for a thread that does nothing else until the operation completes.
    #[inline(always)]
    pub(super) fn begin_blocking(&self) -> Exchange<'_> {
        self.exchange(next_tag(&self.calls, NONBLOCKING), true)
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

    #[inline(always)]
    fn exchange(&self, tag: u32, is_blocking: bool) -> Exchange<'_> {
        let hierarchy = self.hierarchy.get_or_init(|| self.find_hierarchy()).as_deref();
        let call = CallState {
            backend: &*self.process,
            context: self.context().lane(COLLECTIVE_LANE),
            // The low bit is for messages between groups.
            tag: (tag << 1) as i32,
            rank: self.rank,
            foreground: is_blocking.then_some(&self.process.messages),
            is_oversubscribed: self.is_oversubscribed,
            hierarchy,
            failure: OnceLock::new(),
        };
        Exchange::new(call, &self.local, self.remote())
    }

    fn find_hierarchy(&self) -> Option<Box<Hierarchy>> {
        let map = self
            .process
            .locality
            .host_map
            .as_ref()
            .filter(|_| is_of_one_job(&self.local, &self.process))?;
        Hierarchy::of(&self.local, map).map(Box::new)
    }
}

/// All members agree: if the group spans two jobs, each sees a process of another job in it.
fn is_of_one_job(group: &Group, process: &Process) -> bool {
    group.is_within(process.size())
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
        self.team.exchange(self.tag, false)
    }
}
