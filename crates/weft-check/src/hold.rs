//! Finds programs that finish only because their sends are buffered (MPI 5.0, section 3.5).
//!
//! A standard send leaves as usual, but seems pending until it is matched. If the job then deadlocks,
//! the launcher has the sends released that threads are waiting for. One of those that is matched
//! after all has needed the buffering.

use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};

use crate::finding::{Finding, Kind, Party};
use crate::site::SiteId;
use crate::{lock, me, process, report, serial};

/// Not every deadlock is found: the program may poll, or have idle threads. So no hold is for ever.
const PATIENCE: Duration = Duration::from_secs(10);
/// A thread that sleeps in a wait looks again well within this.
const RECENT: Duration = Duration::from_secs(2);
/// Each deadlock takes seconds to find. After this many, no send is held.
const MOST_RELEASES: u32 = 4;

/// The sites of sends that have been released, which are not held again.
static EXEMPT: LazyLock<Mutex<HashSet<SiteId>>> = LazyLock::new(Mutex::default);

#[derive(Clone, Copy)]
enum Stage {
    /// Nothing has asked whether the send is complete.
    New,
    Awaited {
        since: Instant,
        last: Instant,
        releases: u32,
    },
    Deadlocked,
    Over,
}

pub struct Hold {
    site: SiteId,
    tag: i32,
    stage: Mutex<Stage>,
}

fn is_exempt(site: SiteId) -> bool {
    process().observer.held_sends.releases() >= MOST_RELEASES || lock(&EXEMPT).contains(&site)
}

impl Hold {
    /// Call it only for a program that asks, and about a send that is otherwise complete.
    pub fn holds_back(&self) -> bool {
        let (mut stage, held_sends) = (lock(&self.stage), &process().observer.held_sends);
        let (now, releases) = (Instant::now(), held_sends.releases());
        let exempt = |next| {
            lock(&EXEMPT).insert(self.site);
            next
        };
        *stage = match *stage {
            Stage::Deadlocked | Stage::Over => return false,
            Stage::Awaited { last, releases: seen, .. }
                if seen != releases && now - last < RECENT =>
            {
                exempt(Stage::Deadlocked)
            }
            Stage::Awaited { since, .. } if now - since > PATIENCE => exempt(Stage::Over),
            _ if is_exempt(self.site) => Stage::Over,
            Stage::Awaited { since, .. } => Stage::Awaited { since, last: now, releases },
            Stage::New => Stage::Awaited { since: now, last: now, releases },
        };
        held_sends.note_poll();
        matches!(*stage, Stage::Awaited { .. })
    }

    pub fn release(&self) {
        *lock(&self.stage) = Stage::Over;
    }
}

/// The holds whose messages have not been matched, by their numbers.
#[derive(Default)]
pub struct Holds {
    open: HashMap<u64, Arc<Hold>>,
    are_ended: bool,
}

impl Holds {
    pub fn add(&mut self, site: SiteId, tag: i32) -> Option<(u64, Arc<Hold>)> {
        (!self.are_ended && !is_exempt(site)).then(|| {
            let (number, hold) =
                (serial(), Arc::new(Hold { site, tag, stage: Mutex::new(Stage::New) }));
            self.open.insert(number, hold.clone());
            (number, hold)
        })
    }

    /// After a death or a revocation, a send may never be matched though the program is right.
    pub fn end(&mut self) {
        self.are_ended = true;
        self.open.drain().for_each(|(_, hold)| hold.release());
    }

    pub fn handle_match(&mut self, number: u64, receiver: u32, receive: Option<SiteId>) {
        let Some(hold) = self.open.remove(&number) else { return };
        let stage = std::mem::replace(&mut *lock(&hold.stage), Stage::Over);
        if let (Stage::Deadlocked, Some(receive)) = (stage, receive) {
            let detail = format!(" to rank {receiver}, with tag {}", hold.tag);
            let late = ", which is never reached if sends wait for their receives";
            let parties =
                [Party::new(me(), hold.site, detail), Party::new(receiver, receive, late)];
            report::queue(Finding::new(Kind::NeedsBuffering, parties));
        }
    }
}
