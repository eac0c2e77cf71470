//! Ends the operations that a death or a revocation has doomed, and refuses new ones.
//!
//! What has matched a living peer runs to its end, since that peer may be reading or writing the
//! buffer. A send that waits for its match is taken back with `Abandon`. Unlike `Cancel`, that drops
//! all the sender's unmatched messages of the lane, so a receiver that has not yet heard the news
//! cannot take a later message for the one that is missing.

use std::sync::Arc;

use foldhash::HashSet;
use weft_transport::{Peer, Transport};

use super::Engine;
use super::channel::Incoming;
use super::credit::{Loan, Prefetch};
use super::message::{Context, Pattern};
use super::payload::Payload;
use super::request::{HookId, Phase, Receiving, Request, Sending, Stage, Work};
use super::state::{Arrival, Body, Deferred, State};
use super::teams::{Health, Members};
use super::wire::Control;
use crate::{Error, error};

impl State {
    /// Frees what an unmatched message holds here. Its sender learns nothing.
    pub fn drop_message(&mut self, arrival: Arrival) {
        match arrival.body {
            Body::Held(_) => {
                self.unexpected_bytes -= arrival.len;
                self.repay(arrival.from, arrival.len);
            }
            Body::Rts(rts) => self.repay_rts(arrival.from, rts.is_paid),
            // Its data may be on the way, so a receive with no room takes it.
            Body::Prefetch(serial) => {
                let pattern = Pattern { context: Context::DISCARDED, source: None, tag: None };
                let work = Receiving { payload: Payload::empty(), pattern, rendezvous: None };
                let receive = self.requests.add(pattern.context, Work::Receive(work));
                self.requests.detach(receive);
                self.deliver_prefetch(receive, serial);
            }
        }
    }

    /// Drops the messages that no receive will take. One whose sender waits stays until that sender
    /// has heard the news too, and abandons it.
    pub fn drop_deserted(&mut self) {
        let teams = &self.teams;
        let deserted = self.unexpected.remove_if(|envelope, arrival| {
            (arrival.send == Request::SENT || teams.has_failed(arrival.from))
                && teams.is_deserted(envelope.context)
        });
        deserted.into_iter().for_each(|arrival| self.drop_message(arrival));
    }

    pub fn handle_abandon(&mut self, from: Peer, context: Context) {
        self.teams.incidents += 1;
        let abandoned = (self.unexpected)
            .remove_if(|envelope, arrival| (arrival.from, envelope.context) == (from, context));
        for arrival in abandoned {
            if arrival.send != Request::SENT {
                self.tell(from, Control::Cancelled(arrival.send));
            }
            self.drop_message(arrival);
        }
        // This frame has overtaken the end of a message.
        if let Some(Incoming::Unmatched { envelope, .. }) = &mut self.queues(from).incoming
            && envelope.context == context
        {
            envelope.context = Context::DISCARDED;
        }
        self.retire_queues(from);
    }

    /// Fails a posted receive that can no longer match. A wildcard of the program's stays posted,
    /// unless a task waits for it: only the program could resume it.
    fn review_posted(&mut self, receive: Request, pattern: &Pattern) {
        let teams = &self.teams;
        let is_awaited = self.requests.is_awaited(receive);
        let source = (teams.failed_source(pattern))
            .or_else(|| teams.unacknowledged_source(pattern).filter(|_| is_awaited));
        let error = (teams.closure(pattern.context))
            .or_else(|| source.map(|peer| teams.failure(pattern.context, peer)));
        if let Some(error) = error
            && self.posted.withdraw(receive.index().into())
        {
            self.fail(receive, error);
        }
    }

    pub fn fail_peers(&mut self, transport: &mut impl Transport, peers: &[Peer]) {
        let peers = self.teams.add_failed(peers);
        if peers.is_empty() {
            return;
        }
        peers.iter().for_each(|&peer| transport.give_up(peer, self));
        self.end_traffic_with(transport, &peers);
        self.end_closed_lanes(transport);
        self.requests.due_hooks.push(HookId::PEERS_FAILED);
        self.recover_from(transport, &peers);
    }

    pub fn close_context(&mut self, transport: &mut impl Transport, context: Context) {
        if self.teams.revoke(context) {
            self.end_closed_lanes(transport);
            self.requests.due_hooks.push(HookId::REVOKED);
        }
    }

