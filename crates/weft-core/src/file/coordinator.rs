//! Rank 0's server for a file whose ranks are on several hosts: it advances the shared pointer, and
//! grants the range locks of atomic mode. As a [`ProgressHook`], it answers while rank 0 computes.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::mode::Direction;
use super::pointer::fetch_add;
use crate::Result;
use crate::collective::Team;
use crate::datatype::Buffer;
use crate::mutex::lock;
use crate::process::{Engine, Envelope, HookId, Pattern, ProgressHook, Request, SendMode};

/// Windows' lanes, which are unused in a file's own context.
const COMMAND_LANE: u64 = 3;
const REPLY_LANE: u64 = 4;

const ADD: u64 = 0;
const LOCK_SHARED: u64 = 1;
const LOCK_EXCLUSIVE: u64 = 2;
/// Has the tag of its lock, and gets no reply.
const UNLOCK: u64 = 3;

/// The replies to a request for a lock.
const GRANTED: u64 = 0;
const TORN: u64 = 1;

/// Its tag distinguishes it from those of the rank's other threads, and the reply has the same.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Command {
    kind: u64,
    /// What to add, or the start and the end of a range.
    operands: [u64; 2],
}

/// A rank and a tag.
type Client = (i32, i32);

/// Each rank's client of the server.
pub(super) struct Coordinator {
    team: Arc<Team>,
    commands_sent: AtomicU32,
    /// On rank 0.
    server: Mutex<Option<HookId>>,
}

impl Coordinator {
    pub fn new(team: Arc<Team>) -> Self {
        Self { team, commands_sent: AtomicU32::new(0), server: Mutex::new(None) }
    }

    /// Starts the server, on rank 0. Commands may come earlier.
    pub fn start(&self, pointer: Arc<AtomicU64>) {
        *lock(&self.server) = Some(self.team.process().hooks.add(Box::new(Server {
            team: self.team.clone(),
            pointer,
            locks: RangeLocks::default(),
            inbox: Box::new(Command::new_zeroed()),
            receive: None,
            is_closed: false,
            replies: VecDeque::new(),
        })));
    }

    /// Lets the server answer now, for a rank 0 that would otherwise make no progress.
    pub fn serve(&self) {
        if self.team.rank() == 0 && lock(&self.server).is_some() {
            self.team.process().progress.poll();
        }
    }

    /// Ends the server, once every rank has had its last reply. After a death that is never known,
    /// so it stays.
    pub fn close(&self) {
        let Some(server) = lock(&self.server).take() else { return };
        let process = self.team.process();
        if self.team.health().is_broken() {
            return process.hooks.make_dormant(server);
        }
        process.progress.wait_until(|| process.hooks.with(server, Server::close).then_some(()));
        process.hooks.remove(server);
    }

    pub fn fetch_add(&self, etypes: u64) -> Result<u64> {
        self.request(self.next_tag(), Command { kind: ADD, operands: [etypes, 0] })
    }

    /// Runs `work` while no other rank or thread has a conflicting access to `range`. `None` for a
    /// read of bytes that a dead rank was writing.
    pub fn locked<T>(
        &self,
        direction: Direction,
        range: Range<u64>,
        work: impl FnOnce() -> Result<T>,
    ) -> Option<Result<T>> {
        let kind = if direction == Direction::Read { LOCK_SHARED } else { LOCK_EXCLUSIVE };
        let (tag, operands) = (self.next_tag(), [range.start, range.end]);
        match self.request(tag, Command { kind, operands }) {
            Ok(reply) => (reply == GRANTED).then_some(())?,
            Err(error) => return Some(Err(error)),
        }
        let result = work();
        let unlocked = self.send(tag, Command { kind: UNLOCK, operands });
        self.serve();
        Some(result.and_then(|value| unlocked.map(|()| value)))
    }

    fn next_tag(&self) -> i32 {
        (self.commands_sent.fetch_add(1, Relaxed) & i32::MAX as u32) as i32
    }

