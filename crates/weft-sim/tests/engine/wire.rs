//! A transport in memory whose every choice comes from a seed.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::task::Poll;

use weft_sim::Dice;
use weft_transport::{
    Access, Advice, Capabilities, Frame, Memory, Peer, Pieces, Post, RemoteKey, Rma, Sink, Token,
    Transport,
};

pub const FRAME: usize = 256;
pub const EAGER: usize = 1000;
pub const COOPERATIVE: Rma = Rma::Cma { is_pipeline_faster: true };
const FRAMES_IN_FLIGHT: usize = 6;

type Frames = VecDeque<(u8, Vec<u8>)>;

pub struct Network {
    pub dice: Dice,
    /// By receiver, then by sender.
    pub frames: Vec<Vec<Frames>>,
    /// By the first word of the key.
    pub registered: HashMap<u32, Memory>,
    keys: u32,
    /// The reads that have succeeded under the key to a piece.
    pub pieces_read: usize,
    pub rma: Rma,
    /// The reads that have succeeded.
    pub bytes_read: usize,
    reads: HashMap<Peer, Vec<(RemoteKey, usize, Memory, Token)>>,
}

impl Network {
    pub fn new(seed: u64, ranks: usize) -> Rc<RefCell<Self>> {
        let frames = vec![vec![Frames::new(); ranks]; ranks];
        let (registered, reads) = Default::default();
        let rma = [Rma::Rdma, COOPERATIVE][seed as usize % 2];
        Rc::new(RefCell::new(Self {
            dice: Dice(seed),
            frames,
            registered,
            keys: 0,
            pieces_read: 0,
            rma,
            bytes_read: 0,
            reads,
        }))
    }
}

pub struct Wire {
    pub me: Peer,
    pub network: Rc<RefCell<Network>>,
}

impl Transport for Wire {
    fn capabilities(&mut self, _: Peer) -> Capabilities {
        Capabilities::new(FRAME, EAGER, self.network.borrow().rma)
    }

    fn try_send(&mut self, peer: Peer, kind: u8, frame: impl Frame) -> Post {
        assert!(frame.size() <= FRAME && peer != self.me);
        let network = &mut *self.network.borrow_mut();
        let frames = &mut network.frames[peer.index()][self.me.index()];
        if frames.len() == FRAMES_IN_FLIGHT || network.dice.roll(4) == 0 {
            return Post::Again;
        }
        let mut bytes = vec![0xee; frame.size()];
        frame.write(&mut bytes);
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
            let (rkey, offset, into, token) = reads.swap_remove(network.dice.roll(reads.len()));
            let succeeded = network.dice.roll(4) > 0;
            let moved = if succeeded { into.len() } else { into.len() / 2 };
            network.bytes_read += if succeeded { moved } else { 0 };
            network.pieces_read += usize::from(succeeded && rkey.key[1] == Access::ReadOnce as u32);
            // SAFETY: the source is still registered, and `into` is lent until the token is reported.
            unsafe {
                into.copy_from(network.registered[&rkey.key[0]].slice(offset..offset + moved))
            };
            sink.transfer_ended(token, succeeded);
        }
        true
    }

    fn advise(&mut self, _: Peer, _: Memory) -> Advice {
        let Network { dice, rma: Rma::Rdma, .. } = &mut *self.network.borrow_mut() else {
            return Advice::READ;
        };
        let pieces =
            (!dice.one_in(4)).then(|| Pieces::new(1 + dice.roll(3), 1 + dice.roll(2), 0.7));
        let (is_reused, prefers_eager) = (dice.one_in(2), dice.one_in(8));
        Advice { is_reused, may_register: !dice.one_in(8), pieces, prefers_eager }
    }

    unsafe fn register(&mut self, _: Peer, memory: Memory, access: Access) -> Option<RemoteKey> {
        let network = &mut *self.network.borrow_mut();
        let mut rkey = RemoteKey { len: memory.len() as u64, ..RemoteKey::default() };
        network.keys += 1;
        (rkey.key[0], rkey.key[1]) = (network.keys, access as u32);
        (network.dice.roll(4) > 0).then(|| {
            network.registered.insert(network.keys, memory);
            rkey
        })
    }

    fn poll_key(&mut self, _: Peer, rkey: &mut RemoteKey) -> Poll<bool> {
        let Network { dice, rma: Rma::Rdma, .. } = &mut *self.network.borrow_mut() else {
            return Poll::Ready(true);
        };
        if dice.one_in(3) { Poll::Ready(!rkey.key[0].is_multiple_of(8)) } else { Poll::Pending }
    }

    fn deregister(&mut self, _: Peer, rkey: &RemoteKey) {
        assert!(self.network.borrow_mut().registered.remove(&rkey.key[0]).is_some());
    }

    unsafe fn read(
        &mut self,
        _: Peer,
        rkey: &RemoteKey,
        offset: usize,
        into: Memory,
        token: Token,
    ) -> bool {
        let network = &mut *self.network.borrow_mut();
        let accepted = network.dice.roll(4) > 0;
        let read = accepted.then_some((*rkey, offset, into, token));
        network.reads.entry(self.me).or_default().extend(read);
        accepted
    }
}
