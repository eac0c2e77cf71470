//! Frames from a peer, at an engine that has sends and receives under way. Each is a byte for its
//! kind, a byte for its length, and its content.
#![no_main]

use weft_core::datatype::Buffer;
use weft_core::engine::CreditLimits;
use weft_core::process::{Context, Engine, Envelope, Pattern, SendMode};
use weft_transport::{Capabilities, Frame, Peer, Post, Rma, Sink, Transport};

const PEER: Peer = Peer(1);
const GUARD: u8 = 0xa5;

/// Delivers one frame at each poll, and takes whatever is sent.
struct Script<'a>(&'a [u8]);

impl Transport for Script<'_> {
    fn capabilities(&mut self, _: Peer) -> Capabilities {
        Capabilities::new(256, 300, Rma::None)
    }

    fn try_send(&mut self, _: Peer, _: u8, frame: impl Frame) -> Post {
        frame.write(&mut [0; 256][..frame.size()]);
        Post::Done
    }

    fn poll(&mut self, sink: &mut impl Sink) -> bool {
        let [kind, len, rest @ ..] = std::mem::take(&mut self.0) else { return false };
        let (frame, rest) = rest.split_at(rest.len().min(usize::from(*len)));
        sink.frame(PEER, *kind, frame);
        self.0 = rest;
        true
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (sent, mut received) = ([1; 1000], [[GUARD; 512]; 2]);
    let mut engine = Engine::new(Script(bytes), Peer(0), CreditLimits::of_job(1 << 16, 64));
    let context = Context(0);
    for (len, mode) in [(8, SendMode::Synchronous), (1000, SendMode::Nonblocking)] {
        let envelope = Envelope { context, source: 0, tag: 0 };
        // SAFETY: `sent` outlives the engine.
        unsafe { engine.isend(Buffer::from_bytes(&sent[..len]), PEER, envelope, mode) };
    }
    for (memory, tag) in received.iter_mut().zip([Some(0), None]) {
        let buffer = Buffer::from_bytes_mut(&mut memory[..100]);
        // SAFETY: `received` is left alone until the engine is gone.
        unsafe { engine.irecv(buffer, Pattern { context, source: None, tag }) };
    }
    // A rank ends its job at the first notice of a fault.
    while !engine.transport().0.is_empty() && engine.diagnostics().is_empty() {
        engine.progress();
    }
    drop(engine);
    assert!(received.iter().all(|memory| memory[100..].iter().all(|&byte| byte == GUARD)));
});
