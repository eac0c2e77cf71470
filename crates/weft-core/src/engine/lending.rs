//! Lends credit to the senders that need it, and takes it back from those that do not use it.
//!
//! A sender that keeps running out sends `CreditRequest`, and gets `Grant` once the pool has room.
//! When it has none, the receiver sends `Recall` to every borrower, which gives back in `Return` what
//! it has not spent. No message waits for any of this: one that lacks credit goes on as an RTS.

use weft_transport::Peer;

use super::channel::Closing;
use super::credit::{ENVELOPE_COST, Loan};
use super::state::State;
use super::wire::Control;

/// Sends that lack credit before their sender asks. A peer that speaks seldom is served as well by
/// a [prefetch](super::prefetch), and would only take credit from the busy ones.
const STARVED_SENDS: u8 = 4;

/// A grant multiplies a sender's credit by this.
const GROWTH: usize = 4;
/// As parts of a full share: the least that a grant aims for, and the least that is worth sending.
const USUAL_GRANT_PARTS: usize = 32;
const LEAST_GRANT_PARTS: usize = 256;

/// A sender that has no loan gets one unasked after this many `Credit` frames, while half the pool
/// is free. It may never run out, yet cost a frame for each message.
const CREDIT_FRAMES: u8 = 4;

/// The sender's side.
impl State {
    fn may_borrow_from(&mut self, peer: Peer) -> bool {
        self.limits.may_borrow && self.channel(peer).borrowed < self.limits.share
    }

    /// Notes a send that lacks credit. True if that might not be so in a job of two.
    pub fn note_starved(&mut self, peer: Peer) -> bool {
        if !self.may_borrow_from(peer) {
            return false;
        }
        let channel = self.channel(peer);
        channel.starved = channel.starved.saturating_add(1);
        if channel.starved >= STARVED_SENDS {
            self.request_credit(peer);
        }
        true
    }

    fn request_credit(&mut self, peer: Peer) {
        if !std::mem::replace(&mut self.channel(peer).has_requested, true) {
            self.tell(peer, Control::CreditRequest);
        }
    }

    pub fn handle_credit(&mut self, from: Peer, bytes: u64) -> Option<()> {
        let channel = self.channel(from);
        channel.credit = channel.credit.checked_add(usize::try_from(bytes).ok()?)?;
        if channel.has_held() {
            self.backlogged(from);
        }
        Some(())
    }

    pub fn handle_grant(&mut self, from: Peer, bytes: u64) -> Option<()> {
        let channel = self.channel(from);
        channel.borrowed = channel.borrowed.checked_add(usize::try_from(bytes).ok()?)?;
        channel.has_requested = false;
        self.handle_credit(from, bytes)
    }

    pub fn handle_recall(&mut self, from: Peer) {
        if !self.has_sent_close(from) {
            self.backlogged(from).is_recalled = true;
        }
    }

    /// Call it when all sends that can leave have left. If a recall were answered sooner, two senders
    /// could take a grant from each other for ever without using it.
    #[cold]
    pub fn settle_loan(&mut self, peer: Peer) {
        let most_envelopes = self.limits.most_envelopes;
        let channel = self.channel(peer);
        let lacks_credit = channel.has_held() && (channel.unanswered as usize) < most_envelopes;
        let spare = channel.credit.min(channel.borrowed);
        if std::mem::take(&mut channel.is_recalled) && spare > 0 {
            channel.credit -= spare;
            (channel.borrowed, channel.starved) = (channel.borrowed - spare, 0);
            self.tell(peer, Control::Return(spare as u64));
        }
        if lacks_credit && self.may_borrow_from(peer) {
            self.request_credit(peer);
        }
    }

    /// Such a peer, of another job, may forget this process at any time.
    fn has_sent_close(&self, peer: Peer) -> bool {
        let stage = self.foreign.get(&peer).map(|foreign| foreign.stage);
        matches!(stage, Some(Closing::Asked | Closing::Agreed))
    }
}

/// The receiver's side.
impl State {
    pub fn handle_credit_request(&mut self, from: Peer) {
        self.pool.requests.push_back(from);
        self.lend();
    }

    pub fn handle_return(&mut self, from: Peer, bytes: u64) -> Option<()> {
        let loan = self.pool.loan(from);
        let credit = loan.credit.checked_sub(usize::try_from(bytes).ok()?)?;
        self.pool.set_loan(from, Loan { credit, ..loan });
        self.set_batch(from);
        self.lend();
        Some(())
    }

    /// Serves what waits for the pool, oldest first, and recalls credit if that is not enough.
    pub fn lend(&mut self) {
        if self.start_prefetches() && self.serve_requests() {
            return;
        }
        for peer in std::mem::take(&mut self.pool.recallable) {
            if !self.has_sent_close(peer) {
                self.send_owed(peer);
                self.tell(peer, Control::Recall);
            }
            self.set_batch(peer);
        }
    }

    /// False if some are left.
    fn serve_requests(&mut self) -> bool {
        let least = (self.limits.share / LEAST_GRANT_PARTS).max(ENVELOPE_COST);
        while let Some(&peer) = self.pool.requests.front() {
            if self.pool.free < self.next_grant(peer).min(least) {
                return false;
            }
            self.pool.requests.pop_front();
            self.grant(peer);
        }
        true
    }

    fn next_grant(&self, peer: Peer) -> usize {
        let (lent, share) = (self.pool.loan(peer).credit, self.limits.share);
        let growth = (self.limits.first + lent).saturating_mul(GROWTH - 1);
        growth.max(share / USUAL_GRANT_PARTS).min(share - lent)
    }

    fn grant(&mut self, peer: Peer) {
        let (loan, bytes) = (self.pool.loan(peer), self.next_grant(peer).min(self.pool.free));
        if bytes > 0 {
            self.pool.set_loan(peer, Loan { credit: loan.credit + bytes, ..loan });
            self.pool.recallable.insert(peer);
            self.set_batch(peer);
            self.tell(peer, Control::Grant(bytes as u64));
        }
    }

    /// Follows a `Credit` frame to `peer`.
    pub fn review_loan(&mut self, peer: Peer) {
        if self.pool.loan(peer).credit > 0 {
            if self.pool.recallable.insert(peer) {
                self.set_batch(peer);
                self.lend();
            }
        } else if self.limits.may_borrow && self.pool.free > self.limits.pool / 2 {
            let channel = self.channel(peer);
            channel.credit_frames = (channel.credit_frames + 1) % CREDIT_FRAMES;
            if channel.credit_frames == 0 {
                self.grant(peer);
            }
        }
    }

    /// A borrower that has been recalled has spent the rest of its loan. The first message of its
    /// that is received makes it worth asking again.
    fn set_batch(&mut self, peer: Peer) {
        let lent = self.pool.loan(peer).credit;
        let is_spent = lent > 0 && !self.pool.recallable.contains(&peer);
        let credit = if is_spent { 0 } else { self.limits.first + lent };
        self.channel(peer).set_batch(credit);
    }

    /// For a process of another job, once its messages have been dropped.
    pub fn forget_loan(&mut self, peer: Peer) {
        self.pool.requests.retain(|&other| other != peer);
        self.pool.set_loan(peer, Loan::default());
    }
}
