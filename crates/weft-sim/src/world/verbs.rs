//! The verbs of one process, behind the seam of `weft-verbs`.

use std::collections::VecDeque;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::BorrowedFd;
use std::sync::{Arc, MutexGuard, OnceLock};

use weft_verbs::inventory::{
    Adapter, Address, Inventory, LinkLayer, Partition, Port, PortState, Protocol,
};
use weft_verbs::{
    AddressAttributes, Completion, DatagramBinding, Device, DeviceLimits, Domain, Error, Event,
    Job, Operation, PathAttributes, PendingHandle, PortLimits, QueuePairSizes, ReadDepths, Receive,
    RemoteQueuePair, Result, Runtime, SendRequest, Service, Status, Verbs,
};

use super::runtime::new_domain;
use super::{Seat, World, never_readable};
use crate::rdma::costs::{COPY, Resource};
use crate::rdma::{AddressHandle, CompletionQueue, Context, DatagramPair, Pair, Profile};
use crate::site::{address_of, owner_of};

#[derive(Clone)]
pub struct SimDevice {
    seat: Seat,
    context: usize,
    rail: usize,
    profile: Profile,
    domain: Arc<dyn Domain>,
}

pub struct QueuePair(Seat, u32);

impl Drop for QueuePair {
    fn drop(&mut self) {
        self.0.note_slow_call();
        let world = &mut *self.0.world();
        let context = world.rdma.datagram_pairs.remove(&self.1).map(|pair| pair.context);
        let context = context.unwrap_or_else(|| {
            disconnect(world, self.1);
            world.rdma.active.remove(&self.1);
            world.rdma.pairs.remove(&self.1).unwrap().context
        });
        let wire = &mut world.rdma;
        let rail = wire.contexts[context].rail;
        *wire.pair_counts.entry((self.0.host, rail)).or_default() -= 1;
    }
}

/// On iWARP the other end hears of it.
fn disconnect(World { site, rdma, .. }: &mut World, number: u32) {
    let pair = &rdma.pairs[&number];
    let is_iwarp = rdma.profiles[rdma.contexts[pair.context].host].protocol == Protocol::Iwarp;
    if let Some(peer) = pair.peer.filter(|&peer| is_iwarp && rdma.joins(site, [number, peer])) {
        rdma.report(rdma.pairs[&peer].context, Event::Disconnected(peer));
    }
}

fn require(is_met: bool, verb: &'static str, errno: i32) -> Result<()> {
    if is_met { Ok(()) } else { Err(Error { verb, errno }) }
}

impl Verbs for Seat {
    type Device = SimDevice;

    fn inventory(&mut self) -> Inventory {
        let mut world = self.world();
        world.rdma.inventories += 1;
        let keys = world.rdma.partition_keys.get(&self.host).map_or(&[0xffff][..], |keys| keys);
        let Profile { protocol, links, costs, .. } = world.rdma.profiles[self.host];
        let is_infiniband = protocol == Protocol::InfiniBand;
        let adapter = |rail| {
            let gid = address_of(self.host, rail).to_ipv6_mapped();
            let is_up = world.site.is_port_up(self.host, rail);
            let port = Port {
                number: 1,
                link: if is_infiniband { LinkLayer::InfiniBand } else { LinkLayer::Ethernet },
                state: if is_up { PortState::Active } else { PortState::Down },
                megabits: costs.map_or(100, |costs| costs.gigabits) * 1000,
                links,
                addresses: vec![Address { protocol, gid, prefix_bits: 112, index: 0 }],
                partitions: (0..).zip(keys).map(|(index, &key)| Partition { key, index }).collect(),
                obstacle: None,
            };
            Adapter { name: format!("card{rail}"), obstacle: None, ports: vec![port] }
        };
        Inventory { devices: (0..world.site.rails).map(adapter).collect() }
    }