    fn send(&self, tag: i32, command: Command) -> Result<()> {
        let (team, process) = (&self.team, self.team.process());
        let context = team.context().lane(COMMAND_LANE);
        let envelope = Envelope { context, source: team.rank() as i32, tag };
        let (bytes, server) = (Buffer::from_bytes(command.as_bytes()), team.local().peer(0));
        // SAFETY: the send ends before `command` does.
        let send =
            unsafe { process.messages.isend(bytes, server, envelope, SendMode::Nonblocking) };
        process.progress.block_on(process.requests.completion(send)).map(drop)
    }

    fn request(&self, tag: i32, command: Command) -> Result<u64> {
        self.send(tag, command)?;
        let (context, mut reply) = (self.team.context().lane(REPLY_LANE), 0u64);
        let pattern = Pattern { context, source: Some(0), tag: Some(tag) };
        // SAFETY: the receive ends before `reply` is read.
        unsafe {
            self.team
                .process()
                .messages
                .recv(Buffer::from_bytes_mut(reply.as_mut_bytes()), &pattern)
        }
        .into_result()?;
        Ok(reply)
    }
}

/// For a file that failed to open, or that the Rust API drops without closing it.
impl Drop for Coordinator {
    fn drop(&mut self) {
        self.close();
    }
}

struct Server {
    team: Arc<Team>,
    pointer: Arc<AtomicU64>,
    locks: RangeLocks,
    inbox: Box<Command>,
    receive: Option<Request>,
    is_closed: bool,
    replies: VecDeque<(Request, Box<u64>)>,
}

impl ProgressHook for Server {
    fn poll(&mut self, engine: &mut Engine, id: HookId) {
        while !self.is_closed {
            let receive = *self.receive.get_or_insert_with(|| {
                let context = self.team.context().lane(COMMAND_LANE);
                let inbox = Buffer::from_bytes_mut(self.inbox.as_mut_bytes());
                // SAFETY: the inbox is left alone until the receive completes or `close` ends it.
                unsafe { engine.irecv(inbox, Pattern { context, source: None, tag: None }) }
            });
            let Some(received) = engine.test_or_poll(receive, id) else { break };
            self.receive = None;
            if let Ok(status) = received
                && !self.has_failed(engine, status.source)
            {
                self.handle(engine, (status.source, status.tag), *self.inbox);
            }
        }
        while self.replies.front().is_some_and(|&(send, _)| engine.test_or_poll(send, id).is_some())
        {
            self.replies.pop_front();
        }
    }

    fn peers_failed(&mut self, engine: &mut Engine, id: HookId) {
        let mut locks = std::mem::take(&mut self.locks);
        locks.remove_dead(|rank| self.has_failed(engine, rank));
        self.locks = locks;
        self.grant(engine);
        self.poll(engine, id);
    }
}

impl Server {
    fn has_failed(&self, engine: &Engine, rank: i32) -> bool {
        engine.has_failed(self.team.local().peer(rank as usize))
    }

    fn handle(&mut self, engine: &mut Engine, client: Client, command: Command) {
        let [start, end] = command.operands;
        match command.kind {
            ADD => self.reply(engine, client, fetch_add(&self.pointer, start)),
            UNLOCK => self.locks.held.retain(|lock| lock.client != client),
            kind => {
                let is_exclusive = kind == LOCK_EXCLUSIVE;
                self.locks.waiting.push_back(RangeLock { client, range: start..end, is_exclusive });
            }
        }
        self.grant(engine);
    }

    fn grant(&mut self, engine: &mut Engine) {
        while let Some((client, reply)) = self.locks.grant() {
            self.reply(engine, client, reply);
        }
    }

