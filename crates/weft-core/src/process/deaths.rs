//! A rank's part in fault tolerance: it hears of deaths from its launcher, and reports the peers
//! that it cannot reach. It never decides by itself that a peer is dead.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use weft_pmi::watch::{Kill, ProcId, RankSet, Report, Stage, Suspicion};
use weft_transport::{Fault, Peer, ProcessName};

use super::observer::{ExternalWait, Observer};
use super::wakeup::Wakeup;
use super::watch::crash;
use crate::engine::Engine;
use crate::mutex::lock;

/// How long the engine is left in ignorance, so that what the dead rank had sent can arrive.
const DELIVERY_TIME: Duration = Duration::from_millis(20);

/// Most suspects have simply died, which the launcher tells sooner than this. So a death does not
/// bring it a message from every rank.
const SUSPICION_DELAY: Duration = Duration::from_millis(500);

/// The most characters of a text that goes to the launcher.
const MAX_TEXT_LEN: usize = 4096;

pub(super) fn proc_id(name: ProcessName) -> ProcId {
    ProcId { job: name.job, rank: name.rank as u32 }
}

#[derive(Default)]
struct State {
    /// What the engine has yet to be told, and when.
    heard: VecDeque<(Instant, RankSet)>,
    /// The dead of other jobs, whom this process may yet be introduced to.
    foreign: BTreeSet<ProcId>,
    /// While the launcher has yet to rule on one, this rank is not deadlocked.
    suspects: BTreeMap<ProcId, ExternalWait>,
    unreported: VecDeque<(Instant, Suspicion)>,
    /// The latest of the monitors' fences that is over.
    stage: Option<Stage>,
}

/// Its lock is taken after the engine's.
pub struct Deaths {
    state: Mutex<State>,
    stage_passed: Condvar,
    observer: Arc<Observer>,
    service_wakeup: Arc<Wakeup>,
}

impl Deaths {
    pub fn new(observer: Arc<Observer>, service_wakeup: Arc<Wakeup>) -> Self {
        Self { state: Mutex::default(), stage_passed: Condvar::new(), observer, service_wakeup }
    }

    pub fn hear(&self, dead: RankSet, now: Instant) {
        if dead.contains(proc_id(self.observer.me)) {
            leave_job();
        }
        lock(&self.state).heard.push_back((now + DELIVERY_TIME, dead));
    }

    /// When [`Self::advance`] has something to do.
    pub fn deadline(&self) -> Option<Instant> {
        let State { heard, unreported, .. } = &*lock(&self.state);
        heard.front().map(|it| it.0).into_iter().chain(unreported.front().map(|it| it.0)).min()
    }

    pub fn advance(&self, engine: &mut Engine, now: Instant) {
        let mut state = lock(&self.state);
        let State { heard, foreign, suspects, unreported, .. } = &mut *state;
        let mut peers = Vec::new();
        let due = heard.partition_point(|it| it.0 <= now);
        for (_, dead) in heard.drain(..due) {
            suspects.retain(|&suspect, _| !dead.contains(suspect));
            match dead.job == self.observer.me.job {
                true => peers.extend(dead.iter().map(|id| Peer(id.rank))),
                false => foreign.extend(dead.iter()),
            }
        }
        let due = unreported.partition_point(|it| it.0 <= now);
        let open = unreported.drain(..due).filter(|it| suspects.contains_key(&it.1.suspect));
        open.for_each(|(_, suspicion)| self.report(Report::Suspicion(suspicion)));
        let fabric = engine.transport();
        let is_dead = |&peer: &Peer| foreign.contains(&proc_id(fabric.name_of(peer)));
        peers.extend(fabric.foreign_peers().into_iter().filter(is_dead));
        drop(state);
        engine.fail_peers(&peers);
        engine.note_event();
    }

    /// Tells the engine if `peer`, which it has just met, is known to be dead.
    pub fn check_newcomer(&self, engine: &mut Engine, peer: Peer) {
        let id = proc_id(engine.transport().name_of(peer));
        if lock(&self.state).foreign.contains(&id) {
            engine.fail_peers(&[peer]);
        }
    }

    /// Whether any rank of another `job` has died.
    pub fn has_any_in(&self, job: u64) -> bool {
        let ranks = ProcId { job, rank: 0 }..=ProcId { job, rank: u32::MAX };
        lock(&self.state).foreign.range(ranks).next().is_some()
    }

    /// False if no death would explain `fault`, so that it must end the job.
    pub fn suspect(&self, engine: &mut Engine, fault: &Fault) -> bool {
        let Some((peer, blames_network)) = fault.suspect() else { return false };
        let (suspect, mut state) = (proc_id(engine.transport().name_of(peer)), lock(&self.state));
        if !engine.has_failed(peer) && !state.suspects.contains_key(&suspect) {
            state.suspects.insert(suspect, self.observer.external_wait());
            let evidence = shortened(&fault.to_string());
            let suspicion = Suspicion { suspect, blames_network, evidence };
            state.unreported.push_back((Instant::now() + SUSPICION_DELAY, suspicion));
            self.service_wakeup.signal();
        }
        true
    }

    /// Has the launcher kill `victims`. `code` and `message` are as for an abort. If this rank is
    /// among them, it asks for its own death last.
    pub fn kill(&self, victims: impl IntoIterator<Item = ProcId>, code: i32, message: &str) {
        let mut sets = RankSet::pack(victims);
        sets.sort_by_key(|set| set.contains(proc_id(self.observer.me)));
        for victims in sets {
            self.report(Report::Kill(Kill { victims, code, message: shortened(message) }));
        }
    }

    /// Waits in a fence of the monitors. Only the service thread makes progress meanwhile.
    pub fn reach(&self, stage: Stage) {
        self.report(Report::Reached(stage));
        drop(self.stage_passed.wait_while(lock(&self.state), |state| state.stage < Some(stage)));
    }

    pub fn pass(&self, stage: Stage) {
        lock(&self.state).stage = Some(stage);
        self.stage_passed.notify_all();
    }

    /// The agent or the monitor has gone, which the other hosts take for the death of its ranks.
    pub fn lose_launcher(&self) {
        if lock(&self.state).stage != Some(Stage::Finalized) && !crash::has_crashed() {
            leave_job();
        }
    }

    fn report(&self, report: Report) {
        self.observer.watch.iter().for_each(|watch| watch.deliver(&report));
    }
}

fn shortened(text: &str) -> String {
    text.chars().take(MAX_TEXT_LEN).collect()
}

/// The other ranks take this one for dead, or soon will, so it must do no more.
fn leave_job() -> ! {
    super::launcher::exit(128 + libc::SIGKILL)
}
