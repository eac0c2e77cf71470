//! One MPI process: the engine, its lock, its service thread, and the loop that waits on it.

mod agents;
mod alarm;
mod attached;
mod host_map;
mod launcher;
mod lifecycle;
mod lock;
mod observer;
mod peers;
mod progress_thread;
mod requests;
mod service;
mod shared;
mod tasks;
mod waiting;
mod watch;
mod worker;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use weft_settings::Settings;
use weft_transport::{Peer, ProcessName};

pub use self::agents::{Agent, AgentId};
use self::attached::Attachments;
pub use self::attached::{BufferOwner, SendMemory};
pub use self::host_map::HostMap;
pub use self::observer::Listing;
pub use self::progress_thread::ProgressThread;
pub use self::requests::{Generalized, Pending, RequestState};
use self::service::Service;
use self::shared::Core;
use self::tasks::Tasks;
pub(crate) use self::tasks::each_turn;
use self::waiting::Crowding;
pub use self::watch::{CallName, OutsideWait, enter_call, leave_call, note_call};
pub use self::worker::Worker;
use crate::datatype::Buffer;
pub use crate::engine::{
    Completion, Context, Counters, Engine, Envelope, Message, Pattern, Request, SendMode, Status,
};

pub struct Process {
    core: Arc<Core>,
    service: Mutex<Option<Service>>,
    tasks: Tasks,
    crowding: Crowding,
    attachments: Attachments,
    settings: Settings,
    name: ProcessName,
    size: usize,
    is_crowded: bool,
    is_on_one_host: bool,
    host_map: Option<Arc<HostMap>>,
    host_id: u64,
    contexts_made: AtomicU64,
}

impl Process {
    #[inline]
    pub fn me(&self) -> Peer {
        Peer(self.name.rank as u32)
    }

    /// The rank in `MPI_COMM_WORLD`.
    pub fn rank(&self) -> usize {
        self.name.rank as usize
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Whether the job is on one host, and has more ranks than that has cores. All its ranks agree.
    pub fn is_crowded(&self) -> bool {
        self.is_crowded
    }

    /// Whether the launcher has put the whole job on one host. All its ranks agree.
    pub fn is_on_one_host(&self) -> bool {
        self.is_on_one_host
    }

    /// `None` if the job is on one host, or its launcher does not say. All its ranks agree.
    pub fn host_map(&self) -> Option<&Arc<HostMap>> {
        self.host_map.as_ref()
    }

    /// Equal in processes that can share memory.
    pub fn host_id(&self) -> u64 {
        self.host_id
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The connection to the launcher. Do not send or wait while holding it.
    pub fn pmi(&self) -> Option<MutexGuard<'_, weft_pmi::Client>> {
        self.core.launcher.client()
    }

    /// A context that no other call, here or in any other process, returns.
    ///
    /// Within a job that is certain: the ranks count through disjoint residues. Each job starts
    /// at a random point among 2^60, so connected jobs do not meet either.
    pub fn new_context(&self) -> Context {
        let serial = self.contexts_made.fetch_add(1, Relaxed) * self.size as u64 + self.name.rank;
        Context(self.name.job.wrapping_add(serial).wrapping_mul(Context::LANES) | 1 << 63)
    }

    /// Runs `work` with the engine locked. It must not wait, nor call back into this process.
    #[inline(always)]
    pub fn with_engine<R>(&self, work: impl FnOnce(&mut Engine) -> R) -> R {
        self.core.with(
            #[inline(always)]
            |shared| work(&mut shared.engine),
        )
    }

    pub fn counters(&self) -> Counters {
        self.with_engine(|engine| engine.counters())
    }

    /// # Safety
    /// `data` stays valid and unchanged until the request completes.
    #[inline(always)]
    pub unsafe fn isend(
        &self,
        data: Buffer,
        to: Peer,
        envelope: Envelope,
        mode: SendMode,
    ) -> Request {
        // SAFETY: the caller's promise.
        self.with_engine(
            #[inline(always)]
            |engine| unsafe { engine.isend(data, to, envelope, mode) },
        )
    }

    /// # Safety
    /// `data` stays valid for writes, and untouched, until the request completes.
    #[inline(always)]
    pub unsafe fn irecv(&self, data: Buffer, pattern: Pattern) -> Request {
        // SAFETY: the caller's promise.
        self.with_engine(
            #[inline(always)]
            |engine| unsafe { engine.irecv(data, pattern) },
        )
    }

    pub fn add_agent(&self, agent: Box<dyn Agent>) -> AgentId {
        let (had_agents, id) = self.core.with(|shared| {
            shared.engine.note_event();
            (self.core.has_agents.swap(true, Relaxed), shared.agents.add(agent, &mut shared.engine))
        });
        if !had_agents {
            self.core.service_alarm.ring();
        }
        id
    }

    /// Runs `work` on an agent, under the same rules as [`Agent::poll`].
    #[inline]
    pub fn with_agent<A: Agent, R>(
        &self,
        id: AgentId,
        work: impl FnOnce(&mut A, &mut Engine) -> R,
    ) -> R {
        self.core.with(|shared| work(shared.agents.get(id), &mut shared.engine))
    }

    /// The agent must have no request in flight.
    pub fn remove_agent(&self, id: AgentId) -> Box<dyn Agent> {
        self.core.with(|shared| {
            let agent = shared.agents.remove(id);
            self.core.has_agents.store(!shared.agents.is_empty(), Relaxed);
            agent
        })
    }
}
