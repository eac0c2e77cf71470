//! Makes a rail and its connections as large as the device and the memory limit allow.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;
use slab::Slab;
use weft_settings::rdma::Rdma as Settings;
use weft_verbs::{Access, Completion, Device, Error, Service};

use super::slabs::Slabs;
use super::{POLL_BATCH, Rail, Shared};
use crate::link::BATCH_BYTES;
use crate::peer::Peer;
use crate::rdma::completions::Completions;
use crate::rdma::connection::Connection;
use crate::rdma::costs::Costs;
use crate::rdma::memory::buffers::{LOCAL_WRITE, Pages, Staging};
use crate::rdma::memory::region::Registrar;
use crate::rdma::queue_pairs::InlineLimit;
use crate::rdma::receives::{OWN_RECEIVE, Receives, SHARED_RECEIVE};
use crate::rdma::sizes::Sizes;

impl<D: Device> Rail<D> {
    /// iWARP cannot overbook a shared receive queue, so it would gain nothing from one.
    pub fn new(
        (device, registrar): (D, Arc<Registrar>),
        is_iwarp: bool,
        settings: &Settings,
        memlock: Option<u64>,
    ) -> Result<Self, Error> {
        let runtime = registrar.runtime.clone();
        // Neither kind of buffer is looked at before its completion.
        let receive_access =
            Access { relaxed_ordering: settings.rdma_relaxed_ordering, ..LOCAL_WRITE };
        // On iWARP the answer to a read arrives as a remote write.
        let sink_access = Access { remote_write: is_iwarp, ..receive_access };
        // The watchdog reads a byte of the peer's page into its own.
        let page_access = Access { remote_read: is_iwarp, remote_write: is_iwarp, ..LOCAL_WRITE };
        let depth = device.limits().queue_depth;
        let layouts = Sizes::fitting(memlock, depth).map(|sizes| sizes.as_asked(settings, depth));
        let (sizes, staging) = first_success(layouts, |sizes| {
            let domain = &**device.domain();
            Ok((sizes, Staging::new(domain, runtime.clone(), sizes.staging_slots, sink_access)?))
        })?;
        let wants_shared = settings.rdma_shared_receives && !is_iwarp;
        let shared =
            wants_shared.then(|| Shared::new(&device, sizes, memlock, receive_access)).flatten();
        let shared_receives = shared.as_ref().map_or(0, |shared| shared.capacity);
        Ok(Self {
            connections: Slab::new(),
            datagram_ports: Vec::new(),
            by_number: HashMap::default(),
            latest: 0,
            completions: Completions::new(
                sizes.first_connections * sizes.completions(shared.is_some()),
                shared_receives,
            ),
            shared,
            found: [Completion::default(); POLL_BATCH],
            unhandled: 0,
            pending_events: VecDeque::new(),
            held_up: VecDeque::new(),
            slabs: Slabs::default(),
            registrar,
            staging,
            pages: Pages::new(page_access),
            costs: Costs::new(runtime),
            sink_access,
            receive_access,
            sizes,
            inline_limit: InlineLimit::default(),
            idle_polls: None,
            ports_down: Vec::new(),
            has_failed: false,
            is_iwarp,
            device,
        })
    }

    /// Makes a connection that is bound to `port`, with its receives posted. Returns its index.
    pub fn add_connection(
        &mut self,
        peer: Peer,
        port: u8,
        partition_index: Option<u16>,
    ) -> Result<usize, Error> {
        if self.has_failed {
            return Err(Error { verb: "ibv_create_qp", errno: libc::EIO });
        }
        let connection = first_success(self.sizes.and_smaller(), |sizes| {
            let entries = sizes.completions(self.shared.is_some());
            let reservation = (self.completions.reserve(&self.device, entries)?, entries);
            self.build_connection(peer, (port, partition_index), sizes, reservation)
                .inspect_err(|_| self.completions.unreserve(reservation))
        })?;
        let number = connection.number;
        self.idle_polls = None;
        let index = self.connections.insert(connection);
        self.by_number.insert(number, index);
        if let Some(shared) = &mut self.shared {
            // Too few buffers only make senders retry.
            let wanted = self.sizes.shared_receives_for(self.connections.len() as u32);
            let _ = shared.grow_to(&self.device, wanted);
        }
        Ok(index)
    }

    pub fn is_connected_to(&self, peer: Peer) -> bool {
        self.connections.iter().any(|(_, other)| other.peer == peer && other.is_open())
    }

    fn build_connection(
        &mut self,
        peer: Peer,
        (port, partition_index): (u8, Option<u16>),
        sizes: Sizes,
        reservation: (usize, u32),
    ) -> Result<Connection<D>, Error> {
        let device = &self.device;
        let mut receives = self.shared.is_none().then(|| {
            Receives::new(OWN_RECEIVE, BATCH_BYTES, sizes.refill_after, self.receive_access)
        });
        if let Some(receives) = &mut receives {
            receives.grow(&**device.domain(), sizes.receives())?;
        }
        let shared = self.shared.as_ref().map(|shared| &shared.queue);
        let queues = (self.completions.queue(reservation.0), shared);
        let depths = (sizes.send_depth, sizes.receives());
        let (mut queue, number) =
            self.inline_limit.create(device, Service::Connection, depths, queues)?;
        device.bind(&mut queue.pair, port, partition_index)?;
        let page = self.pages.take(&**device.domain())?;
        let mut connection = Connection::new((peer, number, port), queue, sizes.window, page);
        (connection.receives, connection.reservation) = (receives, reservation);
        if let Err(error) = connection.replenish(device) {
            self.pages.give_back(connection.into_page());
            return Err(error);
        }
        Ok(connection)
    }
}

impl<D: Device> Shared<D> {
    /// `None` if the device turns out to have no shared receive queues.
    fn new(device: &D, sizes: Sizes, memlock: Option<u64>, access: Access) -> Option<Self> {
        let limits = device.limits();
        let most = limits.shared_receives.min(limits.completion_entries / 2);
        let capacity = sizes.most_shared_receives(memlock).min(most);
        if capacity < sizes.shared_receives {
            return None;
        }
        let queue = device.create_shared_queue(capacity).ok()?;
        let receives = Receives::new(SHARED_RECEIVE, BATCH_BYTES, sizes.refill_after, access);
        let mut shared = Self { queue, receives, capacity };
        shared.grow_to(device, sizes.shared_receives).ok()?;
        Some(shared)
    }

    fn grow_to(&mut self, device: &D, wanted: u32) -> Result<(), Error> {
        let missing = wanted.min(self.capacity).saturating_sub(self.receives.len());
        if missing > 0 {
            self.receives.grow(&**device.domain(), missing)?;
        }
        self.refill(device)
    }

    #[inline]
    pub(super) fn refill(&mut self, device: &D) -> Result<(), Error> {
        // SAFETY: the buffers are registered, and nobody reads them until they complete.
        self.receives.refill(|empty| unsafe { device.post_shared_receives(&mut self.queue, empty) })
    }
}

/// Tries each choice in turn, and returns the first success or the last failure.
fn first_success<C, T>(
    choices: impl Iterator<Item = C>,
    mut attempt: impl FnMut(C) -> Result<T, Error>,
) -> Result<T, Error> {
    let mut failure = None;
    for choice in choices {
        match attempt(choice) {
            Ok(made) => return Ok(made),
            Err(error) => failure = Some(error),
        }
    }
    Err(failure.expect("every list of choices ends in one that is always offered"))
}
