//! The shipped locks on Loom's primitives: every weak-memory outcome of every interleaving with up
//! to three preemptions.
//!
//! Each source file below takes its primitives from `crate::sync`, which here is the model.

#[path = "../../src/window/control.rs"]
mod control;
#[path = "../../src/window/ledger.rs"]
mod ledger;
#[path = "../../src/process/lock.rs"]
mod lock;
#[expect(dead_code, reason = "only the spin lock is modelled")]
#[path = "../../src/mutex.rs"]
mod mutex;
mod sync;

mod biased_lock;
mod deaths;
mod spin_lock;
mod window;

/// The process with this number. The one with [`DEAD`] has died.
struct Sharer(u32);

const DEAD: u32 = 3;

impl mutex::Sharers for Sharer {
    fn me(&self) -> u32 {
        self.0
    }

    fn has_died(&self, other: u32) -> bool {
        other == DEAD
    }
}

/// Loom runs `scenario` once for each execution, and fails it if two accesses to a cell race.
fn model(scenario: impl Fn() + Send + Sync + 'static) {
    let mut explorer = loom::model::Builder::new();
    explorer.preemption_bound = Some(3);
    explorer.check(scenario);
}
