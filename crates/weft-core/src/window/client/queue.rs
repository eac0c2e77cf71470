//! The jobs for one target: turns them into commands and transfers, and sees those to their end.

use std::collections::VecDeque;

use weft_transport::RemoteKey;
use zerocopy::{FromBytes, IntoBytes};

use super::job::{Job, Operation};
use crate::collective::Team;
use crate::datatype::{Buffer, Datatype, KeptBuffer};
use crate::process::{AgentId, Engine, Request};
use crate::window::action::PIECE_BYTES;
use crate::window::wire::{Command, DONE, Lane, Order};

/// Bounds the memory that the pieces of large operations take.
const MAX_FLIGHTS: usize = 256;

/// Bounds the memory that waiting jobs take.
const MAX_JOBS: usize = 256;

/// Large operations that go as commands after the direct way has failed, before it is tried again.
const RETRY_AFTER: u32 = 16;

struct Flight {
    ticket: u64,
    request: Request,
    /// The memory that the request uses, unless that is the program's.
    bytes: Vec<u8>,
    purpose: Purpose,
}

enum Purpose {
    Command,
    /// A reply that needs nothing done.
    Reply,
    /// A reply to unpack at this offset.
    Scattered(KeptBuffer, usize),
    Grant,
    RemoteKey,
    Transfer(Box<Operation>),
}

enum Exposure {
    Known(RemoteKey),
    /// Ask after this many more chances to.
    Unknown(u32),
}

pub struct Queue {
    rank: usize,
    jobs: VecDeque<(u64, Job)>,
    flights: VecDeque<Flight>,
    /// No job may start until a reply has come.
    is_stalled: bool,
    transfers: usize,
    /// Commands have gone since the last that is answered.
    is_unconfirmed: bool,
    /// The datatype that the target holds for us.
    described: Option<Datatype>,
    exposure: Exposure,
    /// Most commands leave at once, and the next is written in the same memory.
    outbox: Vec<u8>,
    pub was_refused: bool,
}

/// What every step of a queue needs.
struct Way<'a> {
    engine: &'a mut Engine,
    team: &'a Team,
    ticket: u64,
}

impl Queue {
    pub fn new(rank: usize) -> Self {
        Self {
            rank,
            jobs: VecDeque::new(),
            flights: VecDeque::new(),
            is_stalled: false,
            transfers: 0,
            is_unconfirmed: false,
            described: None,
            exposure: Exposure::Unknown(0),
            outbox: Vec::new(),
            was_refused: false,
        }
    }

    pub fn push(&mut self, ticket: u64, job: Job) {
        self.jobs.push_back((ticket, job));
    }

    pub fn is_congested(&self) -> bool {
        self.jobs.len() > MAX_JOBS
    }

    pub fn is_done(&self, ticket: u64) -> bool {
        self.jobs.front().is_none_or(|&(first, _)| first > ticket)
            && self.flights.iter().all(|flight| flight.ticket > ticket)
    }

    /// Whether a flush would have nothing to do or to report.
    pub fn is_settled(&self) -> bool {
        self.jobs.is_empty() && self.flights.is_empty() && !self.is_unconfirmed && !self.was_refused
    }

    /// Does all that can be done without waiting, and has `agent` polled once there is more.
    pub fn advance(&mut self, engine: &mut Engine, team: &Team, agent: AgentId) {
        loop {
            self.reap(engine, agent);
            if self.is_stalled || self.flights.len() >= MAX_FLIGHTS {
                return;
            }
            let Some((ticket, job)) = self.jobs.pop_front() else { return };
            // The transport does not order commands after its writes.
            if self.transfers > 0 && matches!(job, Job::Unlock(_) | Job::Flush) {
                return self.jobs.push_front((ticket, job));
            }
            if let Some(rest) = self.start(&mut Way { engine, team, ticket }, job) {
                self.jobs.push_front((ticket, Job::Access(rest)));
            }
        }
    }

    /// Returns what is left of the job.
    fn start(&mut self, way: &mut Way, job: Job) -> Option<Operation> {
        match job {
            Job::Access(operation) if operation.may_go_direct => {
                return self.go_direct(way, operation);
            }
            Job::Access(operation) => return self.send_piece(way, operation),
            Job::Lock(kind) => {
                self.ask(way, Order::Lock(kind), DONE.len(), Purpose::Grant);
                self.is_stalled = true;
            }
            Job::Unlock(kind) => self.ask(way, Order::Unlock(kind), DONE.len(), Purpose::Reply),
            Job::Retry => self.send(way, Command::new(Order::Retry), |_| ()),
            Job::Flush if self.is_unconfirmed => {
                self.ask(way, Order::Flush, DONE.len(), Purpose::Reply)
            }
            Job::Flush => {}
        }
        None
    }

    fn go_direct(&mut self, way: &mut Way, mut operation: Operation) -> Option<Operation> {
        match &mut self.exposure {
            Exposure::Unknown(0) => {
                self.ask(way, Order::Expose, size_of::<RemoteKey>(), Purpose::RemoteKey);
                self.is_stalled = true;
                return Some(operation);
            }
            Exposure::Unknown(chances) => *chances -= 1,
            Exposure::Known(rkey) => {
                let (peer, (local, offset)) = (way.team.local().peer(self.rank), operation.ends());
                // SAFETY: the local memory is lent until the job is done.
                let started = unsafe {
                    if operation.action.fetches() {
                        way.engine.read(peer, rkey, offset, local, operation.len)
                    } else {
                        way.engine.write(peer, rkey, offset, local, operation.len)
                    }
                };
                if let Some(request) = started {
                    let purpose = Purpose::Transfer(Box::new(operation));
                    self.flights.push_back(Flight {
                        ticket: way.ticket,
                        request,
                        bytes: vec![],
                        purpose,
                    });
                    self.transfers += 1;
                    return None;
                }
                self.exposure = Exposure::Unknown(RETRY_AFTER);
            }
        }
        operation.may_go_direct = false;
        Some(operation)
    }