    fn reply(&mut self, engine: &mut Engine, (rank, tag): Client, value: u64) {
        let envelope = Envelope { context: self.team.context().lane(REPLY_LANE), source: 0, tag };
        let (value, peer) = (Box::new(value), self.team.local().peer(rank as usize));
        let bytes = Buffer::from_bytes(value.as_bytes());
        // SAFETY: the value is kept in `replies` until the send has completed.
        let send = unsafe { engine.isend(bytes, peer, envelope, SendMode::Nonblocking) };
        if engine.test(send).is_none() {
            self.replies.push_back((send, value));
        }
    }

    /// Stops listening. False if an unlock is still on its way here, or a reply on its way out.
    fn close(&mut self, engine: &mut Engine) -> bool {
        self.is_closed = self.locks.held.is_empty() && self.replies.is_empty();
        if let Some(receive) = self.receive.take_if(|_| self.is_closed) {
            engine.cancel(receive);
            engine.detach(receive);
        }
        self.is_closed
    }
}

struct RangeLock {
    client: Client,
    range: Range<u64>,
    is_exclusive: bool,
}

/// Locks are granted in the order of their requests, so readers cannot starve a writer.
#[derive(Default)]
struct RangeLocks {
    held: Vec<RangeLock>,
    waiting: VecDeque<RangeLock>,
    /// The writes of ranks that died with their locks.
    torn: Vec<RangeLock>,
}

impl RangeLocks {
    fn remove_dead(&mut self, has_failed: impl Fn(i32) -> bool) {
        self.waiting.retain(|lock| !has_failed(lock.client.0));
        let held = self.held.extract_if(.., |lock| has_failed(lock.client.0));
        self.torn.extend(held.filter(|lock| lock.is_exclusive));
    }

    /// Answers the oldest request, if nothing that is held conflicts with it.
    fn grant(&mut self) -> Option<(Client, u64)> {
        let conflict = |a: &RangeLock, b: &RangeLock| {
            (a.is_exclusive || b.is_exclusive)
                && a.range.start < b.range.end
                && b.range.start < a.range.end
        };
        let next =
            self.waiting.pop_front_if(|next| !self.held.iter().any(|held| conflict(held, next)))?;
        let client = next.client;
        if !next.is_exclusive && self.torn.iter().any(|torn| conflict(torn, &next)) {
            return Some((client, TORN));
        }
        self.held.push(next);
        Some((client, GRANTED))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn readers_and_disjoint_writers_go_together_and_nobody_overtakes() {
        let requests =
            [(0..10, false), (5..15, false), (15..20, true), (9..11, true), (0..1, false)];
        let request =
            |((range, is_exclusive), rank)| RangeLock { client: (rank, 0), range, is_exclusive };
        let waiting = requests.into_iter().zip(0..).map(request).collect();
        let mut locks = RangeLocks { waiting, ..RangeLocks::default() };
        let mut granted_after = |released: i32| {
            locks.held.retain(|lock| lock.client.0 != released);
            Vec::from_iter(std::iter::from_fn(|| locks.grant()).map(|(client, _)| client.0))
        };
        assert_eq!(granted_after(-1), [0, 1, 2]);
        assert_eq!(granted_after(0), [0; 0]);
        assert_eq!(granted_after(1), [3, 4]);
    }

    #[test]
    fn the_dead_lose_their_locks_and_what_one_was_writing_is_not_read() {
        let requests = [
            (0..10, true),
            (20..30, false),
            (0..40, true),
            (9..11, false),
            (0..30, true),
            (10..40, false),
        ];
        let request =
            |((range, is_exclusive), rank)| RangeLock { client: (rank, 0), range, is_exclusive };
        let waiting = requests.into_iter().zip(0..).map(request).collect();
        let mut locks = RangeLocks { waiting, ..RangeLocks::default() };
        while locks.grant().is_some() {}
        locks.remove_dead(|rank| rank < 3);
        assert_eq!(
            [(); 3].map(|()| locks.grant()),
            [Some(((3, 0), TORN)), Some(((4, 0), GRANTED)), None]
        );
        locks.held.clear();
        assert_eq!(locks.grant(), Some(((5, 0), GRANTED)));
    }
}
