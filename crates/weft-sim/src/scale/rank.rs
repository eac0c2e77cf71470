//! One engine, on a network on which every frame takes one step.

use std::sync::mpsc::Sender;
use std::sync::{Mutex, MutexGuard};

use weft_core::collective::Backend;
use weft_core::datatype::Buffer;
use weft_core::engine::{Engine, Envelope, Pattern, Request, SendMode, Status};
use weft_core::{Peer, Result};
use weft_transport::{Capabilities, Post, Rma, Sink, Transport};

/// So that every message here is one frame, as a small one is on a real path.
const CAPABILITIES: Capabilities = Capabilities::new(1 << 20, 1 << 20, Rma::None);

pub struct Frame {
    pub from: Peer,
    pub to: Peer,
    kind: u8,
    bytes: Vec<u8>,
}

pub struct Port {
    me: Peer,
    network: Sender<Frame>,
}

impl Transport for Port {
    fn capabilities(&mut self, _: Peer) -> Capabilities {
        CAPABILITIES
    }

    fn try_send(&mut self, to: Peer, kind: u8, frame: impl weft_transport::Frame) -> Post {
        let mut bytes = vec![0; frame.size()];
        frame.write(&mut bytes);
        self.network.send(Frame { from: self.me, to, kind, bytes }).expect("the job is running");
        Post::Done
    }

    /// Frames come through [`Rank::deliver`].
    fn poll(&mut self, _: &mut impl Sink) -> bool {
        false
    }
}

pub struct Rank(Mutex<Engine<Port>>);

impl Rank {
    pub fn new(me: Peer, network: Sender<Frame>) -> Self {
        Self(Mutex::new(Engine::new(Port { me, network }, me, CAPABILITIES.eager)))
    }

    pub fn engine(&self) -> MutexGuard<'_, Engine<Port>> {
        self.0.lock().expect("there is one thread")
    }

    pub fn deliver(&self, frame: &Frame) {
        let mut engine = self.engine();
        engine.transport_and_sink().1.frame(frame.from, frame.kind, &frame.bytes);
        engine.progress();
    }
}

impl Backend for Rank {
    unsafe fn isend(&self, data: Buffer, to: Peer, envelope: Envelope) -> Request {
        // SAFETY: the trait requires `data` to outlive the request.
        unsafe { self.engine().isend(data, to, envelope, SendMode::Nonblocking) }
    }

    unsafe fn irecv(&self, data: Buffer, pattern: Pattern) -> Request {
        // SAFETY: the trait requires `data` to outlive the request.
        unsafe { self.engine().irecv(data, pattern) }
    }

    fn test(&self, request: Request, _: &std::task::Waker) -> Option<Result<Status>> {
        self.engine().test(request)
    }
}
