//! The verbs of one host on a [`Wire`].

use std::collections::VecDeque;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::event::{EventfdFlags, eventfd};
use weft_verbs::inventory::{
    Adapter, Address, Inventory, LinkLayer, Partition, Port, PortState, Protocol,
};
use weft_verbs::{
    Access, Completion, Device, DeviceLimits, Error, Event, Keys, Operation, PortLimits,
    QueuePairSizes, ReadDepths, Receive, Result, Route, SendRequest, Verbs,
};

use super::wire::{Pair, Profile, Registered, Wire};

#[derive(Clone, Default)]
pub struct Host {
    pub wire: Arc<Mutex<Wire>>,
    pub index: usize,
}

impl Host {
    pub fn wire(&self) -> MutexGuard<'_, Wire> {
        self.wire.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn profile(&self) -> Profile {
        self.wire().profiles[self.index]
    }
}

pub struct Card {
    host: Host,
    profile: Profile,
    never_readable: OwnedFd,
}

/// A registration or a queue pair.
pub struct Handle(Host, u32);

impl Drop for Handle {
    fn drop(&mut self) {
        let mut wire = self.0.wire();
        wire.memory.remove(&self.1);
        wire.pairs.remove(&self.1);
    }
}

fn require(is_met: bool, verb: &'static str, errno: i32) -> Result<()> {
    if is_met { Ok(()) } else { Err(Error { verb, errno }) }
}

impl Verbs for Host {
    type Device = Card;

    fn inventory(&mut self) -> Inventory {
        let protocol = self.profile().protocol;
        let gid = Ipv4Addr::new(10, 0, 0, 1 + self.index as u8).to_ipv6_mapped();
        let port = Port {
            number: 1,
            link: if protocol == Protocol::InfiniBand {
                LinkLayer::InfiniBand
            } else {
                LinkLayer::Ethernet
            },
            state: PortState::Active,
            megabits: 100_000,
            addresses: vec![Address { protocol, gid, prefix_bits: 120, index: 0 }],
            partitions: vec![Partition { key: 0xffff, index: 0 }],
            links: 1,
            obstacle: None,
        };
        Inventory {
            devices: vec![Adapter { name: "card".to_owned(), obstacle: None, ports: vec![port] }],
        }
    }

    fn open(&mut self, _: &str, _: &Address) -> Result<Card> {
        require(self.profile().has_contexts, "ibv_open_device", libc::ENOMEM)?;
        let never_readable = eventfd(0, EventfdFlags::CLOEXEC).unwrap();
        Ok(Card { host: self.clone(), profile: self.profile(), never_readable })
    }

    fn memlock_limit(&mut self) -> Option<u64> {
        self.profile().memlock
    }
}

impl Card {
    fn join(&self, pair: &Handle, peer: Option<u32>, mtu: u32, depths: ReadDepths) {
        let most = self.profile.reads;
        assert!(depths.outgoing <= most.outgoing && depths.incoming <= most.incoming);
        let mut wire = self.host.wire();
        let pair = wire.pair(pair.1);
        (pair.peer, pair.mtu, pair.depths) = (peer, mtu, depths);
    }
}

impl Device for Card {
    type Registration = Handle;
    type CompletionQueue = usize;
    type SharedQueue = usize;
    type QueuePair = Handle;

    /// Like some real devices, it claims shared receive queues whether or not it has them.
    fn limits(&self) -> DeviceLimits {
        let Profile { queue_depth, reads, .. } = self.profile;
        DeviceLimits { queue_depth, completion_entries: 2048, shared_receives: 4096, reads }
    }

    fn port_limits(&self, _: u8) -> Result<PortLimits> {
        let Profile { mtu, message_bytes, .. } = self.profile;
        Ok(PortLimits {
            lid: 1 + self.host.index as u16,
            mtu,
            message_bytes,
            needs_route_header: false,
        })
    }

    unsafe fn register(
        &self,
        start: *mut u8,
        len: usize,
        access: Access,
    ) -> Result<(Handle, Keys)> {
        let (mut wire, host, len) = (self.host.wire(), self.host.index, len as u64);
        let fits = self.profile.memlock.is_none_or(|limit| wire.pinned_bytes(host) + len <= limit);
        require(fits, "ibv_reg_mr", libc::ENOMEM)?;
        let key = wire.next_number();
        wire.memory.insert(key, Registered { host, start: start as u64, len, access });
        Ok((Handle(self.host.clone(), key), Keys { local: key, remote: key }))
    }

    fn create_completion_queue(&self, entries: u32) -> Result<usize> {
        require(entries <= self.limits().completion_entries, "ibv_create_cq", libc::EINVAL)?;
        let mut wire = self.host.wire();
        wire.completions.push((entries, VecDeque::new()));
        Ok(wire.completions.len() - 1)
    }

    fn create_shared_queue(&self, receives: u32) -> Result<usize> {
        require(self.profile.has_shared_queues, "ibv_create_srq", libc::EOPNOTSUPP)?;
        let mut wire = self.host.wire();
        wire.shared.push((receives, VecDeque::new()));
        Ok(wire.shared.len() - 1)
    }