    fn brief_inventory(&mut self) -> Inventory {
        let mut inventory = self.inventory();
        let ports = inventory.devices.iter_mut().flat_map(|device| &mut device.ports);
        ports
            .filter(|port| port.starts_with_default_partition())
            .for_each(|port| port.partitions.truncate(1));
        inventory
    }

    fn distance(&mut self, name: &str) -> u32 {
        self.world()
            .rdma
            .nearest_rails
            .get(&self.rank)
            .map_or(0, |rail| u32::from(name != format!("card{rail}")))
    }

    fn open(&mut self, name: &str, _: &Address) -> Result<SimDevice> {
        let World { site, rdma: wire, .. } = &mut *self.world();
        let (profile, rail) = (wire.profiles[self.host], name["card".len()..].parse().unwrap());
        require(profile.has_contexts, "ibv_open_device", libc::ENOMEM)?;
        let (host, rank) = (self.host, self.rank);
        let is_reset = wire.resets.get(&(host, rail)).is_none_or(|&end| site.now >= end);
        require(is_reset, "ibv_open_device", libc::EIO)?;
        wire.contexts.push(Context { host, rank, rail, events: VecDeque::new(), is_dead: false });
        let context = wire.contexts.len() - 1;
        Ok(SimDevice {
            seat: self.clone(),
            context,
            rail,
            profile,
            domain: new_domain(self, context),
        })
    }

    fn memlock_limit(&mut self) -> Option<u64> {
        self.world().rdma.profiles[self.host].memlock
    }

    fn runtime(&self) -> Arc<dyn Runtime> {
        Arc::new(self.clone())
    }
}

impl SimDevice {
    fn accepts(&self, address: &AddressAttributes) -> bool {
        address.grh.is_some()
            || self.profile.protocol == Protocol::InfiniBand && !self.profile.needs_grh
    }

    /// Locks the world for a post, unless that is refused.
    fn posting(&self, request: &SendRequest) -> Result<MutexGuard<'_, World>> {
        let fits = !request.inline || request.buffer.len <= self.profile.inline_bytes.1;
        require(fits, "ibv_post_send", libc::EINVAL)?;
        let mut world = self.seat.world();
        let Some(left) = world.rdma.refusals.checked_sub(1) else { return Ok(world) };
        world.rdma.refusals = left;
        Err(Error { verb: "ibv_post_send", errno: libc::ENOMEM })
    }

    fn join(&self, pair: &QueuePair, peer: Option<u32>, mtu: u32, depths: ReadDepths) {
        let most = self.profile.reads;
        assert!(depths.outgoing <= most.outgoing && depths.incoming <= most.incoming);
        let mut world = self.seat.world();
        let pair = world.rdma.pair(pair.1);
        (pair.peer, pair.mtu, pair.depths) = (peer, mtu, depths);
    }
}

impl Device for SimDevice {
    type CompletionQueue = usize;
    type SharedQueue = usize;
    type QueuePair = QueuePair;
    type AddressHandle = Arc<AddressHandle>;

    /// Like some real devices, it claims shared receive queues whether or not it has them.
    fn limits(&self) -> DeviceLimits {
        let Profile { queue_depth, completion_entries, reads, .. } = self.profile;
        DeviceLimits { queue_depth, completion_entries, shared_receives: 4096, reads }
    }

    fn most_queue_pairs(&self) -> Option<u32> {
        Some(self.profile.queue_pairs as u32)
    }

    fn port_limits(&self, _: u8) -> Result<PortLimits> {
        self.seat.world().rdma.port_queries += 1;
        let is_up = self.seat.world().site.is_port_up(self.seat.host, self.rail);
        require(is_up, "ibv_query_port", libc::ENETDOWN)?;
        let Profile { mtu, message_bytes, .. } = self.profile;
        let lid = 1 + self.seat.host as u16;
        Ok(PortLimits { lid, mtu, message_bytes, needs_grh: false, traffic_class: None })
    }

    fn domain(&self) -> &Arc<dyn Domain> {
        &self.domain
    }