    fn end_closed_lanes(&mut self, transport: &mut impl Transport) {
        let (mut told, mut sends) = (HashSet::default(), Vec::new());
        for request in self.requests.all() {
            match self.requests[request].work {
                Work::Receive(Receiving { pattern, .. }) => self.review_posted(request, &pattern),
                Work::Send(Sending { to, envelope, stage, .. })
                    if self.teams.is_closed(envelope.context) =>
                {
                    if matches!(stage, Stage::Waiting)
                        && to != self.me
                        && told.insert((to, envelope.context))
                    {
                        self.tell(to, Control::Abandon(envelope.context));
                    }
                    sends.push(request);
                }
                _ => {}
            }
        }
        for send in sends {
            // Taking one back can make room to fetch, and so complete, another to this process.
            if matches!(self.requests[send].work, Work::Send(_)) {
                self.take_back(transport, send);
            }
        }
        self.drop_deserted();
        self.events += 1;
    }

    /// Fails all that is under way with `peers`, whose transfers have ended.
    fn end_traffic_with(&mut self, transport: &mut impl Transport, peers: &[Peer]) {
        for &peer in peers {
            let channel = self.channel(peer);
            (channel.has_failed, channel.short_below, channel.unanswered) = (true, 0, 0);
            let incoming = channel.queues.take().and_then(|queues| queues.incoming);
            if let Some(Incoming::Matched { receive, .. }) = incoming {
                self.fail_by(receive, peer);
            }
            self.pool.requests.retain(|&other| other != peer);
            self.pool.set_loan(peer, Loan { credit: 0, ..self.pool.loan(peer) });
        }
        self.held_flows.retain(|&(_, peer)| !self.teams.has_failed(peer));
        self.end_prefetches();

        let finishing = HashSet::from_iter(self.deferred.iter().filter_map(|work| match *work {
            Deferred::FinishSend(request) | Deferred::FinishReceive(request) => Some(request),
            _ => None,
        }));
        let mut ended = HashSet::default();
        for request in self.requests.all().filter(|request| !finishing.contains(request)) {
            match self.requests[request].work {
                Work::Send(Sending { to, envelope, .. }) if self.teams.has_failed(to) => {
                    self.note_error(request, self.teams.failure(envelope.context, to));
                    self.finish_send(transport, request);
                }
                Work::Receive(Receiving { rendezvous: Some(it), .. })
                    if self.teams.has_failed(it.from) =>
                {
                    let reads = self.piece_reads.remove(&request).unwrap_or_default();
                    for local in reads.iter().filter_map(|read| read.local.as_ref()) {
                        transport.deregister(it.from, local);
                    }
                    self.receiving(request).rendezvous = None;
                    self.fail_by(request, it.from);
                }
                _ => continue,
            }
            ended.insert(request);
        }
        self.deferred.retain(|work| match work {
            Deferred::Get(request)
            | Deferred::ReadPieces(request)
            | Deferred::RegisterPieces(request) => !ended.contains(request),
            _ => true,
        });
    }

    /// A message that has lost its data keeps its place, and fails the receive that matches it.
    fn end_prefetches(&mut self) {
        let unfinished = self.pool.unfinished.values().copied();
        let is_lost = |serial: &u64| self.teams.has_failed(self.pool.prefetches[serial].from);
        let mut lost = Vec::from_iter(unfinished.filter(is_lost));
        // A seed replays a run of the simulator only if the order is fixed.
        lost.sort_unstable();
        for serial in lost {
            let prefetch = self.remove_prefetch(serial);
            match prefetch.receive {
                Some(receive) => self.fail_by(receive, prefetch.from),
                None => {
                    _ = self.pool.prefetches.insert(serial, Prefetch { bytes: None, ..prefetch })
                }
            }
        }
        self.lend();
    }
}

impl<T: Transport> Engine<T> {
    /// Makes a team known until `health` has been dropped, and its requests have ended. A revocation
    /// of `parent` holds for it too.
    pub fn add_team(
        &mut self,
        context: Context,
        members: Members,
        health: &Arc<Health>,
        parent: Option<Context>,
    ) {
        if self.state.teams.is_sweep_due(self.state.requests.slots().len()) {
            self.sweep_teams();
        }
        let was_revoked = self.is_revoked(context);
        self.state.teams.add(context, members, health, parent);
        // Whoever told this process may have died since, and the others still have to hear.
        if was_revoked {
            self.revoke(context);
        }
    }

    /// Forgets the teams that have been freed.
    pub fn sweep_teams(&mut self) {
        let State { teams, requests, .. } = &mut self.state;
        let pending = |phase| matches!(phase, Phase::Pending | Phase::Detached);
        let busy =
            || requests.slots().filter(|it| pending(it.phase)).map(|it| it.completion.context);
        if teams.sweep(|| busy().collect()) {
            self.state.drop_deserted();
        }
        self.say_farewell();
    }

    pub fn members(&self, context: Context) -> Option<&Members> {
        self.state.teams.members(context)
    }