    fn create_queue_pair(
        &self,
        sizes: QueuePairSizes,
        completions: &usize,
        shared: Option<&usize>,
    ) -> Result<(Handle, u32, u32)> {
        let fits = sizes.inline_bytes <= self.profile.inline_bytes.0
            && sizes.sends.max(sizes.receives) <= self.profile.queue_depth;
        require(fits, "ibv_create_qp", libc::EINVAL)?;
        let pair = Pair {
            host: self.host.index,
            sizes,
            completions: *completions,
            shared: shared.copied(),
            peer: None,
            mtu: 0,
            depths: self.profile.reads,
            is_shut: false,
            sends: VecDeque::new(),
            unpolled: VecDeque::new(),
            receives: VecDeque::new(),
        };
        let mut wire = self.host.wire();
        let number = wire.next_number();
        wire.pairs.insert(number, pair);
        Ok((Handle(self.host.clone(), number), number, sizes.inline_bytes))
    }

    fn bind(&self, _: &mut Handle, _: u8, partition_index: Option<u16>) -> Result<()> {
        let has_partitions = self.profile.protocol != Protocol::Iwarp;
        require(partition_index.is_some() == has_partitions, "ibv_modify_qp to INIT", libc::EINVAL)
    }

    fn connect(&self, pair: &mut Handle, route: &Route) -> Result<()> {
        let goes_by_lid =
            self.profile.protocol == Protocol::InfiniBand && !self.profile.needs_route_header;
        let is_valid =
            (goes_by_lid || route.route_header.is_some()) && route.mtu <= self.profile.mtu;
        require(is_valid, "ibv_modify_qp to RTR", libc::EINVAL)?;
        assert_eq!(route.remote_lid, 2 - self.host.index as u16);
        self.join(pair, Some(route.remote_number), route.mtu, route.depths);
        Ok(())
    }

    fn expect_call(
        &self,
        pair: &mut Handle,
        _: IpAddr,
        proof: [u8; 16],
        depths: ReadDepths,
        _: u8,
    ) -> Result<u16> {
        self.join(pair, None, 1500, depths);
        self.host.wire().awaited.insert(proof, pair.1);
        Ok(1)
    }

    fn call(
        &self,
        pair: &mut Handle,
        _: IpAddr,
        _: SocketAddr,
        proof: [u8; 16],
        depths: ReadDepths,
        _: u8,
    ) -> Result<()> {
        let callee = self.host.wire().awaited.remove(&proof).unwrap();
        self.join(pair, Some(callee), 1500, depths);
        let mut wire = self.host.wire();
        wire.pair(callee).peer = Some(pair.1);
        wire.events[self.host.index].push_back(Event::Connected(pair.1));
        wire.events[1 - self.host.index].push_back(Event::Connected(callee));
        Ok(())
    }

    fn shut(&self, pair: &mut Handle) -> Result<()> {
        let mut wire = self.host.wire();
        wire.shut(pair.1);
        if self.profile.protocol == Protocol::Iwarp && wire.widest > 0 {
            let peer = wire.pair(pair.1).peer;
            wire.events[1 - self.host.index].extend(peer.map(Event::Disconnected));
        }
        Ok(())
    }

    unsafe fn post_send(&self, pair: &mut Handle, request: &SendRequest) -> Result<()> {
        let fits = !request.inline || request.buffer.len <= self.profile.inline_bytes.1;
        require(fits, "ibv_post_send", libc::EINVAL)?;
        let mut wire = self.host.wire();
        let pair = wire.pair(pair.1);
        pair.sends.push_back(*request);
        pair.unpolled.push_back(request.id);
        let reads =
            pair.sends.iter().filter(|send| matches!(send.operation, Operation::Read { .. }));
        assert!(reads.count() <= pair.depths.outgoing.into());
        assert!(pair.unpolled.len() <= pair.sizes.sends as usize && !pair.is_shut);
        Ok(())
    }

    unsafe fn post_receives(&self, pair: &mut Handle, receives: &[Receive]) -> Result<()> {
        let mut wire = self.host.wire();
        let pair = wire.pair(pair.1);
        pair.receives.extend(receives);
        assert!(pair.receives.len() <= pair.sizes.receives as usize && pair.shared.is_none());
        Ok(())
    }

    unsafe fn post_shared_receives(&self, queue: &mut usize, receives: &[Receive]) -> Result<()> {
        let (capacity, posted) = &mut self.host.wire().shared[*queue];
        posted.extend(receives);
        assert!(posted.len() <= *capacity as usize);
        Ok(())
    }

    fn poll(&self, queue: &mut usize, into: &mut [Completion]) -> Result<usize> {
        let mut wire = self.host.wire();
        let count = into.len().min(wire.completions[*queue].1.len());
        for completion in &mut into[..count] {
            *completion = wire.completions[*queue].1.pop_front().unwrap();
            let unpolled = &mut wire.pair(completion.queue_pair()).unpolled;
            if let Some(position) = unpolled.iter().position(|&id| id == completion.id()) {
                unpolled.drain(..=position);
            }
        }
        Ok(count)
    }

    fn arm(&self, _: &mut usize) -> Result<()> {
        Ok(())
    }

    fn wakeup_fd(&self) -> BorrowedFd<'_> {
        self.never_readable.as_fd()
    }

    fn clear_wakeups(&self) {}

    fn event_fds(&self) -> Vec<BorrowedFd<'_>> {
        Vec::new()
    }

    fn next_event(&self) -> Option<Event> {
        self.host.wire().events[self.host.index].pop_front()
    }
}