    fn send_piece(&mut self, way: &mut Way, mut operation: Operation) -> Option<Operation> {
        let command = operation.command();
        if command.datatype == Command::DESCRIBED {
            self.describe(way, operation.target.get().datatype());
        }
        let len = command.len as usize;
        self.send(way, command, |message| operation.append_data(len, message));
        if operation.action.fetches() {
            match operation.result.get().contiguous() {
                Some(start) => {
                    // SAFETY: the result has room for the whole operation, and is lent to it.
                    let place =
                        unsafe { std::slice::from_raw_parts_mut(start.add(operation.sent), len) };
                    self.expect(way, Some(place), vec![], Purpose::Reply);
                }
                None => {
                    let purpose = Purpose::Scattered(operation.result.clone(), operation.sent);
                    self.expect(way, None, vec![0; len], purpose);
                }
            }
        }
        operation.sent += len;
        (operation.sent < operation.len).then_some(operation)
    }

    fn describe(&mut self, way: &mut Way, datatype: &Datatype) {
        if self.described.as_ref().is_some_and(|held| held.is(datatype)) {
            return;
        }
        self.described = Some(datatype.clone());
        let mut description = Vec::new();
        datatype.serialize(&mut description);
        let mut command = Command::new(Order::Describe);
        for piece in description.chunks(PIECE_BYTES) {
            self.send(way, command, |message| message.extend_from_slice(piece));
            command.offset += piece.len() as u64;
        }
    }

    fn ask(&mut self, way: &mut Way, order: Order, reply_len: usize, purpose: Purpose) {
        self.send(way, Command::new(order), |_| ());
        self.expect(way, None, vec![0; reply_len], purpose);
    }

    fn send(&mut self, way: &mut Way, command: Command, append_data: impl FnOnce(&mut Vec<u8>)) {
        self.outbox.clear();
        self.outbox.extend_from_slice(command.as_bytes());
        append_data(&mut self.outbox);
        // SAFETY: the bytes are kept in a flight unless the send has completed.
        let request = unsafe { Lane::Command.send(way.engine, way.team, self.rank, &self.outbox) };
        if way.engine.test(request).is_none() {
            let bytes = std::mem::take(&mut self.outbox);
            self.flights.push_back(Flight {
                ticket: way.ticket,
                request,
                bytes,
                purpose: Purpose::Command,
            });
        }
        self.is_unconfirmed = true;
    }

    /// Receives the reply to the last command, in the program's `place` or else in `bytes`.
    fn expect(
        &mut self,
        way: &mut Way,
        place: Option<&mut [u8]>,
        mut bytes: Vec<u8>,
        purpose: Purpose,
    ) {
        let into = Buffer::from_bytes_mut(place.unwrap_or(&mut bytes));
        // SAFETY: the flight keeps `bytes`, and `place` is lent until the flight has landed.
        let request = unsafe { Lane::Reply.receive(way.engine, way.team, Some(self.rank), into) };
        self.flights.push_back(Flight { ticket: way.ticket, request, bytes, purpose });
        self.is_unconfirmed = false;
    }

    fn reap(&mut self, engine: &mut Engine, agent: AgentId) {
        while let Some(ended) =
            self.flights.front().and_then(|flight| engine.test_or_poll(flight.request, agent))
        {
            let Flight { ticket, bytes, purpose, .. } = self.flights.pop_front().expect("it ended");
            match purpose {
                Purpose::Command => {}
                Purpose::Transfer(operation) => {
                    self.transfers -= 1;
                    if ended.is_err() {
                        self.send_instead(ticket, *operation);
                    }
                }
                purpose => {
                    self.handle_reply(purpose, &bytes, ended.map_or(0, |status| status.bytes))
                }
            }
        }
    }

    fn handle_reply(&mut self, purpose: Purpose, bytes: &[u8], len: usize) {
        self.was_refused |= len == 0;
        match purpose {
            // SAFETY: the result is lent until the job is done, and has room for the piece.
            Purpose::Scattered(result, offset) => unsafe {
                result.get().unpack(offset, &bytes[..len])
            },
            Purpose::Grant => self.is_stalled = false,
            Purpose::RemoteKey => {
                let rkey = RemoteKey::read_from_bytes(&bytes[..len]);
                self.exposure = rkey.map_or(Exposure::Unknown(RETRY_AFTER), Exposure::Known);
                self.is_stalled = false;
            }
            Purpose::Reply | Purpose::Command | Purpose::Transfer(_) => {}
        }
    }

    /// Puts a failed transfer back in its place in the queue, to go as commands.
    fn send_instead(&mut self, ticket: u64, mut operation: Operation) {
        operation.may_go_direct = false;
        self.exposure = Exposure::Unknown(RETRY_AFTER);
        let place = self.jobs.partition_point(|&(other, _)| other < ticket);
        self.jobs.insert(place, (ticket, Job::Access(operation)));
    }
}

impl Drop for Queue {
    /// If the window was never freed, the engine may still be using the flights' memory.
    fn drop(&mut self) {
        self.flights.drain(..).for_each(std::mem::forget);
    }
}
