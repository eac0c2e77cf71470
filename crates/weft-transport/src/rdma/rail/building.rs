//! Makes a rail as large as the device and the memory limit allow.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;
use slab::Slab;
use weft_settings::rdma::Rdma as Settings;
use weft_verbs::{Access, Completion, Device, Error};

use super::slabs::Slabs;
use super::{POLL_BATCH, Rail, Shared};
use crate::link::BATCH_BYTES;
use crate::rdma::completions::Completions;
use crate::rdma::costs::Costs;
use crate::rdma::credits::Senders;
use crate::rdma::memory::buffers::{LOCAL_WRITE, Pages, Staging};
use crate::rdma::memory::region::Registrar;
use crate::rdma::queue_pairs::InlineLimit;
use crate::rdma::receives::{Receives, SHARED_RECEIVE};
use crate::rdma::sizes::Sizes;

impl<D: Device> Rail<D> {
    /// iWARP cannot overbook a shared receive queue, so it would gain nothing from one.
    pub fn new(
        (device, registrar): (D, Arc<Registrar>),
        is_iwarp: bool,
        settings: &Settings,
        (memlock, rails): (Option<u64>, usize),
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
        let shared = wants_shared
            .then(|| {
                Shared::new(
                    &device,
                    sizes,
                    sizes.most_shared_receives(memlock, rails),
                    receive_access,
                )
            })
            .flatten();
        let shared_receives = shared.as_ref().map_or(0, |shared| shared.capacity);
        Ok(Self {
            connections: Slab::new(),
            datagram_ports: Vec::new(),
            orders: HashMap::default(),
            refusal: None,
            waiting: Default::default(),
            port_limits: Vec::new(),
            last_ticket: 0,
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
}

impl<D: Device> Shared<D> {
    /// `None` if the device turns out to have no shared receive queues.
    fn new(device: &D, sizes: Sizes, wanted: u32, access: Access) -> Option<Self> {
        let limits = device.limits();
        let most = limits.shared_receives.min(limits.completion_entries / 2);
        let capacity = wanted.min(most);
        if capacity < sizes.shared_receives {
            return None;
        }
        let queue = device.create_shared_queue(capacity).ok()?;
        let mut receives = Receives::new(SHARED_RECEIVE, BATCH_BYTES, sizes.refill_after, access);
        receives.grow(&**device.domain(), sizes.shared_receives).ok()?;
        let mut shared = Self { queue, receives, capacity, senders: Senders::default() };
        shared.refill(device).ok()?;
        Some(shared)
    }

    #[inline]
    pub(super) fn refill(&mut self, device: &D) -> Result<(), Error> {
        // SAFETY: the buffers are registered, and nobody reads them until they complete.
        self.receives.refill(|empty| unsafe { device.post_shared_receives(&mut self.queue, empty) })
    }
}

/// Tries each choice in turn, and returns the first success or the last failure.
pub(super) fn first_success<C, T>(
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
