//! Shared memory between the processes of one host.
//!
//! A sender makes a ring on its first message and passes the descriptor through the receiver's
//! door. It needs no answer, and each direction has its own ring, so there is no race when both
//! sides start at once.

mod closing;
mod cross_memory;
mod door;
mod feed;
mod link;
mod long_frames;
mod mapping;
mod ring;
mod segment;
mod share;
mod shuttles;
mod single_copy;
mod stores;
mod transfers;

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{Ordering::SeqCst, fence};

use foldhash::HashMap;

use self::cross_memory::{AddressSpace, Beacon};
pub use self::door::Address;
use self::door::{Door, Letter};
use self::link::{HELP, Inbound, Link, WAYBILL};
pub use self::mapping::SharedMemory;
use self::ring::{INLINE, LINE, Reader, Writer};
use self::segment::{FRAME, STREAM_FRAME, Segment};
use self::single_copy::Copies;
use self::stores::Stores;
use crate::fault::Fault;
use crate::peer::{Peer, Peers, ProcessName};
use crate::post::{Capabilities, Path, Post, Sink, Way};
use crate::random::random;

/// Up to here two pipelined copies through the ring beat one through the kernel.
pub const CAPABILITIES: Capabilities = Capabilities { frame: FRAME, eager: 64 << 10 };

/// A large ring holds several such messages, which would lose a tenth of their time to a handshake.
const LARGE_RING_LIMITS: Capabilities = Capabilities { eager: 128 << 10, ..CAPABILITIES };

/// From here a read beats a ring that cannot hold many such messages.
const SHORTEST_READ: usize = 32 << 10;

/// Frames taken from one ring in one poll, so that a busy peer cannot starve the others.
const BATCH: usize = 64;

/// Names one peer's [`Link`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkId(u32);

pub struct Shm {
    me: ProcessName,
    door: Door,
    /// See [`segment::data_len`].
    ring_len: usize,
    is_crowded: bool,
    single_copy: bool,
    /// Boxed, because peers know its address.
    beacon_word: Box<u64>,
    links: Vec<Link>,
    link_of: HashMap<Peer, LinkId>,
    /// The places in `links` whose peers have been forgotten.
    vacant: Vec<LinkId>,
    /// Apart from `links`, so that an idle poll walks one small array.
    inbound: Vec<Inbound>,
    /// The link of the latest frame, and how many before it went the same way with no poll between.
    streak: (LinkId, u32),
    /// Where a frame is put together before it is stored past the cache.
    stage: Vec<u8>,
    copies: Copies,
    descriptors: HashMap<u64, OwnedFd>,
    /// This process finalizes, and has nothing of the program's left to send.
    pub is_draining: bool,
    fault: Option<Fault>,
}

impl Shm {
    pub fn open(
        me: ProcessName,
        local_ranks: usize,
        is_crowded: bool,
        single_copy: bool,
    ) -> Result<Self, Fault> {
        let door = Door::open().map_err(|error| failure(me, "open a local socket", error))?;
        Ok(Self {
            me,
            door,
            ring_len: segment::data_len(local_ranks),
            is_crowded,
            single_copy,
            beacon_word: Box::new(random()),
            links: Vec::new(),
            link_of: HashMap::default(),
            vacant: Vec::new(),
            inbound: Vec::new(),
            streak: (LinkId(0), 0),
            stage: Vec::new(),
            copies: Copies::default(),
            descriptors: HashMap::default(),
            is_draining: false,
            fault: None,
        })
    }

    pub fn address(&self) -> Address {
        self.door.address()
    }

