//! Connections that librdmacm makes, for queue pairs that already exist.
//!
//! On iWARP the kernel takes the queue pair through its states. On InfiniBand and RoCE it only
//! carries the details across, and each end applies them.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::os::fd::RawFd;
use std::ptr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::background::in_background;
use super::cm_objects::{Channel, Id, Resolution};
use super::objects::{RawQueuePair, set_nonblocking};
use super::transitions::{RETRIES, RNR_RETRY_FOR_EVER, make_ready};
use crate::error::{Error, Result};
use crate::inventory::{Address, Protocol};
use crate::seam::{AddressAttributes, Event, PathAttributes, ReadDepths};
use crate::sys::cm::*;
use crate::sys::ibv::{IBV_QPS_RTR, IBV_QPS_RTS, Ibv, ibv_context};
use crate::sysfs::Sysfs;

/// A full backlog rejects connect requests. The kernel lowers this to its own limit.
const BACKLOG: i32 = 4096;

/// The connections of one device.
pub struct ConnectionManager {
    ibv: &'static Ibv,
    channel: Arc<Channel>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    listeners: HashMap<IpAddr, (Id, u16)>,
    /// By queue pair number.
    connections: HashMap<u32, CmConnection>,
    /// Left by the threads of `connect_in_background`.
    failures: Vec<Event>,
}

/// The id goes first: it holds the queue pair in the kernel, and some drivers wait for it to let go.
struct CmConnection {
    /// `None` at the passive end until the connect request arrives.
    id: Option<Arc<Id>>,
    parameters: CmParameters,
    /// Only at the active end.
    resolution: Option<Resolution>,
}

#[derive(Clone)]
pub struct CmParameters {
    pub queue_pair: u32,
    pub owned: Arc<RawQueuePair>,
    /// `None` on iWARP.
    pub path: Option<PathAttributes>,
    pub private_data: [u8; 16],
    pub depths: ReadDepths,
    pub traffic_class: u8,
}

impl ConnectionManager {
    pub fn new(ibv: &'static Ibv, cm: &'static Cm) -> Result<Self> {
        // SAFETY: the call has no preconditions.
        let raw = unsafe { (cm.rdma_create_event_channel)() };
        let channel = Channel { cm, raw: Error::check_pointer("rdma_create_event_channel", raw)? };
        let manager = Self { ibv, channel: Arc::new(channel), state: Arc::default() };
        // SAFETY: the channel is open.
        unsafe { set_nonblocking(manager.fd()) }?;
        Ok(manager)
    }

    pub fn fd(&self) -> RawFd {
        // SAFETY: the channel is alive.
        unsafe { (*self.channel.raw).fd }
    }

    /// librdmacm's context on the device that has the address `ip`, or null.
    pub fn context_at(&self, ip: IpAddr) -> Result<*mut ibv_context> {
        let id = Id::new(&self.channel)?;
        id.bind(SocketAddr::new(ip, 0))?;
        // SAFETY: the id is alive.
        Ok(unsafe { (*id.raw).verbs })
    }

    pub fn listen(&self, at: SocketAddr, parameters: CmParameters) -> Result<u16> {
        let mut state = self.state();
        let port = match state.listeners.get(&at.ip()) {
            Some(&(_, port)) => port,
            None => {
                let id = Id::new(&self.channel)?;
                id.set_traffic_class(parameters.traffic_class)?;
                id.bind(at)?;
                let cm = self.channel.cm;
                // SAFETY: the id is alive.
                let port = unsafe {
                    Error::check("rdma_listen", (cm.rdma_listen)(id.raw, BACKLOG))?;
                    u16::from_be((cm.rdma_get_src_port)(id.raw))
                };
                state.listeners.insert(at.ip(), (id, port));
                port
            }
        };
        state
            .connections
            .insert(parameters.queue_pair, CmConnection { parameters, id: None, resolution: None });
        Ok(port)
    }

    pub fn connect(&self, from: IpAddr, to: SocketAddr, parameters: CmParameters) -> Result<()> {
        let id = Id::new(&self.channel)?;
        id.set_traffic_class(parameters.traffic_class)?;
        let resolution = Resolution::new(from, to);
        id.resolve_address(resolution)?;
        let connection =
            CmConnection { parameters, id: Some(Arc::new(id)), resolution: Some(resolution) };
        self.state().connections.insert(connection.parameters.queue_pair, connection);
        Ok(())
    }

