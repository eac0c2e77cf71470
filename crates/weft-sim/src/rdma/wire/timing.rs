//! When calls return and packets arrive, on adapters that have costs.

use std::time::Duration;

use weft_verbs::{Buffer, Operation, SendRequest};

use super::{Context, Wire};
use crate::rdma::Profile;
use crate::rdma::costs::{Costs, Resource};
use crate::site::Site;

impl Wire {
    /// Keeps a context's rank busy for what a call costs, and says until when.
    pub fn charge(
        &mut self,
        site: &Site,
        context: usize,
        cost: impl FnOnce(&Costs) -> Duration,
    ) -> Duration {
        let Context { host, rank, .. } = self.contexts[context];
        let Some(costs) = self.profiles[host].costs else { return site.now };
        self.clocks.occupy(&[Resource::Core(rank)], site.now, cost(costs))
    }

    /// When a request that leaves at `start` reaches the peer.
    pub(super) fn transmit(
        &mut self,
        number: u32,
        request: &SendRequest,
        start: Duration,
    ) -> Duration {
        let Some(peer) = self.pairs[&number].peer.and_then(|peer| self.pairs.get(&peer)) else {
            return start;
        };
        let (len, key) = match request.operation {
            Operation::Read { .. } => (0, None),
            Operation::Write { key, .. } => (request.buffer.len, Some(key)),
            Operation::Send => {
                let receives = peer.shared.map_or(&peer.receives, |queue| &self.shared[queue].1);
                (request.buffer.len, receives.front().map(|receive| receive.buffer.key))
            }
        };
        self.cross([self.pairs[&number].context, peer.context], len, key, start)
    }

    /// When the answer to a request that has just been carried out gets back.
    pub(super) fn answer(
        &mut self,
        [number, peer]: [u32; 2],
        request: &SendRequest,
        now: Duration,
    ) -> Duration {
        let Buffer { len, key, .. } = request.buffer;
        let len = if matches!(request.operation, Operation::Read { .. }) { len } else { 0 };
        self.cross([peer, number].map(|end| self.pairs[&end].context), len, Some(key), now)
    }

    /// When `len` bytes from one context are in the other's memory under `key`. Packets with no
    /// payload slip in between the others.
    fn cross(&mut self, ends: [usize; 2], len: u32, key: Option<u32>, start: Duration) -> Duration {
        let [from, to] = ends.map(|context| &self.contexts[context]);
        let Profile { costs, mtu, .. } = self.profiles[from.host];
        self.sent[from.host].packets += u64::from(len.div_ceil(mtu).max(1));
        let Some(costs) = costs else { return start };
        if len == 0 {
            return start + costs.latency;
        }
        let memory = key.and_then(|key| self.memory.get(&key));
        let is_relaxed = memory.is_none_or(|memory| memory.access.relaxed_ordering);
        let ports =
            [Resource::Transmitter(from.host, from.rail), Resource::Receiver(to.host, to.rail)];
        self.clocks.occupy(&ports, start, costs.on_wire(len, mtu, is_relaxed)) + costs.latency
    }
}
