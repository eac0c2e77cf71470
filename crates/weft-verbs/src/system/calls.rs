//! iWARP connections, made through librdmacm for queue pairs that already exist.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::RawFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{ptr, thread};

use socket2::SockAddr;

use super::objects::{RawQueuePair, set_nonblocking};
use crate::error::{Error, Result};
use crate::seam::{Event, ReadDepths};
use crate::sys::cm::*;
use crate::sys::ibv::ibv_context;

const RESOLVE_MILLISECONDS: i32 = 2000;

/// A full backlog rejects callers. The kernel lowers this to its own limit.
const BACKLOG: i32 = 4096;

/// The connections of one device.
pub struct Calls {
    channel: Arc<Channel>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    listeners: HashMap<IpAddr, (Id, u16)>,
    /// By queue pair number.
    calls: HashMap<u32, Call>,
    /// Left by the threads of `dial`.
    failures: Vec<Event>,
}

/// The id goes first: it holds the queue pair in the kernel, and some drivers wait for it to let go.
struct Call {
    /// `None` while the peer has yet to call.
    id: Option<Arc<Id>>,
    terms: Terms,
}

#[derive(Clone)]
pub struct Terms {
    pub queue_pair: u32,
    pub _keep_alive: Arc<RawQueuePair>,
    pub proof: [u8; 16],
    pub depths: ReadDepths,
    pub traffic_class: u8,
}

impl Calls {
    pub fn new(cm: &'static Cm) -> Result<Self> {
        // SAFETY: the call has no preconditions.
        let raw = unsafe { (cm.rdma_create_event_channel)() };
        let channel = Channel { cm, raw: Error::check_pointer("rdma_create_event_channel", raw)? };
        let calls = Self { channel: Arc::new(channel), state: Arc::default() };
        // SAFETY: the channel is open.
        unsafe { set_nonblocking(calls.fd()) }?;
        Ok(calls)
    }

    pub fn fd(&self) -> RawFd {
        // SAFETY: the channel is alive.
        unsafe { (*self.channel.raw).fd }
    }

    /// librdmacm's context on the device that has the address `ip`, or null.
    pub fn context_at(&self, ip: IpAddr) -> Result<*mut ibv_context> {
        let id = Id::new(&self.channel)?;
        id.bind(ip)?;
        // SAFETY: the id is alive.
        Ok(unsafe { (*id.raw).verbs })
    }

    pub fn expect(&self, at: IpAddr, terms: Terms) -> Result<u16> {
        let mut state = self.state();
        let port = match state.listeners.get(&at) {
            Some(&(_, port)) => port,
            None => {
                let id = Id::new(&self.channel)?;
                id.set_traffic_class(terms.traffic_class)?;
                id.bind(at)?;
                let cm = self.channel.cm;
                // SAFETY: the id is alive.
                let port = unsafe {
                    Error::check("rdma_listen", (cm.rdma_listen)(id.raw, BACKLOG))?;
                    u16::from_be((cm.rdma_get_src_port)(id.raw))
                };
                state.listeners.insert(at, (id, port));
                port
            }
        };
        state.calls.insert(terms.queue_pair, Call { terms, id: None });
        Ok(port)
    }

    pub fn call(&self, from: IpAddr, to: SocketAddr, terms: Terms) -> Result<()> {
        let id = Id::new(&self.channel)?;
        id.set_traffic_class(terms.traffic_class)?;
        let (from, to) = (SockAddr::from(SocketAddr::new(from, 0)), SockAddr::from(to));
        let resolve = self.channel.cm.rdma_resolve_addr;
        // SAFETY: the id is alive, and the library copies the addresses.
        Error::check("rdma_resolve_addr", unsafe {
            resolve(id.raw, from.as_ptr().cast(), to.as_ptr().cast(), RESOLVE_MILLISECONDS)
        })?;
        self.state().calls.insert(terms.queue_pair, Call { terms, id: Some(Arc::new(id)) });
        Ok(())
    }

