//! Makes a rail's connections, as large as the device and the memory limit allow.
//!
//! A queue pair takes the adapter's firmware about a millisecond, and a host's ranks wait in turn. So
//! it is made on another thread, along with its buffers, while the pair goes on with datagrams.

use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Poll, ready};
use std::time::Duration;

use weft_verbs::{Access, Device, Error, Service};

use super::Rail;
use super::building::first_success;
use crate::link::BATCH_BYTES;
use crate::peer::Peer;
use crate::rdma::connection::Connection;
use crate::rdma::credits::LEAST_WINDOW;
use crate::rdma::memory::buffers::Pinned;
use crate::rdma::queue_pairs::InlineLimit;
use crate::rdma::receives::{OWN_RECEIVE, Receives};
use crate::rdma::send_queue::SendQueue;
use crate::rdma::share::Quota;
use crate::rdma::sizes::Sizes;
use crate::rdma::timer::Timer;

/// A device that has refused a queue pair is not asked again for this long, unless we free one.
const REFUSAL_PAUSE: Duration = Duration::from_secs(2);

type Outcome<D> = Result<Parts<D>, Error>;

/// A connection that a job is making.
pub struct Order<D: Device> {
    /// The job's, until it has finished.
    ticket: Option<u32>,
    outcome: Arc<Mutex<Option<Outcome<D>>>>,
    /// The completion queue, and the entries of it that are reserved.
    reservation: (usize, u32),
    /// The buffers that it adds to the shared receive queue.
    shared_receives: u32,
}

/// What a job needs.
struct Plan<D: Device> {
    device: D,
    completions: D::CompletionQueue,
    shared: Option<D::SharedQueue>,
    port: u8,
    partition_index: Option<u16>,
    receive_access: Access,
    inline_limit: InlineLimit,
}

/// What it makes. The fields are dropped in order: the queue pair stops before its buffers go.
struct Parts<D: Device> {
    queue: SendQueue<D>,
    number: u32,
    window: u16,
    receives: Option<Receives>,
    shared_receives: Option<Pinned>,
    inline_limit: InlineLimit,
}

impl<D: Device> Rail<D> {
    /// Makes a connection that is bound to `port`, with its receives posted, and gives its index.
    /// While that is pending, it is called again with the same arguments, or cancelled.
    pub fn poll_connection(
        &mut self,
        peer: Peer,
        (port, partition_index): (u8, Option<u16>),
        quota: Quota,
    ) -> Poll<Result<usize, Error>> {
        if self.has_failed {
            self.cancel_connection(peer);
            return Poll::Ready(Err(Error { verb: "ibv_create_qp", errno: libc::EIO }));
        }
        let Some(order) = self.orders.get(&peer) else {
            ready!(self.poll_room(peer, quota))?;
            self.order(peer, port, partition_index)?;
            return Poll::Pending;
        };
        let take = || order.outcome.lock().unwrap_or_else(PoisonError::into_inner).take();
        let outcome = order.ticket.is_none().then(take).flatten();
        let (Some(outcome), reservation) = (outcome, order.reservation) else {
            return Poll::Pending;
        };
        self.orders.remove(&peer);
        if let Err(error @ Error { verb: "ibv_create_qp", .. }) = outcome {
            self.refusal = Some((error, Timer::new(REFUSAL_PAUSE)));
        }
        let added = outcome.and_then(|parts| self.add_connection((peer, port), parts, reservation));
        Poll::Ready(added.inspect_err(|_| self.completions.unreserve(reservation)))
    }

    pub fn cancel_connection(&mut self, peer: Peer) {
        self.waiting.remove(peer);
        if let Some(Order { outcome, reservation, .. }) = self.orders.remove(&peer) {
            self.completions.unreserve(reservation);
            drop_in_background(&self.device, outcome);
        }
    }

    pub(super) fn handle_finished(&mut self, ticket: u32) {
        self.orders.values_mut().for_each(|order| _ = order.ticket.take_if(|its| *its == ticket));
    }

    fn poll_room(&mut self, peer: Peer, quota: Quota) -> Poll<Result<(), Error>> {
        let held = self.connections.len() + self.orders.len();
        let awaits_endings = held >= quota.usual && self.hasten_endings();
        if let Some((error, _)) = self.refusal.filter(|_| !awaits_endings) {
            self.waiting.remove(peer);
            return Poll::Ready(Err(error));
        }
        self.waiting.poll(peer, if awaits_endings { 0 } else { quota.most.saturating_sub(held) })
    }

