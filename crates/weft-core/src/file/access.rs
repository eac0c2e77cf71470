//! Reading and writing, in all their forms (MPI 5.0, section 14.4).

use std::sync::Arc;

use super::aggregate::Plan;
use super::handle::File;
use super::hints::Buffering;
use super::independent;
use super::mode::Direction;
use super::pointer::advanced;
use super::transfer::Transfer;
use crate::collective::Exchange;
use crate::datatype::Buffer;
use crate::process::{Request, Status};
use crate::{Error, ErrorClass, Result, error};

/// A nonblocking transfer of fewer bytes is done at once: queueing it would take as long.
const SMALLEST_IN_BACKGROUND: usize = 64 << 10;

/// Where in the view a transfer starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Positioning {
    /// At the etype with this number.
    Explicit(u64),
    /// At the individual file pointer.
    Individual,
    /// At the shared file pointer; in a collective call, in rank order.
    Shared,
}

impl File {
    /// # Safety
    /// `buffer` must be valid for `direction` until the transfer is complete.
    pub unsafe fn access(
        &self,
        direction: Direction,
        positioning: Positioning,
        buffer: Buffer,
    ) -> Result<Status> {
        // SAFETY: the buffer is valid until this returns, and the transfer ends before that.
        let transfer = self.place(unsafe { self.prepare(direction, buffer) }?, positioning)?;
        self.run_blocking(transfer)
    }

    /// The nonblocking form.
    ///
    /// # Safety
    /// As for [`File::access`].
    pub unsafe fn start_access(
        self: &Arc<Self>,
        direction: Direction,
        positioning: Positioning,
        buffer: Buffer,
    ) -> Result<Request> {
        // SAFETY: the buffer is valid until the request completes, which ends the transfer.
        let transfer = self.place(unsafe { self.prepare(direction, buffer) }?, positioning)?;
        let (process, context) = (self.team.process(), self.team.context());
        if self.needs_range_locks() || transfer.memory().len() < SMALLEST_IN_BACKGROUND {
            return Ok(process.requests.completed(context, self.run_blocking(transfer)));
        }
        let request = process.requests.pending(context);
        self.run_in_background(transfer, request);
        Ok(request)
    }

    /// The collective form.
    ///
    /// # Safety
    /// As for [`File::access`].
    pub unsafe fn access_all(
        &self,
        direction: Direction,
        positioning: Result<Positioning>,
        buffer: Result<Buffer>,
    ) -> Result<Status> {
        let transfer =
            self.require_no_split().and(positioning.clone()).and(buffer).and_then(|buffer| {
                // SAFETY: the buffer is valid until this returns, and the transfer ends before that.
                unsafe { self.prepare(direction, buffer) }
            });
        self.collectively(async |exchange| {
            let placed = if positioning == Ok(Positioning::Shared) {
                let etypes = transfer.as_ref().map_or(0, |transfer| transfer.etypes);
                let first = self.shared.add_in_order(exchange, etypes).await?;
                transfer.and_then(|transfer| transfer.place(first))
            } else {
                transfer.and_then(|transfer| self.place(transfer, positioning?))
            };
            match placed {
                Ok(transfer) => self.run_collective(exchange, transfer).await,
                Err(refusal) => self
                    .run_collective(exchange, Transfer::nothing(direction))
                    .await
                    .and(Err(refusal)),
            }
        })
    }

    /// The nonblocking collective form, for an explicit offset or the individual pointer.
    ///
    /// # Safety
    /// As for [`File::access`].
    pub unsafe fn start_access_all(
        self: &Arc<Self>,
        direction: Direction,
        positioning: Positioning,
        buffer: Buffer,
    ) -> Result<Request> {
        if self.needs_range_locks() {
            // SAFETY: the buffer is valid until the request completes, whichever form makes it.
            return unsafe { self.start_access(direction, positioning, buffer) };
        }
        // SAFETY: the buffer is valid until the request completes, which ends the transfer.
        let transfer = self.place(unsafe { self.prepare(direction, buffer) }?, positioning)?;
        let (file, reservation) = (self.clone(), self.team.reserve());
        let (request, hints) =
            (self.team.process().requests.pending(self.team.context()), self.state().buffering);
        self.collectives.push(&self.team, async move {
            // Boxed when its turn comes, so that a call that waits takes little memory.
            Box::pin(file.run_queued_collective(&reservation.exchange(), transfer, hints, request))
                .await;
        });
        Ok(request)
    }

    /// The first half of a split collective call, which does all the work.
    ///
    /// # Safety
    /// As for [`File::access`].
    pub unsafe fn begin_split(
        &self,
        direction: Direction,
        positioning: Result<Positioning>,
        buffer: Result<Buffer>,
    ) -> Result<()> {
        // SAFETY: the buffer is valid throughout this call, which completes the transfer.
        let status = unsafe { self.access_all(direction, positioning, buffer) }?;
        self.state().split = Some((direction, status));
        Ok(())
    }