    /// Readable when [`Self::service`] has work.
    pub fn control_fd(&self) -> BorrowedFd<'_> {
        self.door.door_fd()
    }

    /// Readable when a peer has answered [`Self::prepare_sleep`].
    pub fn data_fd(&self) -> BorrowedFd<'_> {
        self.door.bell_fd()
    }

    pub fn link(&self, peer: Peer) -> Option<LinkId> {
        self.link_of.get(&peer).copied()
    }

    pub fn introduce(&mut self, peer: Peer, address: Address) -> LinkId {
        *self.link_of.entry(peer).or_insert_with(|| {
            if let Some(id) = self.vacant.pop() {
                self.links[id.0 as usize] = Link::new(peer, address);
                return id;
            }
            self.links.push(Link::new(peer, address));
            LinkId(self.links.len() as u32 - 1)
        })
    }

    #[inline(always)]
    pub fn try_send(
        &mut self,
        id: LinkId,
        kind: u8,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Post {
        self.ensure_ring(id);
        if len > INLINE {
            return self.try_send_outside_cell(id, kind, len, fill);
        }
        self.push(
            id,
            kind.into(),
            len,
            #[inline(always)]
            |slot, _| fill(slot),
        )
    }

    /// Refuses the frame if the peer has no ring from us yet.
    #[inline(always)]
    pub fn push(
        &mut self,
        id: LinkId,
        label: u16,
        len: usize,
        fill: impl FnOnce(&mut [u8], &mut Stores),
    ) -> Post {
        let link = &mut self.links[id.0 as usize];
        let Some(writer) = &link.outbound else { return Post::Again };
        let streak = if self.streak.0 == id { self.streak.1 } else { 0 };
        writer.run_ahead(streak);
        self.streak = (id, streak.wrapping_add(1));
        link.push(&self.door, label, len, fill)
    }

    #[inline(always)]
    fn ensure_ring(&mut self, id: LinkId) {
        if self.links[id.0 as usize].outbound.is_none() {
            self.connect(id);
        }
    }

    #[cold]
    fn connect(&mut self, id: LinkId) {
        let link = &mut self.links[id.0 as usize];
        let ring = link.undelivered.take().map_or_else(|| Segment::create(self.ring_len), Ok);
        let (segment, descriptor) = match ring {
            Ok(ring) => ring,
            Err(error) => return self.fail("make a shared-memory ring", error),
        };
        let post = self.send_letter(id, true, 0, descriptor.as_fd());
        let link = &mut self.links[id.0 as usize];
        match post {
            Post::Done => {
                // SAFETY: the link keeps the segment, which only its peer has been given.
                unsafe { link.shuttles.add_own(segment.depot()) };
                link.outbound = Some(Writer::new(segment));
            }
            Post::Again => link.undelivered = Some((segment, descriptor)),
        }
    }

    /// Gives the peer a copy of `descriptor`, which it takes by `label`.
    pub fn pass_descriptor(&mut self, id: LinkId, label: u64, descriptor: BorrowedFd) -> Post {
        self.send_letter(id, false, label, descriptor)
    }

    pub fn take_descriptor(&mut self, label: u64) -> Option<OwnedFd> {
        self.descriptors.remove(&label)
    }

    fn send_letter(&mut self, id: LinkId, is_ring: bool, label: u64, fd: BorrowedFd) -> Post {
        let letter = Letter {
            from: self.me,
            reply_to: self.address(),
            beacon: Beacon::new(&self.beacon_word),
            is_ring: is_ring.into(),
            label,
        };
        let link = &self.links[id.0 as usize];
        match self.door.send(&link.address, letter, fd) {
            Ok(true) => return Post::Done,
            Ok(false) => {}
            // A process of another job, or one that finalizes with this one, may end once it has
            // sent its last message. It does not need the credit that we return for that.
            Err(error)
                if (link.is_foreign || self.is_draining)
                    && error.kind() == io::ErrorKind::ConnectionRefused =>
            {
                return Post::Done;
            }
            Err(error) => self.fault = Some(Fault::local_peer(self.me.rank, link.peer, error)),
        }
        Post::Again
    }

    /// Takes in what has come through the door. True if anything had.
    pub fn service(&mut self, peers: &mut Peers) -> bool {
        let mut any = false;
        loop {
            let admitted = match self.door.receive() {
                Ok(None) => return any,
                Ok(Some((letter, descriptor))) => self.admit(&letter, descriptor, peers),
                Err(error) => Err(error),
            };
            any = true;
            if let Err(error) = admitted {
                self.fail("accept a peer's shared memory", error);
                return any;
            }
        }
    }

    fn admit(&mut self, letter: &Letter, descriptor: OwnedFd, peers: &mut Peers) -> io::Result<()> {
        if letter.is_ring == 0 {
            self.descriptors.insert(letter.label, descriptor);
            return Ok(());
        }
        let peer = peers.intern(letter.from).ok_or(io::ErrorKind::InvalidData)?;
        let reader = Reader::new(Segment::open(descriptor.as_fd())?);
        let link = self.introduce(peer, letter.reply_to).0 as usize;
        self.links[link].memory = self.single_copy.then(|| AddressSpace::new(letter.beacon));
        self.links[link].is_foreign = letter.from.job != self.me.job;
        // SAFETY: the peer made the segment for us alone, and `inbound` keeps it as long as `links`.
        unsafe { self.links[link].shuttles.add_peers(reader.memory.depot()) };
        self.inbound.push(Inbound { reader, peer, link: link as u32 });
        Ok(())
    }

    #[inline(always)]
    pub fn poll(&mut self, sink: &mut impl Sink) -> bool {
        self.streak.1 = 0;
        let mut any = self.take_frames(sink);
        if !self.copies.is_idle() {
            any |= self.copy(sink);
        }
        if let Some(fault) = &self.fault {
            fault.report(sink);
        }
        any
    }

    #[inline(always)]
    fn take_frames(&mut self, sink: &mut impl Sink) -> bool {
        let mut any = false;
        for inbound in &mut self.inbound {
            let (peer, mut help, mut taken) = (inbound.peer, None, 0);
            while inbound.reader.pop(
                #[inline(always)]
                |label, bytes| {
                    let link = inbound.link as usize;
                    let (label, frame) = match label {
                        0..HELP => (label, bytes),
                        WAYBILL => self.links[link].shuttles.receive(bytes),
                        HELP => return help = single_copy::parse_request(bytes),
                        _ => (label, bytes),
                    };
                    match u8::try_from(label) {
                        Ok(kind) => sink.frame(peer, kind, frame),
                        Err(_) => self.copies.handle(link, label, frame),
                    }
                },
            ) {
                taken += 1;
                if taken == BATCH || sink.is_satisfied() {
                    break;
                }
            }
            if taken == 0 {
                continue;
            }
            any = true;
            let (segment, link) = (&inbound.reader.memory, inbound.link as usize);
            if let Some(job) = help {
                single_copy::help(&job, segment, &mut self.links[link]);
            }
            if segment.writer().needs_waking() {
                self.door.ring(&self.links[link].address);
            }
        }
        any
    }

    #[inline(always)]
    pub fn is_idle(&mut self) -> bool {
        self.streak.1 = 0;
        self.copies.is_idle()
            && self.fault.is_none()
            && self.inbound.iter_mut().all(|inbound| inbound.reader.is_empty())
    }

    #[inline(always)]
    pub fn capabilities(&self) -> Capabilities {
        if self.has_large_rings() { LARGE_RING_LIMITS } else { CAPABILITIES }
    }

    /// The ring holds several, so that neither end waits for the other.
    pub fn stream_frame(&self) -> usize {
        (self.ring_len / 8 + LINE).clamp(FRAME, STREAM_FRAME)
    }

    /// Two cores that copy into and out of a large ring at once beat the kernel, which pins each
    /// page. The small rings of a host with many ranks make the sender wait for the receiver.
    pub fn faster_way(&self, len: usize) -> Option<Way> {
        if self.has_large_rings() {
            return Some(Way::Frames);
        }
        (self.single_copy && len >= SHORTEST_READ).then_some(Way::Read)
    }

    fn has_large_rings(&self) -> bool {
        segment::is_large(self.ring_len)
    }

    /// Asks every peer to ring our bell when it next gives us something to do. False if one
    /// already has.
    pub fn prepare_sleep(&mut self) -> bool {
        self.ask_to_be_woken(true);
        fence(SeqCst);
        let frame_waits = self.inbound.iter().any(|inbound| inbound.reader.has_frame());
        let room_waits = self.links.iter_mut().fold(false, |any, link| any | link.take_new_room());
        !(frame_waits || room_waits || self.copies.can_advance(&self.links) || self.fault.is_some())
    }

    /// Withdraws [`Self::prepare_sleep`]'s request.
    pub fn stay_awake(&mut self) {
        self.ask_to_be_woken(false);
    }

    /// Quiets [`Self::data_fd`], and says whether it was readable.
    pub fn silence(&mut self) -> bool {
        self.door.silence()
    }

    fn ask_to_be_woken(&self, asleep: bool) {
        for inbound in &self.inbound {
            inbound.reader.memory.reader().set(asleep);
        }
        for link in &self.links {
            if let Some(writer) = &link.outbound {
                writer.memory.writer().set(asleep && link.waits_for_reader());
            }
        }
    }

    pub fn paths(&self) -> impl Iterator<Item = Path> {
        self.link_of.values().map(|id| {
            let link = &self.links[id.0 as usize];
            let detail = match link.memory.as_ref().and_then(AddressSpace::known_reachable) {
                Some(false) => "the kernel forbids single copy",
                _ if !self.single_copy => "single copy is switched off",
                _ => "",
            };
            Path { peer: link.peer, transport: "shm", detail: detail.to_owned() }
        })
    }

    fn fail(&mut self, attempt: &str, error: io::Error) {
        self.fault.get_or_insert_with(|| failure(self.me, attempt, error));
    }
}

fn failure(me: ProcessName, attempt: &str, error: io::Error) -> Fault {
    Fault::system(format!("rank {}", me.rank), attempt, error)
}
