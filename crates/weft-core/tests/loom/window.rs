//! The control words of one part of a window, between its origins and its target.
//!
//! Channels stand in for the active messages. A grant that is lost leaves its origin waiting, which
//! Loom reports as a deadlock. Fence and post-start have no words here: they are only messages.

use std::mem::ManuallyDrop;
use std::rc::Rc;

use loom::sync::mpsc::{self, Receiver, Sender};

use crate::control::LockKind::{self, Exclusive, Shared};
use crate::control::LockRequest::{self, InTurn, Nested};
use crate::control::{Control, LockQueue};
use crate::sync::UnsafeCell;
use crate::{Sharer, model};

/// Loom's threads share one real thread, so an `Rc` can hold it.
struct Part {
    control: Control,
    data: UnsafeCell<u32>,
}

impl Part {
    fn new() -> Rc<Self> {
        Rc::new(Self { control: Control::default(), data: UnsafeCell::new(0) })
    }

    fn get(&self) -> u32 {
        // SAFETY: Loom panics before an access that would race.
        self.data.with(|data| unsafe { *data })
    }

    fn fetch_and_increment(&self) -> u32 {
        // SAFETY: Loom panics before an access that would race.
        self.data.with_mut(|data| unsafe { data.replace(*data + 1) })
    }

    /// What the holder of a lock may do.
    fn access(&self, kind: LockKind) {
        match kind {
            Shared => self.get(),
            Exclusive => self.fetch_and_increment(),
        };
    }
}

enum Message {
    Lock(usize, LockRequest),
    /// From an origin on another host, with the operations of its epoch.
    Unlock(LockKind),
    Released,
    /// The origin's thread has ended.
    Exit,
}

/// The receiver is leaked: dropping it after a deadlock would abort all the tests.
fn channel<T>() -> (Sender<T>, ManuallyDrop<Receiver<T>>) {
    let (sender, receiver) = mpsc::channel();
    (sender, ManuallyDrop::new(receiver))
}

/// One lock and unlock.
#[derive(Clone, Copy)]
enum Epoch {
    /// The origin has the part mapped.
    Mapped(LockRequest),
    Remote(LockRequest),
    /// A planted bug: the origin unlocks, and does not tell the target of its waiters.
    Silent(LockRequest),
}

use Epoch::{Mapped, Remote, Silent};

impl Epoch {
    fn request(self) -> LockRequest {
        let (Mapped(request) | Remote(request) | Silent(request)) = self;
        request
    }

    fn kind(self) -> LockKind {
        self.request().kind()
    }

    fn run(self, rank: usize, part: &Part, target: &Sender<Message>, grants: &Receiver<()>) {
        let is_remote = matches!(self, Remote(_));
        if is_remote || !part.control.try_lock(self.request()) {
            target.send(Message::Lock(rank, self.request())).unwrap();
            grants.recv().unwrap();
        }
        if is_remote {
            return target.send(Message::Unlock(self.kind())).unwrap();
        }
        part.access(self.kind());
        if part.control.unlock(self.kind()) && !matches!(self, Silent(_)) {
            target.send(Message::Released).unwrap();
        }
    }
}

/// Handles messages until every origin has exited.
fn serve(part: &Part, messages: &Receiver<Message>, grants: &[Sender<()>]) {
    let (mut queue, mut origins) = (LockQueue::default(), grants.len());
    while origins > 0 {
        match messages.recv().unwrap() {
            Message::Lock(origin, request) => queue.push(&part.control, origin, request),
            Message::Unlock(kind) => {
                part.access(kind);
                part.control.unlock(kind);
            }
            Message::Released => {}
            Message::Exit => {
                origins -= 1;
                continue;
            }
        }
        while let Some((origin, _)) = queue.grant(&part.control) {
            grants[origin].send(()).unwrap();
        }
    }
}

