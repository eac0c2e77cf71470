//! Communicators (MPI 5.0, chapter 7) and their virtual topologies (chapter 8).
//!
//! No constructor negotiates a context. One member makes one that is unique everywhere and tells the
//! others, so constructors that run at once, in threads or as requests, cannot disturb each other. A
//! message that arrives before its communicator exists simply waits in the matcher.
//!
//! No member leaves a constructor before all have entered it. The standard does not promise that, but
//! Open MPI and MPICH both do it, and programs use a constructor to separate two rounds of messages.
//!
//! A constructor returns `None` where C gets `MPI_COMM_NULL`.

mod create;
mod failed;
mod hints;
mod inter;
mod multiplex;
mod partition;
mod recovery;
mod setup;
mod split;
pub mod topology;

use std::sync::{Arc, Mutex};

use crate::collective::Team;
use crate::group::{Comparison, Group};
use crate::info::{Attributes, Info, Name};
use crate::mutex::lock;
use crate::process::{Context, Listing, Process, Request, Requests};
use crate::{Peer, Result, error};

pub use crate::hardware::hardware_resources;
use hints::Hints;
pub use inter::RemoteLeader;
pub use multiplex::Multiplex;
pub use partition::find_members;
pub use recovery::Agreed;
pub use split::SplitType;
use topology::Topology;

/// The largest tag, and the value of the `MPI_TAG_UB` attribute.
pub const TAG_UPPER_BOUND: i32 = i32::MAX;

pub struct Comm {
    team: Arc<Team>,
    topology: Option<Arc<Topology>>,
    attributes: Attributes,
    name: Arc<Name>,
    hints: Mutex<Hints>,
}

impl Comm {
    pub fn world(process: &Arc<Process>) -> Arc<Comm> {
        let group = Group::range(Peer(0), process.size());
        Self::new(Team::new(process.clone(), Context::WORLD, group)).named("MPI_COMM_WORLD")
    }

    /// `MPI_COMM_SELF`.
    pub fn own(process: &Arc<Process>) -> Arc<Comm> {
        let group = Group::range(process.me(), 1);
        Self::new(Team::new(process.clone(), Context::SELF, group)).named("MPI_COMM_SELF")
    }

    fn new(team: Team) -> Self {
        let (team, name) = (Arc::new(team), Arc::<Name>::default());
        let (listed_team, listed_name) = (Arc::downgrade(&team), name.clone());
        team.process().observer.list_communicator(Box::new(move || {
            let team = listed_team.upgrade()?;
            let name = String::from_utf8_lossy(&listed_name.get()).into_owned();
            Some(Listing { context: team.context(), sources: team.targets().clone(), name })
        }));
        Self { team, topology: None, attributes: Attributes::new(), name, hints: Mutex::default() }
    }

    fn named(self, name: &str) -> Arc<Comm> {
        self.set_name(name.as_bytes());
        Arc::new(self)
    }

    fn child(&self, context: Context, local: Group, remote: Option<Group>) -> Comm {
        let (process, local) = (self.process().clone(), local.in_session(self.session()));
        Self::new(match remote {
            Some(remote) => Team::inter(process, context, local, remote.in_session(self.session())),
            None => Team::new(process, context, local),
        })
    }

    #[inline]
    pub fn team(&self) -> &Team {
        &self.team
    }

    pub fn shared_team(&self) -> Arc<Team> {
        self.team.clone()
    }

    #[inline]
    pub fn process(&self) -> &Arc<Process> {
        self.team.process()
    }

    #[inline]
    pub fn rank(&self) -> usize {
        self.team.rank()
    }

    /// The size of the local group.
    #[inline]
    pub fn size(&self) -> usize {
        self.team.size()
    }

    #[inline]
    pub fn is_inter(&self) -> bool {
        self.team.remote().is_some()
    }

    /// The session that it descends from, if any.
    pub fn session(&self) -> Option<u64> {
        self.team.local().session()
    }

    pub fn remote_group(&self) -> Result<&Group> {
        self.team.remote().ok_or_else(|| error!(Comm, "comm is not an intercommunicator"))
    }

    /// For calls that the standard defines on intracommunicators only.
    /// `MPI_Abort`. With fault tolerance only the members end, and otherwise the whole job.
    pub fn abort(&self, code: i32, message: &str) -> ! {
        let groups = [self.team.local()].into_iter().chain(self.team.remote());
        self.process().abort_peers(groups.flat_map(Group::peers), code, message)
    }

    pub fn require_intra(&self) -> Result<()> {
        if self.is_inter() {
            return Err(error!(Comm, "comm is an intercommunicator, which this call cannot use"));
        }
        Ok(())
    }

    pub fn compare(&self, other: &Comm) -> Comparison {
        if std::ptr::eq(self, other) {
            return Comparison::Identical;
        }
        let remote = match (self.team.remote(), other.team.remote()) {
            (Some(ours), Some(theirs)) => ours.compare(theirs),
            (None, None) => Comparison::Identical,
            _ => Comparison::Unequal,
        };
        self.team.local().compare(other.team.local()).max(remote).max(Comparison::Congruent)
    }

    /// See [`Requests::persistent`]. The request may outlive the communicator, so it keeps the team known.
    pub fn persistent(
        &self,
        mut starter: impl FnMut(&Requests) -> Result<Request> + Send + 'static,
    ) -> Request {
        let health = self.team.health().clone();
        self.process().requests.persistent(self.team.context(), move |requests| {
            let _kept = &health;
            starter(requests)
        })
    }

    /// Whether a member may be of another job.
    pub fn spans_jobs(&self) -> bool {
        self.team.local().has_peer_refs() || self.team.targets().has_peer_refs()
    }

    pub fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    /// Empty until it is set.
    pub fn name(&self) -> Vec<u8> {
        self.name.get()
    }

    /// Trailing spaces are not part of a name.
    pub fn set_name(&self, name: &[u8]) {
        self.name.set(name);
    }

    /// The hints in force, defaults included.
    pub fn info(&self) -> Info {
        lock(&self.hints).to_info(self)
    }

    /// Changes only the hints that `info` names. Unknown keys and values are ignored.
    pub fn set_info(&self, info: &Info) {
        lock(&self.hints).update(info);
    }

    fn with_info(self, info: &Info) -> Arc<Comm> {
        self.set_info(info);
        Arc::new(self)
    }
}
