//! One process's share of a window's protocols: its epochs, its origin side and its target side.
//!
//! Like the engine, it does no I/O, takes no lock, reads no clock and never waits. A call that has
//! to wait returns a [`Wait`] for its driver to test. The drivers are [`Window`](super::Window) and
//! the simulator.

mod attached;
mod epoch;
mod failure;
mod locks;
mod origin;
mod signals;
mod synchronize;
mod target;
mod wire;

use std::sync::Arc;
use std::task::Waker;

use weft_transport::{Memory, Transport};

use self::epoch::Epochs;
use self::failure::Tolerance;
use self::origin::{Entry, OriginSide, QueuedOperation};
pub use self::origin::{Loss, Ticket};
pub use self::synchronize::Wait;
use self::target::TargetSide;
use self::wire::{Owner, Wire};
use super::control::LockRequest;
use super::operation::Operation;
use super::parts::{Flavor, Parts};
use crate::datatype::Buffer;
use crate::engine::{Context, Engine, HookId};
use crate::group::Group;
use crate::{Result, error};

pub struct State {
    parts: Arc<Parts>,
    wire: Wire,
    epochs: Epochs,
    origin: OriginSide,
    target: TargetSide,
    tolerance: Option<Tolerance>,
}

/// What has become of an operation.
pub enum Started<'a> {
    /// It moves no data.
    Empty,
    /// Its target buffer is mapped here. The driver calls [`Operation::apply`], and needs no lock.
    Mapped(Buffer<'a>),
    Queued(Ticket),
    /// So much is queued for the target that the driver should wait for the ticket now.
    Congested(Ticket),
}

impl State {
    /// `context` is the window's alone. Call [`Self::poll`] before anything else.
    ///
    /// # Safety
    /// The state is used with one engine. It is dropped only after that engine, or after
    /// [`Self::close`] has returned true: until then, requests use its buffers.
    pub unsafe fn new(context: Context, group: Group, rank: usize, parts: Arc<Parts>) -> Self {
        Self {
            wire: Wire::new(context, group, rank),
            epochs: Epochs::default(),
            origin: OriginSide::default(),
            target: TargetSide::new(parts.clone()),
            parts,
            tolerance: None,
        }
    }

    /// Call it once with the window's `hook`, and then whenever the engine says that it is due.
    pub fn poll(&mut self, engine: &mut Engine<impl Transport>, hook: HookId) {
        self.wire.hook = hook;
        match Owner::of(hook) {
            Owner::TargetSide => {
                self.target.poll(engine, &mut self.wire);
                while let Some(rank) = self.target.leavers.pop() {
                    self.lose(engine, rank, Loss::Spoiled);
                    self.submit(engine, rank, Entry::ReturnKey);
                }
            }
            Owner::Queue(rank) => self.origin.poll(engine, &mut self.wire, rank),
        }
    }

    pub fn issue<'a>(
        &mut self,
        engine: &mut Engine<impl Transport>,
        operation: &Operation<'a>,
    ) -> Result<Started<'a>> {
        let (rank, is_dynamic) = (operation.target.rank, self.parts.flavor == Flavor::Dynamic);
        self.require_reachable(rank)?;
        if self.epochs.admit(rank)? {
            self.submit(engine, rank, Entry::Lock(LockRequest::Nested));
        }
        let Some(location) = operation.location(&self.parts)? else { return Ok(Started::Empty) };
        let outside = || operation.target.outside(&self.parts);
        if self.parts.is_mapped(rank) {
            let target = self.target.locate(rank, location, 0..operation.len);
            return target.map(Started::Mapped).ok_or_else(outside);
        }
        if !is_dynamic && !self.parts.contains(rank, location) {
            return Err(outside());
        }
        let queued = QueuedOperation::new(operation, location, !is_dynamic, &mut self.wire);
        let ticket = self.submit(engine, rank, Entry::Operation(queued));
        Ok(if self.origin.is_congested(rank) {
            Started::Congested(ticket)
        } else {
            Started::Queued(ticket)
        })
    }

    /// `None` until the operation is complete at the origin, at which `waker` is woken.
    pub fn test_ticket(&mut self, ticket: Ticket, waker: Option<&Waker>) -> Option<Result<()>> {
        self.origin.test(ticket, waker)
    }

    /// Adds memory to a dynamic window.
    ///
    /// # Safety
    /// The memory stays valid for reads and writes until it is detached or the window is freed.
    pub unsafe fn attach(&mut self, memory: Memory) -> Result<()> {
        self.require_dynamic()?;
        self.target.attached.attach(memory)
    }

    pub fn detach(&mut self, base: *const u8) -> Result<()> {
        self.require_dynamic()?;
        self.target.attached.detach(base.addr())
    }

    fn require_dynamic(&self) -> Result<()> {
        match self.parts.flavor {
            Flavor::Dynamic => Ok(()),
            _ => Err(error!(RmaFlavor, "win was not made by MPI_Win_create_dynamic")),
        }
    }

    /// Fails while an epoch is open, in which the window must not be freed. After a death it may be.
    pub fn require_no_epoch(&self) -> Result<()> {
        if self.is_broken() {
            return Ok(());
        }
        self.epochs.require_no_access().and(self.epochs.require_no_exposure())
    }

    /// The first step of freeing the window. A barrier follows it, and then [`Self::close`], or
    /// [`Self::leave`] if the barrier fails.
    pub fn drain(&mut self, engine: &mut Engine<impl Transport>) -> Wait {
        let (mut wait, ranks) = (self.wind_up(engine), self.origin.busy().to_vec());
        wait.extend(ranks.into_iter().map(|rank| self.submit(engine, rank, Entry::Flush)));
        wait
    }

    /// False while the engine still has requests of this window.
    pub fn close(&mut self, engine: &mut Engine<impl Transport>) -> bool {
        self.target.close(engine, &mut self.wire)
    }

    fn submit(&mut self, engine: &mut Engine<impl Transport>, rank: usize, entry: Entry) -> Ticket {
        self.origin.submit(engine, &mut self.wire, rank, entry)
    }
}