    fn create_completion_queue(&self, entries: u32) -> Result<usize> {
        require(entries <= self.limits().completion_entries, "ibv_create_cq", libc::EINVAL)?;
        let wire = &mut self.seat.world().rdma;
        let (rank, capacity) = (self.seat.rank, entries);
        wire.completions.push(CompletionQueue { rank, capacity, entries: VecDeque::new() });
        Ok(wire.completions.len() - 1)
    }

    fn create_shared_queue(&self, receives: u32) -> Result<usize> {
        require(self.profile.has_shared_queues, "ibv_create_srq", libc::EOPNOTSUPP)?;
        let wire = &mut self.seat.world().rdma;
        wire.shared.push((receives, VecDeque::new()));
        Ok(wire.shared.len() - 1)
    }

    /// Calls charge the rank's core, so its clock stands in for the other thread's during the job.
    fn run_in_background(&self, job: Job, ticket: Option<u32>) -> Result<()> {
        let (seat, context) = (self.seat.clone(), self.context);
        let (core, thread) = (Resource::Core(seat.rank), Resource::Background(seat.rank));
        self.seat.defer(Box::new(move || {
            seat.world().rdma.clocks.swap(core, thread);
            job();
            let wire = &mut seat.world().rdma;
            wire.clocks.swap(core, thread);
            if let Some(ticket) = ticket {
                wire.report_at(wire.clocks.free_at(thread), context, Event::Finished(ticket));
            }
        }));
        Ok(())
    }

    fn create_queue_pair(
        &self,
        service: Service,
        sizes: QueuePairSizes,
        completions: &usize,
        shared: Option<&usize>,
    ) -> Result<(QueuePair, u32, u32)> {
        self.seat.note_slow_call();
        let World { site, rdma: wire, .. } = &mut *self.seat.world();
        wire.pair_requests += 1;
        let has_datagrams = self.profile.has_datagrams && self.profile.protocol != Protocol::Iwarp;
        require(
            has_datagrams || service == Service::Connection,
            "ibv_create_qp",
            libc::EOPNOTSUPP,
        )?;
        let fits = sizes.inline_bytes <= self.profile.inline_bytes.0
            && sizes.sends.max(sizes.receives) <= self.profile.queue_depth;
        require(fits, "ibv_create_qp", libc::EINVAL)?;
        require(!wire.contexts[self.context].is_dead, "ibv_create_qp", libc::EIO)?;
        let count = wire.pair_counts.entry((self.seat.host, self.rail)).or_default();
        require(*count < self.profile.queue_pairs, "ibv_create_qp", libc::ENOMEM)?;
        *count += 1;
        wire.peak_pair_count = wire.peak_pair_count.max(*count);
        if let Some(costs) = self.profile.costs {
            let busy =
                [Resource::Core(self.seat.rank), Resource::Firmware(self.seat.host, self.rail)];
            wire.clocks.occupy(&busy, site.now, costs.queue_pair);
        }
        let number = wire.next_number();
        let made = (QueuePair(self.seat.clone(), number), number, sizes.inline_bytes);
        if service == Service::Datagram {
            wire.datagram_pairs
                .insert(number, DatagramPair::new(self.context, sizes, *completions));
            return Ok(made);
        }
        let pair = Pair {
            context: self.context,
            sizes,
            completions: *completions,
            shared: shared.copied(),
            peer: None,
            mtu: 0,
            depths: self.profile.reads,
            is_shut: false,
            is_stopped: false,
            sends: VecDeque::new(),
            unacknowledged: VecDeque::new(),
            unanswered_since: None,
            unpolled: VecDeque::new(),
            receives: VecDeque::new(),
            to_lose: 0,
            has_lost: false,
            transferred: 0,
        };
        wire.pairs.insert(number, pair);
        Ok(made)
    }

    fn bind(&self, _: &mut QueuePair, _: u8, partition_index: Option<u16>) -> Result<()> {
        let has_partitions = self.profile.protocol != Protocol::Iwarp;
        require(partition_index.is_some() == has_partitions, "ibv_modify_qp to INIT", libc::EINVAL)
    }