/// Each origin runs its epochs in a thread of its own.
fn check(origins: &'static [&'static [Epoch]]) {
    model(move || {
        let (part, (target, messages)) = (Part::new(), channel());
        let spawn = |(rank, &epochs): (usize, &&'static [Epoch])| {
            let (part, target, (grant, grants)) = (part.clone(), target.clone(), channel());
            loom::thread::spawn(move || {
                epochs.iter().for_each(|epoch| epoch.run(rank, &part, &target, &grants));
                target.send(Message::Exit).unwrap();
            });
            grant
        };
        let grants: Vec<_> = origins.iter().enumerate().map(spawn).collect();
        serve(&part, &messages, &grants);
        let writes = origins.concat().iter().filter(|epoch| epoch.kind() == Exclusive).count();
        assert_eq!(part.get() as usize, writes);
        assert!(part.control.try_lock(InTurn(Exclusive)), "a holder or a flag is left");
    });
}

#[test]
fn exclusive_holders_exclude_each_other_and_no_grant_is_lost() {
    check(&[&[Mapped(InTurn(Exclusive)); 2], &[Mapped(InTurn(Exclusive))]]);
}

#[test]
fn shared_and_exclusive_holders_exclude_each_other() {
    check(&[&[Mapped(InTurn(Shared)); 2], &[Mapped(InTurn(Exclusive))]]);
}

#[test]
fn a_nested_lock_that_overtakes_a_waiter_passes_the_lock_on() {
    check(&[&[Mapped(InTurn(Shared)), Mapped(Nested)], &[Mapped(InTurn(Exclusive))]]);
}

#[test]
fn mapped_and_remote_origins_exclude_each_other() {
    check(&[&[Remote(InTurn(Exclusive)), Remote(Nested)], &[Mapped(InTurn(Exclusive))]]);
}

#[test]
#[should_panic = "deadlock"]
fn the_model_catches_an_unlock_that_does_not_notify() {
    check(&[&[Silent(InTurn(Exclusive))], &[Mapped(InTurn(Exclusive))]]);
}

#[test]
fn accumulates_under_a_shared_lock_are_atomic() {
    fn accumulate(part: &Part) -> u32 {
        let mut fetched = 0;
        assert!(part.control.try_lock(LockRequest::new(Shared, false)));
        part.control
            .atomically(&Sharer(1), false, || fetched = part.fetch_and_increment())
            .unwrap();
        assert!(!part.control.unlock(Shared));
        fetched
    }
    model(|| {
        let part = Part::new();
        let theirs = part.clone();
        let other = loom::thread::spawn(move || accumulate(&theirs));
        assert_eq!(accumulate(&part) + other.join().unwrap(), 1);
        assert_eq!(part.get(), 2);
    });
}

#[test]
fn a_waiter_bars_new_requests_and_is_announced_by_the_last_unlock() {
    model(|| {
        let (control, mut queue) = (Control::default(), LockQueue::default());
        let lock = |kind| control.try_lock(InTurn(kind));
        assert!(lock(Shared) && lock(Shared) && !lock(Exclusive));
        queue.push(&control, 7, InTurn(Exclusive));
        assert!(queue.grant(&control).is_none() && !lock(Shared));
        assert!(!control.unlock(Shared) && control.unlock(Shared));
        assert!(!lock(Exclusive) && queue.grant(&control) == Some((7, Exclusive)));
        assert!(!lock(Shared) && !control.unlock(Exclusive) && lock(Shared));
    });
}

#[test]
fn a_nested_request_waits_only_for_an_exclusive_holder() {
    model(|| {
        let (control, mut queue) = (Control::default(), LockQueue::default());
        assert!(control.try_lock(InTurn(Exclusive)) && !control.try_lock(Nested));
        for (origin, request) in [(1, InTurn(Shared)), (2, InTurn(Exclusive)), (3, Nested)] {
            queue.push(&control, origin, request);
            assert_eq!(queue.grant(&control), None);
        }
        assert!(control.unlock(Exclusive));
        assert_eq!(
            [(); 3].map(|()| queue.grant(&control)),
            [Some((1, Shared)), Some((3, Shared)), None]
        );
        assert!(control.try_lock(Nested));
        assert_eq!([(); 3].map(|()| control.unlock(Shared)), [false, false, true]);
        assert_eq!(queue.grant(&control), Some((2, Exclusive)));
    });
}
