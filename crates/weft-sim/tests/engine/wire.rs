//! A transport in memory whose every choice comes from a seed.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet, VecDeque};
use std::rc::Rc;

use weft_sim::Dice;
use weft_transport::{Access, Capabilities, Peer, Post, RemoteKey, Sink, Token, Transport};

pub const CAPABILITIES: Capabilities = Capabilities { frame: 256, eager: 1000 };
const FRAMES_IN_FLIGHT: usize = 6;

type Frames = VecDeque<(u8, Vec<u8>)>;

pub struct Network {
    pub dice: Dice,
    /// By receiver, then by sender.
    pub frames: Vec<Vec<Frames>>,
    pub exposed: HashSet<u64>,
    reads: HashMap<Peer, Vec<(RemoteKey, *mut u8, usize, Token)>>,
}

impl Network {
    pub fn new(seed: u64, ranks: usize) -> Rc<RefCell<Self>> {
        let frames = vec![vec![Frames::new(); ranks]; ranks];
        let (exposed, reads) = Default::default();
        Rc::new(RefCell::new(Self { dice: Dice(seed), frames, exposed, reads }))
    }
}

pub struct Wire {
    pub me: Peer,
    pub network: Rc<RefCell<Network>>,
}

impl Transport for Wire {
    fn capabilities(&mut self, _: Peer) -> Capabilities {
        CAPABILITIES
    }

    fn try_send(&mut self, peer: Peer, kind: u8, len: usize, fill: impl FnOnce(&mut [u8])) -> Post {
        assert!(len <= CAPABILITIES.frame && peer != self.me);
        let network = &mut *self.network.borrow_mut();
        let frames = &mut network.frames[peer.index()][self.me.index()];
        if frames.len() == FRAMES_IN_FLIGHT || network.dice.roll(4) == 0 {
            return Post::Again;
        }
        let mut bytes = vec![0xee; len];
        fill(&mut bytes);
        frames.push_back((kind, bytes));
        Post::Done
    }

    fn poll(&mut self, sink: &mut impl Sink) -> bool {
        let network = &mut *self.network.borrow_mut();
        for (from, frames) in network.frames[self.me.index()].iter_mut().enumerate() {
            for (kind, bytes) in frames.drain(..network.dice.roll(frames.len() + 1)) {
                sink.frame(Peer(from as u32), kind, &bytes);
            }
        }
        let reads = network.reads.entry(self.me).or_default();
        if !reads.is_empty() {
            let (rkey, into, len, token) = reads.swap_remove(network.dice.roll(reads.len()));
            assert!(network.exposed.contains(&rkey.address) && len as u64 <= rkey.len);
            let succeeded = network.dice.roll(4) > 0;
            let moved = if succeeded { len } else { len / 2 };
            // SAFETY: the source is still exposed, and the reader vouched for `into`.
            unsafe { std::ptr::copy(rkey.address as *const u8, into, moved) };
            sink.transfer_ended(token, succeeded);
        }
        true
    }

    unsafe fn register(
        &mut self,
        _: Peer,
        address: *mut u8,
        len: usize,
        _: Access,
    ) -> Option<RemoteKey> {
        let network = &mut *self.network.borrow_mut();
        let rkey = RemoteKey { address: address as u64, len: len as u64, ..RemoteKey::default() };
        (network.dice.roll(4) > 0 && network.exposed.insert(rkey.address)).then_some(rkey)
    }

    fn deregister(&mut self, _: Peer, rkey: &RemoteKey) {
        assert!(self.network.borrow_mut().exposed.remove(&rkey.address));
    }

    unsafe fn read(
        &mut self,
        _: Peer,
        rkey: &RemoteKey,
        _: usize,
        into: *mut u8,
        len: usize,
        token: Token,
    ) -> bool {
        let network = &mut *self.network.borrow_mut();
        let accepted = network.dice.roll(4) > 0;
        network
            .reads
            .entry(self.me)
            .or_default()
            .extend(accepted.then_some((*rkey, into, len, token)));
        accepted
    }

    unsafe fn write(
        &mut self,
        _: Peer,
        _: &RemoteKey,
        _: usize,
        _: *const u8,
        _: usize,
        _: Token,
    ) -> bool {
        false
    }
}