    fn connect(&self, pair: &mut QueuePair, path: &PathAttributes) -> Result<()> {
        let is_valid = self.accepts(&path.address) && path.mtu <= self.profile.mtu;
        let outcome = require(is_valid, "ibv_modify_qp to RTR", libc::EINVAL);
        if let Err(error) = outcome {
            self.seat.world().rdma.report(self.context, Event::ConnectionFailed(pair.1, error));
            return Ok(());
        }
        self.join(pair, Some(path.remote_number), path.mtu, path.depths);
        let wire = &mut self.seat.world().rdma;
        wire.report(self.context, Event::Connected(pair.1));
        if let Some(peer) = wire.pairs.get(&path.remote_number) {
            assert_eq!(usize::from(path.address.remote_lid), 1 + wire.contexts[peer.context].host);
        }
        Ok(())
    }

    fn start_datagrams(&self, pair: &mut QueuePair, at: DatagramBinding) -> Result<()> {
        let wire = &mut self.seat.world().rdma;
        require(!wire.contexts[self.context].is_dead, "ibv_modify_qp to RESET", libc::EIO)?;
        wire.datagram_pairs.get_mut(&pair.1).unwrap().start(at.q_key);
        Ok(())
    }

    /// On RoCE it is deferred, and fails if the neighbour does not answer.
    fn create_address_handle(&self, to: AddressAttributes) -> PendingHandle<Arc<AddressHandle>> {
        self.seat.world().rdma.address_handles += 1;
        let has_grh = to.grh.is_some();
        let neighbour = to.grh.filter(|_| self.profile.protocol != Protocol::InfiniBand);
        let Some((host, rail)) = neighbour.and_then(|(_, gid)| gid.to_ipv4_mapped()).map(owner_of)
        else {
            let handle = || {
                Arc::new(AddressHandle {
                    host: usize::from(to.remote_lid) - 1,
                    rail: None,
                    has_grh,
                })
            };
            let made = require(self.accepts(&to), "ibv_create_ah", libc::EINVAL).map(|()| handle());
            return Arc::new(OnceLock::from(made));
        };
        let (pending, device) = (PendingHandle::default(), self.clone());
        let result = pending.clone();
        self.seat.defer(Box::new(move || {
            let World { site, rdma, .. } = &mut *device.seat.world();
            let answers = rail == device.rail && site.joins([device.seat.host, host], rail);
            let handle = Arc::new(AddressHandle { host, rail: Some(rail), has_grh });
            result.get_or_init(|| {
                require(answers, "ibv_create_ah", libc::ETIMEDOUT).map(|()| handle)
            });
            rdma.report(device.context, Event::Resolved);
        }));
        pending
    }

    unsafe fn post_datagram(
        &self,
        pair: &mut QueuePair,
        request: &SendRequest,
        to: (&Arc<AddressHandle>, RemoteQueuePair),
    ) -> Result<()> {
        let World { site, rdma, .. } = &mut *self.posting(request)?;
        rdma.post_datagram(site, pair.1, *request, to);
        Ok(())
    }

    fn cm_listen(
        &self,
        pair: &mut QueuePair,
        at: SocketAddr,
        private_data: [u8; 16],
        depths: ReadDepths,
        _: u8,
    ) -> Result<u16> {
        self.join(pair, None, 1500, depths);
        self.seat.world().rdma.awaited.insert(private_data, pair.1);
        Ok(at.port().max(1))
    }

    fn cm_connect(
        &self,
        pair: &mut QueuePair,
        _: IpAddr,
        _: SocketAddr,
        private_data: [u8; 16],
        depths: ReadDepths,
        _: u8,
    ) -> Result<()> {
        let listener = self.seat.world().rdma.awaited.remove(&private_data).unwrap();
        self.join(pair, Some(listener), 1500, depths);
        let World { site, rdma, .. } = &mut *self.seat.world();
        if rdma.joins(site, [pair.1, listener]) {
            rdma.pair(listener).peer = Some(pair.1);
            rdma.report(self.context, Event::Connected(pair.1));
            rdma.report(rdma.pairs[&listener].context, Event::Connected(listener));
        }
        Ok(())
    }

