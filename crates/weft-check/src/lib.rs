//! The checker behind `mpirun --check`. docs/internals/checker.md is the guide.
//!
//! [`p2p`], [`collective`] and [`window`] stand in for the calls of `weft-core`. While the checker
//! is off, each tests one word and makes that call.

mod buffers;
pub mod collective;
mod finalize;
mod finding;
mod hold;
mod mailbox;
mod matching;
pub mod p2p;
mod python;
mod region;
mod report;
mod request;
mod signature;
mod site;
pub mod window;

use std::hash::{BuildHasher, Hash};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use weft_core::collective::Team;
use weft_core::process::{Engine, HookId, Process, ProgressHook};

pub use self::finalize::finalize;
use self::mailbox::Mailbox;
pub use self::report::show_findings;
pub use self::request::follow;
pub use self::site::{SiteId, current_call, enter_call, here};

static CHECKER: OnceLock<Checker> = OnceLock::new();

struct Checker {
    process: Arc<Process>,
    mailbox: HookId,
}

/// Every rank of the job must call this, once.
pub fn start(process: &Arc<Process>) {
    let mailbox = process.hooks.add(Box::new(Mailbox::new(process.me().0)));
    process.progress.with_engine(|engine| engine.log_matches(mailbox));
    CHECKER.get_or_init(|| Checker { process: process.clone(), mailbox });
}

#[inline(always)]
pub fn is_on() -> bool {
    CHECKER.get().is_some()
}

fn checker() -> &'static Checker {
    CHECKER.get().expect("only a checker that is on does anything")
}

fn process() -> &'static Arc<Process> {
    &checker().process
}

/// The checker names every process by its rank in `MPI_COMM_WORLD`.
fn me() -> u32 {
    process().me().0
}

/// `work` runs with the engine locked.
fn with_mailbox<R>(work: impl FnOnce(&mut Mailbox, &mut Engine) -> R) -> R {
    let Checker { process, mailbox: id } = checker();
    process.hooks.with(*id, |mailbox: &mut Mailbox, engine| {
        let result = work(mailbox, engine);
        mailbox.poll(engine, *id);
        result
    })
}

/// Another job may run without the checker, so nothing is compared with its processes.
fn is_within_job(team: &Team) -> bool {
    let size = process().size();
    team.local().is_within(size) && team.targets().is_within(size)
}

/// Whether a death or a revocation has reached this rank. A correct program then abandons messages,
/// requests and handles.
fn is_disturbed() -> bool {
    process().progress.with_engine(|engine| engine.incidents() != 0)
}

/// A number that this process gives out only once.
fn serial() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

/// The same in every process.
fn hash(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