    /// 0 until a process has failed or a team has been revoked. It changes whenever that fails a request.
    #[inline(always)]
    pub fn incidents(&self) -> u64 {
        self.state.teams.incidents
    }

    /// The processes known to have failed. The list only grows, and at its end.
    pub fn failed(&self) -> &[Peer] {
        &self.state.teams.failed
    }

    pub fn has_failed(&self, peer: Peer) -> bool {
        self.state.teams.has_failed(peer)
    }

    /// Those of [`Self::failed`] that are in either group of a team.
    pub fn failed_members(&self, context: Context) -> &[Peer] {
        self.state.teams.failed_members(context)
    }

    /// Acknowledges the first `count` of them, and says how many are acknowledged.
    pub fn acknowledge_failed(&mut self, context: Context, count: usize) -> usize {
        self.state.teams.acknowledge(context, count)
    }

    pub fn is_revoked(&self, context: Context) -> bool {
        self.state.teams.is_revoked(context)
    }

    /// Why nothing more is sent or received in this lane, if that is so.
    pub fn closure(&self, context: Context) -> Option<Error> {
        (self.incidents() != 0).then(|| self.state.teams.closure(context)).flatten()
    }

    /// The error that a send would get now.
    pub fn send_refusal(&self, to: Peer, context: Context) -> Option<Error> {
        (self.incidents() != 0).then(|| self.state.teams.send_refusal(to, context)).flatten()
    }

    /// Why a probe or a blocking receive that has found no message must not wait for one.
    #[inline]
    pub fn wait_refusal(&self, pattern: &Pattern) -> Option<Error> {
        let teams = (self.incidents() != 0).then_some(&self.state.teams)?;
        let source = teams.failed_source(pattern).or_else(|| teams.unacknowledged_source(pattern));
        let failure = source.map(|peer| teams.failure(pattern.context, peer));
        teams.closure(pattern.context).or(failure)
    }

    /// Takes note that `peers` are dead, and will never run again. What has arrived still counts.
    pub fn fail_peers(&mut self, peers: &[Peer]) {
        self.progress();
        self.state.fail_peers(&mut self.transport, peers);
        self.state.flush(&mut self.transport);
    }

    /// For the end of MPI. Valgrind counts a hash table that outlives the program as possibly lost.
    pub fn forget_teams(&mut self) {
        self.state.teams = Default::default();
    }

    /// The local effect of a revocation.
    pub fn close_context(&mut self, context: Context) {
        self.state.close_context(&mut self.transport, context);
        self.state.flush(&mut self.transport);
    }

    /// For a request that a layer above drives.
    pub(crate) fn note_error(&mut self, request: Request, error: Error) {
        self.state.note_error(request, error);
    }

    /// Ends a receive with `error`, or cancels a send, unless it has matched.
    pub fn interrupt(&mut self, request: Request, error: Error) {
        match self.state.requests[request].work {
            Work::Receive(_) if self.state.posted.withdraw(request.index().into()) => {
                self.state.fail(request, error);
            }
            _ => self.cancel(request),
        }
    }

    /// For a receive whose lane or source may have gone.
    #[inline(never)]
    pub(super) fn post_after_incident(&mut self, receive: Request) {
        let pattern = self.state.receiving(receive).pattern;
        if self.state.teams.is_closed(pattern.context) || !self.match_unexpected(receive) {
            self.state.posted.push(pattern, receive);
            self.state.review_posted(receive, &pattern);
        }
    }

    /// For a wildcard receive that has not matched, and that a failed member could have.
    pub fn interruption(&self, request: Request) -> Option<Error> {
        let (slot, teams) = (&self.state.requests[request], &self.state.teams);
        let Work::Receive(Receiving { pattern, .. }) = &slot.work else { return None };
        let has_matched = slot.completion.status.source >= 0;
        let peer = teams.unacknowledged_source(pattern).filter(|_| !has_matched)?;
        let failure = teams.failure(pattern.context, peer);
        let message = failure.message();
        Some(error!(ProcFailedPending, "{message}, and the receive from any source stays posted"))
    }

    /// Fails such a receive, for a waiter that could not resume it.
    #[inline(always)]
    pub fn fail_if_interrupted(&mut self, request: Request) {
        if self.incidents() != 0 {
            self.fail_interrupted(request);
        }
    }

    #[inline(never)]
    fn fail_interrupted(&mut self, request: Request) {
        if let Work::Receive(Receiving { pattern, .. }) = self.state.requests[request].work
            && self.interruption(request).is_some()
            && let Some(error) = self.wait_refusal(&pattern)
        {
            self.interrupt(request, error);
        }
    }
}