    pub fn hang_up(&self, queue_pair: u32) {
        let mut state = self.state();
        state.calls.remove(&queue_pair);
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
            let (event, proof) = unsafe {
                if (cm.rdma_get_cm_event)(self.channel.raw, &mut raw) != 0 {
                    return self.state().failures.pop();
                }
                let event = *raw;
                let has_proof = event.event == RDMA_CM_EVENT_CONNECT_REQUEST
                    && event.conn.private_data_len >= 16;
                let proof = has_proof.then(|| event.conn.private_data.cast::<[u8; 16]>().read());
                (cm.rdma_ack_cm_event)(raw);
                (event, proof)
            };
            let outcome = match event.event {
                RDMA_CM_EVENT_CONNECT_REQUEST => {
                    self.answer(Id { channel: self.channel.clone(), raw: event.id }, proof)
                }
                RDMA_CM_EVENT_DEVICE_REMOVAL => Some(Event::DeviceFailed),
                _ => self.advance(&event),
            };
            if outcome.is_some() {
                return outcome;
            }
        }
    }

    /// Dropping the id rejects a caller without a proof that we are waiting for.
    fn answer(&self, id: Id, proof: Option<[u8; 16]>) -> Option<Event> {
        let proof = u128::from_ne_bytes(proof?);
        let mut state = self.state();
        let is_awaited =
            |call: &&mut Call| call.id.is_none() && u128::from_ne_bytes(call.terms.proof) == proof;
        let call = state.calls.values_mut().find(is_awaited)?;
        let mut parameters = call.terms.parameters();
        // SAFETY: the id is alive, and has a request waiting.
        let code = unsafe { (self.channel.cm.rdma_accept)(id.raw, &mut parameters) };
        let error = Error::check("rdma_accept", code).err();
        call.id = Some(Arc::new(id));
        Some(Event::ConnectionFailed(call.terms.queue_pair, error?))
    }

    fn advance(&self, event: &rdma_cm_event) -> Option<Event> {
        let cm = self.channel.cm;
        let state = self.state();
        let has_id = |call: &&Call| call.id.as_ref().is_some_and(|id| id.raw == event.id);
        let Call { id: Some(id), terms } = state.calls.values().find(has_id)? else { return None };
        let reported = |verb| {
            let errno = if event.status < 0 { -event.status } else { libc::ECONNREFUSED };
            Err(Error { verb, errno })
        };
        let step = match event.event {
            // SAFETY: the id is alive.
            RDMA_CM_EVENT_ADDR_RESOLVED => Error::check("rdma_resolve_route", unsafe {
                (cm.rdma_resolve_route)(event.id, RESOLVE_MILLISECONDS)
            }),
            RDMA_CM_EVENT_ROUTE_RESOLVED => self.dial(id.clone(), terms.clone()),
            RDMA_CM_EVENT_ESTABLISHED => return Some(Event::Connected(terms.queue_pair)),
            RDMA_CM_EVENT_DISCONNECTED => return Some(Event::Disconnected(terms.queue_pair)),
            RDMA_CM_EVENT_ADDR_ERROR => reported("rdma_resolve_addr"),
            RDMA_CM_EVENT_ROUTE_ERROR => reported("rdma_resolve_route"),
            RDMA_CM_EVENT_CONNECT_ERROR | RDMA_CM_EVENT_UNREACHABLE | RDMA_CM_EVENT_REJECTED => {
                reported("rdma_connect")
            }
            _ => Ok(()),
        };
        step.err().map(|error| Event::ConnectionFailed(terms.queue_pair, error))
    }

    /// Connects from a thread of its own, because siw does not return from `rdma_connect` until TCP
    /// has connected or given up, which can take two minutes. Destroying the id or the queue pair
    /// would wait as long, so the thread holds both.
    fn dial(&self, id: Arc<Id>, terms: Terms) -> Result<()> {
        let state = self.state.clone();
        let connect = move || {
            let mut parameters = rdma_conn_param {
                private_data: terms.proof.as_ptr().cast(),
                private_data_len: terms.proof.len() as u8,
                ..terms.parameters()
            };
            // SAFETY: the id is alive, and the library copies the private data.
            let code = unsafe { (id.channel.cm.rdma_connect)(id.raw, &mut parameters) };
            if let Err(error) = Error::check("rdma_connect", code) {
                let mut state = lock(&state);
                if state.calls.contains_key(&terms.queue_pair) {
                    state.failures.push(Event::ConnectionFailed(terms.queue_pair, error));
                }
            }
            drop(id);
            drop(terms);
        };
        thread::Builder::new().name("weft-dial".to_owned()).spawn(connect).map(drop).map_err(
            |error| Error {
                verb: "pthread_create",
                errno: error.raw_os_error().unwrap_or(libc::EAGAIN),
            },
        )
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Terms {
    fn parameters(&self) -> rdma_conn_param {
        rdma_conn_param {
            responder_resources: self.depths.incoming,
            initiator_depth: self.depths.outgoing,
            qp_num: self.queue_pair,
            ..Default::default()
        }
    }
}

struct Channel {
    cm: &'static Cm,
    raw: *mut rdma_event_channel,
}

// SAFETY: librdmacm is thread-safe.
unsafe impl Send for Channel {}
// SAFETY: as above.
unsafe impl Sync for Channel {}

impl Drop for Channel {
    fn drop(&mut self) {
        // SAFETY: every id holds the channel, so they are gone.
        unsafe { (self.cm.rdma_destroy_event_channel)(self.raw) };
    }
}

struct Id {
    channel: Arc<Channel>,
    raw: *mut rdma_cm_id,
}

// SAFETY: librdmacm is thread-safe.
unsafe impl Send for Id {}
// SAFETY: as above.
unsafe impl Sync for Id {}

impl Id {
    fn new(channel: &Arc<Channel>) -> Result<Self> {
        let mut raw = ptr::null_mut();
        // SAFETY: the channel is alive.
        Error::check("rdma_create_id", unsafe {
            (channel.cm.rdma_create_id)(channel.raw, &mut raw, ptr::null_mut(), RDMA_PS_TCP)
        })?;
        Ok(Self { channel: channel.clone(), raw })
    }

    fn bind(&self, ip: IpAddr) -> Result<()> {
        let address = SockAddr::from(SocketAddr::new(ip, 0));
        // SAFETY: the id is alive, and the library copies the address.
        Error::check("rdma_bind_addr", unsafe {
            (self.channel.cm.rdma_bind_addr)(self.raw, address.as_ptr().cast())
        })
    }

    fn set_traffic_class(&self, mut class: u8) -> Result<()> {
        if class == 0 {
            return Ok(());
        }
        let set = self.channel.cm.rdma_set_option;
        // SAFETY: the id is alive, and this option is one byte.
        Error::check("rdma_set_option", unsafe {
            set(self.raw, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, (&raw mut class).cast(), 1)
        })
    }
}

impl Drop for Id {
    fn drop(&mut self) {
        // SAFETY: the id is ours, and every event is acknowledged as soon as it is read.
        unsafe { (self.channel.cm.rdma_destroy_id)(self.raw) };
    }
}
