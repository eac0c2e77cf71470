//! The control words of a part, after a process has died at each step of using them.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;

use crate::control::LockKind::{Exclusive, Shared};
use crate::control::LockRequest::InTurn;
use crate::control::{Control, LockQueue};
use crate::ledger::Ledger;
use crate::sync::{AtomicU32, UnsafeCell};
use crate::{DEAD, Sharer, model};

#[derive(Default)]
struct Part {
    control: Control,
    entries: [AtomicU32; DEAD as usize],
}

impl Part {
    fn ledger<'a>(&'a self, sharers: &'a Sharer) -> Ledger<'a, Sharer> {
        Ledger { control: &self.control, entries: &self.entries, sharers }
    }
}

/// Runs `work` until it calls [`die`].
fn until_death(work: impl FnOnce()) {
    assert!(catch_unwind(AssertUnwindSafe(work)).is_err());
}

fn die() {
    resume_unwind(Box::new(()))
}

#[test]
fn the_living_take_turns_after_a_death_in_an_accumulate_or_all_find_it_torn() {
    for may_tear in [false, true] {
        model(move || {
            let shared = Rc::new((Control::default(), UnsafeCell::new(0)));
            until_death(|| _ = shared.0.atomically(&Sharer(DEAD), may_tear, die));
            let increment = |me, (control, count): &(Control, UnsafeCell<u32>)| {
                // SAFETY: Loom panics before an access that would race.
                control.atomically(&Sharer(me), false, || count.with_mut(|it| unsafe { *it += 1 }))
            };
            let theirs = shared.clone();
            let other = loom::thread::spawn(move || increment(2, &theirs));
            let outcomes = [increment(1, &shared), other.join().unwrap()];
            assert_eq!(outcomes.map(|it| it.is_none()), [may_tear; 2]);
            assert_eq!(shared.0.try_lock(InTurn(Shared)), !may_tear);
        });
    }
}

/// How far the dead origin had come.
#[derive(Clone, Copy, PartialEq)]
enum Step {
    InLatch,
    /// It has changed the word and not its entry, or the other way round to unlock.
    Unlisted,
    Queued,
    Granted,
    Entered,
    Holding,
    Unlocked,
}

#[test]
fn a_dead_origin_loses_its_lock_and_a_living_one_keeps_its_own() {
    use Step::*;
    for step in [InLatch, Unlisted, Queued, Granted, Entered, Holding, Unlocked] {
        for kind in [Shared, Exclusive] {
            model(move || {
                let (part, mut queue) = (Rc::new(Part::default()), LockQueue::default());
                let (control, dead) = (&part.control, part.ledger(&Sharer(DEAD)));
                let (target, index) = (part.ledger(&Sharer(1)), DEAD as usize - 1);
                match step {
                    InLatch | Unlisted => until_death(|| {
                        control.between_counts(dead.sharers, || {
                            assert!(step == InLatch || control.try_lock(InTurn(kind)));
                            die()
                        })
                    }),
                    Queued | Granted | Entered => queue.push(control, index, InTurn(kind)),
                    Holding | Unlocked => assert!(dead.try_lock(InTurn(kind))),
                }
                if matches!(step, Granted | Entered) {
                    target.note_grant(index, queue.grant(control).unwrap().1);
                }
                match (step, kind) {
                    (Entered, Exclusive) => dead.enter(),
                    (Unlocked, _) => _ = dead.unlock(kind),
                    _ => {}
                }

                let theirs = part.clone();
                let living =
                    loom::thread::spawn(move || theirs.ledger(&Sharer(2)).try_lock(InTurn(Shared)));
                queue.remove(control, |origin| origin == index);
                target.recount(&[index], [].into_iter());
                let is_spoiled = kind == Exclusive && matches!(step, Entered | Holding);
                assert_eq!(control.is_spoiled(), is_spoiled);
                if living.join().unwrap() {
                    assert!(!is_spoiled && !target.try_lock(InTurn(Exclusive)));
                    part.ledger(&Sharer(2)).unlock(Shared);
                }
                assert_eq!(target.try_lock(InTurn(Exclusive)), !is_spoiled);
            });
        }
    }
}