    pub fn disconnect(&self, queue_pair: u32) {
        let mut state = self.state();
        state.connections.remove(&queue_pair);
        state.failures.retain(
            |event| !matches!(event, Event::ConnectionFailed(about, _) if *about == queue_pair),
        );
    }

    pub fn next_event(&self) -> Option<Event> {
        let cm = self.channel.cm;
        loop {
            let mut raw = ptr::null_mut();
            // SAFETY: the channel is alive. The event and its private data are copied before they
            // are acknowledged, which must happen before their id is destroyed.
            let (event, private_data) = unsafe {
                if (cm.rdma_get_cm_event)(self.channel.raw, &mut raw) != 0 {
                    return self.state().failures.pop();
                }
                let event = *raw;
                let has_private_data = event.event == RDMA_CM_EVENT_CONNECT_REQUEST
                    && event.conn.private_data_len >= 16;
                let private_data =
                    has_private_data.then(|| event.conn.private_data.cast::<[u8; 16]>().read());
                (cm.rdma_ack_cm_event)(raw);
                (event, private_data)
            };
            let outcome = match event.event {
                RDMA_CM_EVENT_CONNECT_REQUEST => {
                    self.accept(Id { channel: self.channel.clone(), raw: event.id }, private_data)
                }
                RDMA_CM_EVENT_DEVICE_REMOVAL => Some(Event::DeviceFailed),
                _ => self.advance(&event),
            };
            if outcome.is_some() {
                return outcome;
            }
        }
    }

    /// Dropping the id rejects a request whose private data no connection is waiting for.
    fn accept(&self, id: Id, private_data: Option<[u8; 16]>) -> Option<Event> {
        let private_data = u128::from_ne_bytes(private_data?);
        let mut state = self.state();
        let is_awaited = |connection: &&mut CmConnection| {
            connection.id.is_none()
                && u128::from_ne_bytes(connection.parameters.private_data) == private_data
        };
        let connection = state.connections.values_mut().find(is_awaited)?;
        let mut parameters = connection.parameters.parameters();
        let accept = |()| {
            // SAFETY: the id is alive, and has a request waiting.
            let code = unsafe { (self.channel.cm.rdma_accept)(id.raw, &mut parameters) };
            Error::check("rdma_accept", code)
        };
        let error = self.join(&id, &connection.parameters).and_then(accept).err();
        connection.id = Some(Arc::new(id));
        Some(Event::ConnectionFailed(connection.parameters.queue_pair, error?))
    }

    /// Points our queue pair at the peer's, as the connection manager describes it.
    fn join(&self, id: &Id, parameters: &CmParameters) -> Result<()> {
        let Some(ours) = parameters.path else { return Ok(()) };
        let (receiving, sending) = (id.attributes(IBV_QPS_RTR)?, id.attributes(IBV_QPS_RTS)?);
        let (address, header) = (receiving.ah_attr, receiving.ah_attr.grh);
        let [high, low] = header.dgid.map(|half| u128::from(u64::from_be(half)));
        let found = (header.sgid_index, Ipv6Addr::from_bits(high << 64 | low));
        let asked = ours.address;
        let path = PathAttributes {
            address: AddressAttributes {
                remote_lid: address.dlid,
                grh: (address.is_global != 0).then_some(found).or(asked.grh),
                // The fabric's own choices stand, unless the site has made one.
                service_level: if asked.service_level == 0 {
                    address.sl
                } else {
                    asked.service_level
                },
                traffic_class: if asked.traffic_class == 0 {
                    header.traffic_class
                } else {
                    asked.traffic_class
                },
                ..asked
            },
            remote_number: receiving.dest_qp_num,
            receive_psn: receiving.rq_psn & 0xff_ffff,
            send_psn: sending.sq_psn & 0xff_ffff,
            ..ours
        };
        make_ready(self.ibv, &parameters.owned, &path)
    }

