//! Messages and collectives among ranks that die. Each must end, and none succeed with wrong data.

use std::task::Waker;

use weft_core::collective::{Backend, Exchange, Placement, Simulated};
use weft_core::datatype::Buffer;
use weft_core::engine::{Context, Envelope, Pattern, Request, SendMode, Status};
use weft_core::process::HostMap;
use weft_core::{Peer, Result};
use weft_pmi::Mapping;

use super::program::{Comm, Rank};
use crate::Dice;
use crate::messages::content;
use crate::scale::{Data, Operation, Workload};
use crate::wire::{EAGER, FRAME};

struct Message {
    from: usize,
    to: usize,
    /// It also picks the content.
    tag: usize,
    len: usize,
}

impl Rank<'_> {
    /// The same at every rank, for the current step.
    fn shared_dice(&self, salt: usize) -> Dice {
        Dice(self.plan.seed << 24 ^ (self.step.get() << 16 | salt) as u64)
    }

    /// This rank's part of the step's messages, in the order of sending.
    fn messages(&self, comm: &Comm, count: usize) -> Vec<Message> {
        let (dice, groups) = (&mut self.shared_dice(0), &comm.groups);
        let all = (0..count * groups.iter().map(Vec::len).sum::<usize>()).map(|serial| {
            let side = dice.roll(groups.len());
            // Half go among a few ranks, which runs them out of credit.
            let few = dice.pick(&[2, usize::MAX]);
            let [from, to] = [side, groups.len() - 1 - side]
                .map(|side| groups[side][dice.roll(groups[side].len().min(few))]);
            let len = dice.pick(&[8, FRAME - 16, EAGER, 5000]) + dice.roll(2);
            Message { from, to, tag: self.step.get() << 16 | serial, len }
        });
        all.filter(|message| [message.from, message.to].contains(&self.rank)).collect()
    }

    pub async fn exchange_messages(&self, comm: &Comm, count: usize) {
        let (context, members) = (comm.context, &comm.members);
        // Receives with any tag show a message that takes the place of a lost one.
        let takes_any_tag = self.shared_dice(1).one_in(2);
        let messages = self.messages(comm, count);
        let mut buffers = Vec::from_iter(messages.iter().map(|it| vec![0; it.len]));
        let mut pending = Vec::new();
        let own_rank = members.local.rank_of(self.peer(self.rank)).expect("it is a member");
        let source =
            |it: &Message| members.targets().rank_of(self.peer(it.from)).map(|it| it as i32);
        let receives_first = self.roll(2) == 0;
        for is_receive in [receives_first, !receives_first] {
            for (index, (message, buffer)) in messages.iter().zip(&mut buffers).enumerate() {
                let &Message { from, to, tag, len } = message;
                if self.rank != if is_receive { to } else { from } {
                    continue;
                }
                let is_wildcard = is_receive && !takes_any_tag && self.roll(3) == 0;
                let request = if is_receive {
                    let source = source(message).filter(|_| !is_wildcard);
                    let pattern =
                        Pattern { context, source, tag: (!takes_any_tag).then_some(tag as i32) };
                    // SAFETY: the buffer stays until the request has ended, or this rank has died.
                    unsafe { self.engine().irecv(Buffer::from_bytes_mut(buffer), pattern) }
                } else {
                    let envelope = Envelope { context, source: own_rank as i32, tag: tag as i32 };
                    let mode = [SendMode::Synchronous, SendMode::Nonblocking][self.roll(4).min(1)];
                    let data = Buffer::from_bytes(content(tag, len));
                    // SAFETY: the content is static.
                    unsafe { self.engine().isend(data, self.peer(to), envelope, mode) }
                };
                pending.push((index, is_receive, is_wildcard, request));
                if self.roll(8) == 0 {
                    self.pause().await;
                }
            }
        }
        for (index, is_receive, is_wildcard, request) in pending {
            let message @ &Message { from, tag, len, .. } = &messages[index];
            let sender = is_wildcard.then(|| self.peer(from));
            match self.finish(comm, request, sender).await {
                Ok(status) if is_receive && !status.cancelled => {
                    let expected = (source(message), tag as i32, len);
                    let is_right = (Some(status.source), status.tag, status.bytes) == expected
                        && buffers[index] == content(tag, len);
                    assert!(is_right, "wrong data: {} gets {status:?} for {expected:?}", self.rank);
                }
                Ok(status) => {
                    let has_cause = sender.is_some_and(|it| self.engine().has_failed(it));
                    assert!(has_cause || !status.cancelled, "errors: {} sees a cancel", self.rank);
                }
                Err(error) => self.note_error(comm, &error),
            }
        }
    }

    /// `sender` is that of a wildcard receive, which outlasts the deaths of all others.
    async fn finish(&self, comm: &Comm, request: Request, sender: Option<Peer>) -> Result<Status> {
        self.until(|engine| {
            if engine.interruption(request).is_some() {
                engine.acknowledge_failed(comm.context, usize::MAX);
            }
            if sender.is_some_and(|it| engine.has_failed(it)) {
                engine.cancel(request);
            }
            engine.test(request)
        })
        .await
    }

    pub async fn collective(&self, comm: &Comm, operation: Operation, bytes: usize) {
        let (group, plan) = (&comm.members.local, self.plan);
        if comm.members.remote.is_some() {
            return;
        }
        let rank = group.rank_of(self.peer(self.rank)).expect("it is a member");
        let layout = (plan.jobs.second == plan.jobs.ranks).then(|| {
            let mapping = format!("(vector,(0,{},{}))", plan.jobs.ranks, plan.ranks_per_host);
            HostMap::new(Mapping::parse(&mapping).expect("a host has a rank"), 1).layout(group)
        });
        let backend = &Lane { rank: self, context: comm.context.lane(Context::COLLECTIVES) };
        let placement = Placement::new(layout, rank, Default::default());
        let member = Simulated { backend, rank, group, placement, arena: None, meter: None };
        let root = self.shared_dice(0).roll(group.size());
        let workload = Workload { operation, bytes, data: Data::Sums, root, calls: 1 };
        if let Err(error) = workload.call(&Exchange::simulated(&member), self.step.get()).await {
            self.note_error(comm, &error);
        }
    }
}

/// Gives a collective's messages the communicator's context, and the step's tags.
struct Lane<'a> {
    rank: &'a Rank<'a>,
    context: Context,
}

// SAFETY: a run has one thread.
unsafe impl Sync for Lane<'_> {}

impl Lane<'_> {
    fn tag(&self, tag: i32) -> i32 {
        tag + 2 * self.rank.step.get() as i32
    }
}

impl Backend for Lane<'_> {
    unsafe fn isend(&self, data: Buffer, to: Peer, envelope: Envelope) -> Request {
        let envelope = Envelope { context: self.context, tag: self.tag(envelope.tag), ..envelope };
        // SAFETY: the trait requires `data` to outlive the request.
        unsafe { self.rank.engine().isend(data, to, envelope, SendMode::Nonblocking) }
    }

    unsafe fn irecv(&self, data: Buffer, pattern: Pattern) -> Request {
        let tag = pattern.tag.map(|tag| self.tag(tag));
        // SAFETY: the trait requires `data` to outlive the request.
        unsafe { self.rank.engine().irecv(data, Pattern { context: self.context, tag, ..pattern }) }
    }

    fn test(&self, request: Request, _: &Waker) -> Option<Result<Status>> {
        self.rank.engine().test(request)
    }
}
