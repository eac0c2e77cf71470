//! Bounds what a receiver holds for messages that it has not asked for.
//!
//! A sender goes through three states, and comes back as receives take its messages.
//!
//! 1. It has credit, and sends eagerly. A message costs its length and [`ENVELOPE_COST`].
//! 2. It sends an RTS, whose data follows once a receive has matched. A blocking send now waits.
//! 3. Too many sends are unanswered. It holds further sends back, in a queue for each [`Flow`],
//!    and tells the receiver which flows those are.
//!
//! A receive or a probe that finds no message demands a batch from each such flow that could
//! have one. So it never waits behind unmatched sends, and only those in front of it pass the limit.
//!
//! In a large job a sender starts with little credit. [Lending](super::lending) and
//! [prefetching](super::prefetch) bring it up to what it would have in a job of two.

use weft_transport::Peer;

use super::credit::{ENVELOPE_COST, envelopes_beside};
use super::held::Flow;
use super::message::Pattern;
use super::request::{Request, Stage};
use super::state::State;
use super::wire::Control;

/// The sender's side.
impl State {
    /// Holds back the oldest send in the queue for `peer`.
    #[cold]
    pub fn hold(&mut self, peer: Peer, send: Request) {
        let flow = Flow::of(&self.sending(send).envelope);
        // A short message of the same flow would overtake it.
        self.channel(peer).short_below = 0;
        let queues = self.queues(peer);
        queues.sends.pop_front();
        let queue = queues.held.flows.entry(flow).or_default();
        if queue.is_empty() {
            queues.controls.push_back(Control::Holding(flow));
        }
        let position = queue.push_back(send);
        self.sending(send).queue_as(Stage::Held, position);
    }

    /// Puts a held send at the front of the queue for `peer`, if one may leave.
    #[cold]
    pub fn release_held(&mut self, peer: Peer) {
        if let Some(front) = self.queues(peer).sends.front()
            && !matches!(self.sending(front).stage, Stage::New | Stage::Pipeline { .. })
        {
            return;
        }
        let limits = self.limits;
        let has_room = self.channel(peer).has_room_for_rts(&limits);
        let held = &mut self.queues(peer).held;
        let Some((flow, ends_batch)) = held.next(has_room) else { return };
        let send = held.flows[&flow].front().expect("no queue is empty");
        if self.take_held(peer, send) && ends_batch {
            self.queues(peer).controls.push_back(Control::Holding(flow));
        }
        let position = self.queues(peer).sends.push_front(send);
        self.sending(send).queue_as(Stage::Released, position);
    }

    /// Takes a send out of its flow's queue, and says whether others are left there.
    pub fn take_held(&mut self, peer: Peer, send: Request) -> bool {
        let sending = self.sending(send);
        let (flow, position) = (Flow::of(&sending.envelope), sending.position);
        let flows = &mut self.queues(peer).held.flows;
        let queue = flows.get_mut(&flow).expect("a held send is in its flow's queue");
        queue.remove(position);
        if !queue.is_empty() {
            return true;
        }
        flows.remove(&flow);
        self.tell(peer, Control::NotHolding(flow));
        false
    }

    pub fn handle_demand(&mut self, from: Peer, flow: Flow) {
        let first = self.limits.first;
        let channel = self.channel(from);
        if channel.held().is_some_and(|held| held.flows.contains_key(&flow)) {
            let batch = envelopes_beside(first.saturating_add(channel.borrowed));
            self.backlogged(from);
            self.queues(from).held.demands.push_back((flow, batch));
        }
    }
}

/// The receiver's side.
impl State {
    pub fn handle_holding(&mut self, from: Peer, flow: Flow) {
        if self.posted.awaits(flow.context, flow.source) {
            self.tell(from, Control::Demand(flow));
        } else {
            self.held_flows.insert((flow, from));
        }
    }

    /// For a receive or a probe that has found no message.
    pub fn demand(&mut self, pattern: &Pattern) {
        while let Some(&(flow, from)) = self.held_flows.range(Flow::matching(pattern)).next() {
            self.held_flows.remove(&(flow, from));
            self.tell(from, Control::Demand(flow));
        }
    }

    /// Accounts for an eager message of `len` bytes that is no longer held here.
    #[inline(always)]
    pub fn repay(&mut self, peer: Peer, len: usize) {
        let channel = self.channel(peer);
        channel.owed += len + ENVELOPE_COST;
        if channel.owed > channel.batch as usize {
            self.return_credit(peer);
        }
    }

    /// Accounts for an RTS that is no longer held here.
    #[inline]
    pub fn repay_rts(&mut self, peer: Peer, is_paid: bool) {
        if is_paid {
            self.repay(peer, 0);
        }
    }

    #[cold]
    pub fn return_credit(&mut self, peer: Peer) {
        if peer == self.me {
            let channel = self.channel(peer);
            channel.credit += std::mem::take(&mut channel.owed);
        } else if !self.channel(peer).has_failed {
            self.send_owed(peer);
            self.review_loan(peer);
        }
    }

    pub fn send_owed(&mut self, peer: Peer) {
        let owed = std::mem::take(&mut self.channel(peer).owed);
        if owed > 0 {
            self.tell(peer, Control::Credit(owed as u64));
        }
    }
}
