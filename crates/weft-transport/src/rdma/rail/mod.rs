//! An open device, its connections, and what they share.

mod building;
mod datagrams;
mod orders;
mod rma;
mod slabs;
mod traffic;
mod upkeep;

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;
use slab::Slab;
use weft_verbs::{Access, Completion, Device, Error, PortLimits};

use self::orders::Order;
use self::slabs::Slabs;
use super::completions::Completions;
use super::connection::{Connection, ConnectionError, State};
use super::costs::Costs;
use super::credits::Senders;
use super::datagram::DatagramPort;
use super::memory::buffers::{Pages, Staging};
use super::memory::region::Registrar;
use super::queue_pairs::InlineLimit;
use super::receives::Receives;
use super::share::WaitingList;
use super::sizes::Sizes;
use super::timer::Timer;
use crate::peer::Peer;

const POLL_BATCH: usize = 16;

/// Something about a connection that the rail does not handle itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConnectionEvent {
    /// An iWARP connection has been made.
    Connected,
    /// Both of the peer's probes have arrived.
    Probed,
    Failed(ConnectionError),
}

/// The fields are dropped in order: queue pairs stop before their buffers go.
pub struct Rail<D: Device> {
    connections: Slab<Connection<D>>,
    datagram_ports: Vec<DatagramPort<D>>,
    orders: HashMap<Peer, Order<D>>,
    waiting: WaitingList,
    last_ticket: u32,
    by_number: HashMap<u32, usize>,
    /// The connection of the latest completion, which is tried before `by_number`.
    latest: usize,
    shared: Option<Shared<D>>,
    completions: Completions<D>,
    /// The first `unhandled` were found while preparing to sleep.
    found: [Completion; POLL_BATCH],
    unhandled: usize,
    pending_events: VecDeque<(Peer, usize, ConnectionEvent)>,
    /// The connections whose transfers the next poll advances.
    held_up: VecDeque<usize>,
    slabs: Slabs,
    /// For the slabs.
    registrar: Arc<Registrar>,
    staging: Staging,
    pages: Pages,
    costs: Costs,
    /// For memory that reads fill.
    sink_access: Access,
    /// For receive buffers.
    receive_access: Access,
    sizes: Sizes,
    inline_limit: InlineLimit,
    /// `Some` on a rail that is open only for the datagrams of ranks that prefer it, and has never had
    /// a connection. It counts the polls since the last completion.
    pub idle_polls: Option<u32>,
    /// Why the device has just refused a queue pair.
    refusal: Option<(Error, Timer)>,
    /// By port, as last read. Each query costs some adapters six firmware commands.
    port_limits: Vec<(u8, PortLimits)>,
    ports_down: Vec<(u8, Timer)>,
    has_failed: bool,
    is_iwarp: bool,
    device: D,
}

struct Shared<D: Device> {
    queue: D::SharedQueue,
    receives: Receives,
    capacity: u32,
    senders: Senders,
}

impl<D: Device> Rail<D> {
    pub fn device(&self) -> &D {
        &self.device
    }

    pub fn shares_receives(&self) -> bool {
        self.shared.is_some()
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    pub fn has_connections(&self) -> bool {
        !(self.connections.is_empty() && self.orders.is_empty())
    }

    pub fn port_limits(&mut self, port: u8) -> Result<PortLimits, Error> {
        if let Some(&(_, known)) = self.port_limits.iter().find(|(number, _)| *number == port) {
            return Ok(known);
        }
        self.device.port_limits(port).inspect(|&limits| self.port_limits.push((port, limits)))
    }

    /// Has the ports queried again. A change of MTU, for one, causes no event.
    pub fn forget_port_limits(&mut self) {
        self.port_limits.clear();
    }

    pub fn connection(&mut self, index: usize) -> (&D, &mut Connection<D>) {
        (&self.device, &mut self.connections[index])
    }

    pub fn peek(&self, index: usize) -> &Connection<D> {
        &self.connections[index]
    }

    #[inline]
    pub fn has_events(&self) -> bool {
        !self.pending_events.is_empty()
    }

    pub fn next_event(&mut self) -> Option<(Peer, usize, ConnectionEvent)> {
        self.pending_events.pop_front()
    }

    fn notify(&mut self, index: usize, event: ConnectionEvent) {
        self.pending_events.push_back((self.connections[index].peer, index, event));
    }

    /// Only a connection's first trouble is reported: the rest follow from it.
    #[cold]
    fn fail(&mut self, index: usize, error: ConnectionError) {
        let connection = &mut self.connections[index];
        if connection.is_open() {
            connection.state = State::Failed;
            self.port_limits.clear();
            // `release` shuts it again, and deals with a refusal.
            let _ = self.device.shut(&mut connection.queue.pair);
            self.notify(index, ConnectionEvent::Failed(error));
        }
    }

    #[inline]
    fn check<T>(&mut self, index: usize, result: Result<T, impl Into<ConnectionError>>) {
        if let Err(error) = result {
            self.fail(index, error.into());
        }
    }

    #[cold]
    fn fail_where(&mut self, error: ConnectionError, is_hit: impl Fn(&Connection<D>) -> bool) {
        let hit = self.connections.iter().filter(|(_, connection)| is_hit(connection));
        for index in hit.map(|(index, _)| index).collect::<Vec<_>>() {
            self.fail(index, error);
        }
    }

    #[cold]
    fn fail_device(&mut self, error: ConnectionError) {
        self.has_failed = true;
        self.fail_where(error, |_| true);
    }
}