    fn advance(&self, event: &rdma_cm_event) -> Option<Event> {
        let mut state = self.state();
        let has_id = |connection: &&mut CmConnection| {
            connection.id.as_ref().is_some_and(|id| id.raw == event.id)
        };
        let CmConnection { id: Some(id), parameters, resolution } =
            state.connections.values_mut().find(has_id)?
        else {
            return None;
        };
        let reported = |verb| {
            let errno = if event.status < 0 { -event.status } else { libc::ECONNREFUSED };
            Err(Error { verb, errno })
        };
        let timed_out = event.status == -libc::ETIMEDOUT;
        let step = match event.event {
            RDMA_CM_EVENT_ADDR_RESOLVED => id.resolve_route((*resolution)?),
            RDMA_CM_EVENT_ADDR_ERROR if timed_out && resolution.as_mut()?.wait_longer() => {
                id.resolve_address((*resolution)?)
            }
            RDMA_CM_EVENT_ROUTE_ERROR if timed_out && resolution.as_mut()?.wait_longer() => {
                id.resolve_route((*resolution)?)
            }
            RDMA_CM_EVENT_CONNECT_RESPONSE => {
                match self.join(id, parameters).and_then(|()| id.establish()) {
                    Ok(()) => return Some(Event::Connected(parameters.queue_pair)),
                    failed => failed,
                }
            }
            RDMA_CM_EVENT_ROUTE_RESOLVED => {
                self.connect_in_background(id.clone(), parameters.clone())
            }
            RDMA_CM_EVENT_ESTABLISHED => return Some(Event::Connected(parameters.queue_pair)),
            RDMA_CM_EVENT_DISCONNECTED => return Some(Event::Disconnected(parameters.queue_pair)),
            RDMA_CM_EVENT_ADDR_ERROR => reported("rdma_resolve_addr"),
            RDMA_CM_EVENT_ROUTE_ERROR => reported("rdma_resolve_route"),
            RDMA_CM_EVENT_CONNECT_ERROR | RDMA_CM_EVENT_UNREACHABLE | RDMA_CM_EVENT_REJECTED => {
                reported("rdma_connect")
            }
            _ => Ok(()),
        };
        step.err().map(|error| Event::ConnectionFailed(parameters.queue_pair, error))
    }

    /// Connects from a thread of its own, because siw does not return from `rdma_connect` until TCP
    /// has connected or given up, which can take two minutes. Destroying the id or the queue pair
    /// would wait as long, so the thread holds both.
    fn connect_in_background(&self, id: Arc<Id>, parameters: CmParameters) -> Result<()> {
        let state = self.state.clone();
        let connect = move || {
            let mut request = rdma_conn_param {
                private_data: parameters.private_data.as_ptr().cast(),
                private_data_len: parameters.private_data.len() as u8,
                ..parameters.parameters()
            };
            // SAFETY: the id is alive, and the library copies the private data.
            let code = unsafe { (id.channel.cm.rdma_connect)(id.raw, &mut request) };
            if let Err(error) = Error::check("rdma_connect", code) {
                let mut state = lock(&state);
                if state.connections.contains_key(&parameters.queue_pair) {
                    state.failures.push(Event::ConnectionFailed(parameters.queue_pair, error));
                }
            }
            drop(id);
            drop(parameters);
        };
        in_background("weft-cm-connect", connect).map(drop)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

/// See [`Device::cm_address`](crate::Device::call_address).
pub fn cm_address(address: &Address) -> Result<IpAddr> {
    if address.protocol != Protocol::InfiniBand {
        return Ok(address.ip());
    }
    let ip = Sysfs::of_this_host().and_then(|sysfs| sysfs.ip_over_infiniband(address.gid));
    ip.ok_or(Error { verb: "finding the port's IPoIB address", errno: libc::EADDRNOTAVAIL })
}

impl CmParameters {
    fn parameters(&self) -> rdma_conn_param {
        rdma_conn_param {
            responder_resources: self.depths.incoming,
            initiator_depth: self.depths.outgoing,
            retry_count: RETRIES,
            rnr_retry_count: RNR_RETRY_FOR_EVER,
            qp_num: self.queue_pair,
            ..Default::default()
        }
    }
}