    pub fn end_split(&self, direction: Direction) -> Result<Status> {
        let begun = self.state().split.take_if(|split| split.0 == direction);
        let (_, status) =
            begun.ok_or_else(|| error!(Io, "fh has begun no such split collective call"))?;
        Ok(status)
    }

    /// # Safety
    /// As for [`File::access`].
    unsafe fn prepare(&self, direction: Direction, buffer: Buffer) -> Result<Transfer> {
        self.mode.allow(direction)?;
        // SAFETY: the buffer is valid for `direction` for as long as the transfer exists.
        unsafe { Transfer::new(direction, self.view(), buffer) }.inspect_err(|error| {
            // These depend on the data, so a program that has always worked can meet them.
            let (class, meaning) = (error.class(), error.class().meaning());
            if direction == Direction::Write
                && matches!(class, ErrorClass::Conversion | ErrorClass::NoMem)
            {
                self.team
                    .process()
                    .warn(&crate::Warning::FileConversionFailed { error: meaning.to_owned() });
            }
        })
    }

    /// A file pointer moves by the amount asked for, even if a read then meets the end of the file.
    fn place(&self, transfer: Transfer, positioning: Positioning) -> Result<Transfer> {
        match positioning {
            Positioning::Explicit(first) => {
                self.mode.allow_random_access().and(transfer.place(first))
            }
            Positioning::Individual => {
                self.mode.allow_random_access()?;
                let mut state = self.state();
                let transfer = transfer.place(state.position)?;
                state.position = advanced(state.position, transfer.etypes)?;
                Ok(transfer)
            }
            Positioning::Shared if transfer.etypes == 0 => Ok(transfer),
            Positioning::Shared => {
                let first = self.shared.fetch_add(&self.coordinator, transfer.etypes)?;
                transfer.place(first)
            }
        }
    }

    /// Returns how many bytes of the file moved.
    fn run_independent(&self, transfer: &Transfer) -> Result<usize> {
        let Transfer { direction, view, positions, .. } = transfer;
        let (storage, memory) = (&self.storage, transfer.memory());
        // SAFETY: `Transfer::new` requires the memory to stay valid for its direction.
        self.coherence.guard(storage, *direction, view.bounds(positions), || unsafe {
            match direction {
                Direction::Read => independent::read(storage, view, positions.start, memory),
                Direction::Write => independent::write(storage, view, positions.start, memory)
                    .map(|()| memory.len()),
            }
        })
    }

    /// A range lock is held only inside one call. A nonblocking transfer that waited for one could
    /// be granted it while the program computes, and keep the other ranks out for as long.
    fn run_blocking(&self, transfer: Transfer) -> Result<Status> {
        let work = || self.run_independent(&transfer);
        let len = if self.needs_range_locks() && !transfer.positions.is_empty() {
            let range = transfer.view.bounds(&transfer.positions);
            match self.lock_table.get() {
                Some(table) => table.locked(transfer.direction, range, work),
                None => self.coordinator.locked(transfer.direction, range, work),
            }
            .unwrap_or_else(|| Err(self.torn_write()))
        } else {
            work()
        };
        transfer.finish(len?)
    }

    #[cold]
    fn torn_write(&self) -> Error {
        self.team.await_failure();
        error!(ProcFailed, "a rank failed while it was writing some of these bytes in atomic mode")
    }

    /// Completes `request` once the worker has moved the data.
    fn run_in_background(self: &Arc<Self>, transfer: Transfer, request: Request) {
        let (file, process) = (self.clone(), self.team.process().clone());
        let moved =
            self.worker.run(&process.progress, move || (file.run_independent(&transfer), transfer));
        self.background.push(&self.team, async move {
            let (len, transfer) = moved.await;
            // This may call the user's conversion, so it must run on one of the program's threads.
            process.requests.finish(request, len.and_then(|len| transfer.finish(len)));
        });
    }

    /// A nonblocking collective call, once the earlier ones have exchanged their data.
    async fn run_queued_collective(
        self: &Arc<Self>,
        exchange: &Exchange<'_>,
        transfer: Transfer,
        hints: Buffering,
        request: Request,
    ) {
        let len = match Plan::new(self, exchange, &transfer, hints).await {
            Ok(Some(plan)) => plan.run(exchange, &transfer).await,
            Ok(None) if transfer.memory().len() < SMALLEST_IN_BACKGROUND => {
                self.run_independent(&transfer)
            }
            Ok(None) => return self.run_in_background(transfer, request),
            Err(error) => Err(error),
        };
        self.team.process().requests.finish(request, len.and_then(|len| transfer.finish(len)));
    }

    async fn run_collective(&self, exchange: &Exchange<'_>, transfer: Transfer) -> Result<Status> {
        let hints = self.state().buffering;
        // Aggregators would each let a different rank win where writes overlap.
        if !self.needs_range_locks()
            && let Some(plan) = Plan::new(self, exchange, &transfer, hints).await?
        {
            let len = plan.run(exchange, &transfer).await?;
            return transfer.finish(len);
        }
        self.run_blocking(transfer)
    }
}