    fn order(&mut self, peer: Peer, port: u8, partition_index: Option<u16>) -> Result<(), Error> {
        let (sizes, reservation) = first_success(self.sizes.and_smaller(), |sizes| {
            let entries = sizes.completions(self.shared.is_some());
            Ok((sizes, (self.completions.reserve(&self.device, entries)?, entries)))
        })?;
        let ordered: u32 = self.orders.values().map(|order| order.shared_receives).sum();
        let wanted =
            self.sizes.shared_receives_for((self.connections.len() + self.orders.len() + 1) as u32);
        let shared = self.shared.as_ref();
        let shared_receives = shared
            .map_or(0, |it| wanted.min(it.capacity).saturating_sub(it.receives.len() + ordered));
        let pin =
            shared.filter(|_| shared_receives > 0).map(|it| it.receives.pinning(shared_receives));
        let mut plan = Plan {
            device: self.device.clone(),
            completions: self.completions.queue(reservation.0).clone(),
            shared: shared.map(|shared| shared.queue.clone()),
            port,
            partition_index,
            receive_access: self.receive_access,
            inline_limit: self.inline_limit,
        };
        self.last_ticket = self.last_ticket.wrapping_add(1);
        let order = Order {
            ticket: Some(self.last_ticket),
            outcome: Arc::default(),
            reservation,
            shared_receives,
        };
        let wanted = Arc::downgrade(&order.outcome);
        let job = Box::new(move || {
            let Some(outcome) = wanted.upgrade() else { return };
            let made = plan.make_largest(sizes).map(|parts| Parts {
                // Too few buffers only make the windows smaller.
                shared_receives: pin.and_then(|pin| pin(&**plan.device.domain()).ok()),
                ..parts
            });
            *outcome.lock().unwrap_or_else(PoisonError::into_inner) = Some(made);
        });
        let started = self.device.run_in_background(job, order.ticket);
        started.inspect_err(|_| self.completions.unreserve(reservation))?;
        self.orders.insert(peer, order);
        Ok(())
    }

    fn add_connection(
        &mut self,
        (peer, port): (Peer, u8),
        parts: Parts<D>,
        reservation: (usize, u32),
    ) -> Result<usize, Error> {
        let page = self.pages.take(&**self.device.domain())?;
        let Parts { queue, number, window, receives, shared_receives, inline_limit } = parts;
        let mut connection = Connection::new((peer, number, port), queue, window, page);
        (connection.receives, connection.reservation) = (receives, reservation);
        let index = self.connections.insert(connection);
        self.by_number.insert(number, index);
        (self.inline_limit, self.idle_polls) = (inline_limit, None);
        if let Some((shared, memory)) = self.shared.as_mut().zip(shared_receives) {
            shared.receives.add(memory);
            if let Err(error) = shared.refill(&self.device) {
                self.fail_device(error.into());
            }
        }
        Ok(index)
    }

    /// The window that a new connection starts with, if it may be elastic.
    pub fn first_window(&self, index: usize) -> Option<u16> {
        let shared = self.shared.as_ref().filter(|_| self.sizes.is_elastic)?;
        let share = shared.receives.share_of(self.connections.len() as u32);
        Some(share.clamp(LEAST_WINDOW, self.connections[index].credits.window()))
    }

    pub fn is_connected_to(&self, peer: Peer) -> bool {
        self.connections.iter().any(|(_, other)| other.peer == peer && other.is_open())
    }
}

pub(super) fn drop_in_background(device: &impl Device, object: impl Send + 'static) {
    // With no thread to be had, it is dropped here.
    let _ = device.run_in_background(Box::new(move || drop(object)), None);
}

impl<D: Device> Plan<D> {
    fn make_largest(&mut self, sizes: Sizes) -> Result<Parts<D>, Error> {
        let mut outcome = self.make(sizes);
        for smaller in sizes.and_smaller().skip(1) {
            outcome = match outcome {
                // The device may have none left, which one more try shows.
                Err(Error { verb: "ibv_create_qp", errno: libc::ENOMEM })
                    if !smaller.is_smallest() =>
                {
                    continue;
                }
                Err(Error { errno: libc::ENOMEM | libc::EINVAL | libc::EPERM, .. }) => {
                    self.make(smaller)
                }
                _ => break,
            };
        }
        outcome
    }

    fn make(&mut self, sizes: Sizes) -> Result<Parts<D>, Error> {
        let (device, access) = (&self.device, self.receive_access);
        let mut receives = self
            .shared
            .is_none()
            .then(|| Receives::new(OWN_RECEIVE, BATCH_BYTES, sizes.refill_after, access));
        if let Some(receives) = &mut receives {
            receives.grow(&**device.domain(), sizes.receives())?;
        }
        let (depths, queues) =
            ((sizes.send_depth, sizes.receives()), (&self.completions, self.shared.as_ref()));
        let (mut queue, number) =
            self.inline_limit.create(device, Service::Connection, depths, queues)?;
        device.bind(&mut queue.pair, self.port, self.partition_index)?;
        if let Some(receives) = &mut receives {
            // SAFETY: the buffers are registered, and nobody reads them until they complete.
            receives.refill(|empty| unsafe { device.post_receives(&mut queue.pair, empty) })?;
        }
        let (window, inline_limit) = (sizes.window, self.inline_limit);
        Ok(Parts { queue, number, window, receives, shared_receives: None, inline_limit })
    }
}