    fn shut(&self, pair: &mut QueuePair) -> Result<()> {
        let world = &mut *self.seat.world();
        if world.rdma.datagram_pairs.contains_key(&pair.1) {
            world.rdma.shut_datagrams(&mut world.site, pair.1);
            return Ok(());
        }
        disconnect(world, pair.1);
        world.rdma.pair(pair.1).is_shut = true;
        world.rdma.stop(&mut world.site, pair.1, Status::FLUSHED);
        Ok(())
    }

    unsafe fn post_send(&self, pair: &mut QueuePair, request: &SendRequest) -> Result<()> {
        let (World { site, rdma, .. }, number) = (&mut *self.posting(request)?, pair.1);
        let pair = rdma.pair(number);
        pair.unpolled.push_back(request.id);
        assert!(pair.unpolled.len() <= pair.sizes.sends as usize && !pair.is_shut);
        if pair.is_stopped {
            rdma.complete(number, request.id, Status::FLUSHED, 0);
            return Ok(());
        }
        let is_read = |request: &SendRequest| matches!(request.operation, Operation::Read { .. });
        if is_read(request) {
            let all = pair.sends.iter().chain(&pair.unacknowledged);
            assert!(
                all.filter(|send| is_read(&send.request)).count() < pair.depths.outgoing.into()
            );
        }
        rdma.post(site, number, *request);
        Ok(())
    }

    unsafe fn post_receives(&self, pair: &mut QueuePair, receives: &[Receive]) -> Result<()> {
        let mut world = self.seat.world();
        if let Some(pair) = world.rdma.datagram_pairs.get_mut(&pair.1) {
            pair.post_receives(receives);
            return Ok(());
        }
        let pair = world.rdma.pair(pair.1);
        pair.receives.extend(receives);
        assert!(pair.receives.len() <= pair.sizes.receives as usize && pair.shared.is_none());
        Ok(())
    }

    unsafe fn post_shared_receives(&self, queue: &mut usize, receives: &[Receive]) -> Result<()> {
        let (capacity, posted) = &mut self.seat.world().rdma.shared[*queue];
        posted.extend(receives);
        assert!(posted.len() <= *capacity as usize);
        Ok(())
    }

    fn poll(&self, queue: &mut usize, into: &mut [Completion]) -> Result<usize> {
        let World { site, rdma: wire, .. } = &mut *self.seat.world();
        let count = into.len().min(wire.completions[*queue].entries.len());
        for completion in &mut into[..count] {
            *completion = wire.completions[*queue].entries.pop_front().unwrap();
            let unpolled = match wire.datagram_pairs.get_mut(&completion.queue_pair()) {
                Some(pair) => &mut pair.unpolled,
                None => &mut wire.pair(completion.queue_pair()).unpolled,
            };
            if let Ok(position) = unpolled.binary_search(&completion.id()) {
                unpolled.drain(..=position);
            }
        }
        // Each frame is then copied out of its buffer.
        let copied = into[..count].iter().map(|found| found.received_bytes() as u64).sum();
        wire.charge(site, self.context, |costs| {
            costs.poll + costs.completion * count as u32 + COPY.of(copied)
        });
        Ok(count)
    }

    fn arm(&self, _: &mut usize) -> Result<()> {
        Ok(())
    }

    fn wakeup_fd(&self) -> BorrowedFd<'_> {
        never_readable(self.rail)
    }

    fn clear_wakeups(&self) {}

    fn event_fds(&self) -> Vec<BorrowedFd<'_>> {
        Vec::new()
    }

    fn next_event(&self) -> Option<Event> {
        self.seat.world().rdma.contexts[self.context].events.pop_front()
    }
}
