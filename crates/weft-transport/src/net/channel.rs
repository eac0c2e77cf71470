//! Everything about one peer: its frames, its connection, and the route that the frames take.

use std::collections::VecDeque;
use std::io;
use std::net::IpAddr;
use std::time::Instant;

use zerocopy::IntoBytes;

use super::address::Contact;
use super::black_hole::BlackHoleMonitor;
use super::budget::Usage;
use super::bulk::{Bulk, IncomingChunk};
use super::datagram::{Datagram, DatagramState, Phase, Timeout};
use super::input::{Input, Reader, StreamError};
use super::liveness::{AckTimer, KeepaliveMonitor, SilenceMonitor, StallMonitor};
use super::os::Socket;
use super::output::{Flushed, Output};
use super::record::{Class, Header, Malformed, Span, take_record};
use super::sequence::Sequencer;
use crate::fault::RdmaRequired;
use crate::link::{Link, LinkFailure, Pool};
use crate::peer::Peer;
use crate::post::Sink;

/// The path that our frames take. The peer's may take another for a while.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// Frames wait for a connection, or for the link to say whether it has a path.
    Held,
    Datagram,
    Link,
    Tcp,
    /// The link has a path again. No new frame is taken until TCP has delivered the old ones.
    FailingBack,
    /// The peer has closed, or cannot be reached. Frames are dropped.
    Closed,
}

/// The state of our end of the link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkState {
    Closed,
    /// Closed, and we have told the peer. It opens again when the peer says the same.
    Closing,
    Open,
}

/// An event that changes a channel's route or connection. It is queued until neither is in use.
#[derive(Debug)]
pub enum ChannelEvent {
    LinkMessage(Vec<u8>),
    LinkReady(String),
    LinkFailed(LinkFailure),
    LinkBroken,
    LinkMalformed(Malformed),
    /// The peer has closed its end of the link.
    LinkClosed,
    /// The peer has closed its datagrams.
    DatagramsClosed,
    /// Datagrams have been acknowledged for the first time, or after a time-out.
    DatagramsAnswered,
    DatagramsTimedOut(Timeout),
    /// The two forms of [`Class::Demote`].
    DemotionRequest,
    Demoted,
    /// The request and the reply of a [`Class::Check`].
    CheckRequest,
    CheckReply(u32),
    /// TCP has delivered all that it was given.
    TcpDrained,
    /// The link has not come back in time.
    LinkTimedOut,
    Close,
    StreamError(StreamError),
}

pub type EventQueue = VecDeque<(Peer, ChannelEvent)>;

impl ChannelEvent {
    /// Whether it is obsolete once our end of the link has been closed.
    pub fn is_from_link(&self) -> bool {
        matches!(
            self,
            Self::LinkReady(_) | Self::LinkFailed(_) | Self::LinkBroken | Self::LinkMalformed(_)
        )
    }
}

/// An authenticated connection.
pub struct Stream {
    pub socket: Box<dyn Socket>,
    pub output: Output,
    pub input: Input,
    pub is_blocked: bool,
    /// `None` while the connection is idle, and sends none.
    pub keepalive: Option<KeepaliveMonitor>,
    pub usage: Usage,
}

impl Stream {
    pub fn new(socket: Box<dyn Socket>) -> Self {
        let ((input, usage), keepalive) = (Default::default(), Some(KeepaliveMonitor::default()));
        Self { socket, output: Output::new(), input, is_blocked: false, keepalive, usage }
    }
}

/// The time without a connection: since one ended, or since the first connect that failed began.
pub struct Disconnection {
    pub at: Instant,
    /// What ended it, if there was one.
    pub cause: Option<io::Error>,
    /// By the last connect.
    pub was_refused: bool,
    pub is_reported: bool,
}

impl Disconnection {
    pub fn new(at: Instant, cause: Option<io::Error>) -> Self {
        Self { at, cause, was_refused: false, is_reported: false }
    }
}

pub struct Channel {
    pub peer: Peer,
    pub contact: Contact,
    pub route: Route,
    pub link_state: LinkState,
    /// What the open link has reported, while frames cannot yet leave the datagrams for it.
    pub is_link_ready: bool,
    pub link_failure: Option<Box<LinkFailure>>,
    pub datagrams: DatagramState,
    pub frames: Sequencer,
    pub bulk: Bulk,
    pub stream: Option<Box<Stream>>,
    /// The number of the newest connection, which both ends agree on. The first is 1.
    pub generation: u32,
    /// The peer's address on that connection.
    pub peer_ip: Option<IpAddr>,
    pub disconnection: Option<Disconnection>,
    pub stall: StallMonitor,
    pub silence: SilenceMonitor,
    pub ack_timer: AckTimer,
    pub black_hole: BlackHoleMonitor,
    pub left_link_at: Option<Instant>,
    /// Without TCP: when the path counts as lost unless the link comes back, and why it is down.
    pub link_deadline: Option<(Instant, Box<RdmaRequired>)>,
    /// The devices that each transport last used. That of TCP is empty if RDMA has since.
    pub link_detail: String,
    pub tcp_detail: String,
    /// Ask for an acknowledgement once every frame has left.
    pub wants_ack: bool,
    /// The two have a link that needs no connection.
    pub is_connectionless: bool,
    /// That link had reads or writes under way at the last tick.
    pub has_direct_transfers: bool,
    /// The peer is of another job. No launcher would report its end, so its connection is kept.
    pub is_foreign: bool,
    /// The peer is of another job, and one of the two has no more use for the other.
    pub is_released: bool,
    /// It is in the list of channels with something to send.
    pub is_pending: bool,
    /// It is not in the list of channels that timers visit.
    pub is_resting: bool,
    /// It is in the budget's list of those that need a connection, or of those that are busy.
    pub is_waiting: bool,
    pub is_busy: bool,
    /// A poll's number, and how many writes there have been since that poll.
    pub burst: (u64, u32),
}

impl Channel {
    pub fn new(peer: Peer, contact: Contact, is_foreign: bool, has_datagrams: bool) -> Self {
        let (route, phase) = if has_datagrams {
            (Route::Datagram, Phase::Open)
        } else {
            (Route::Held, Phase::Absent)
        };
        Self {
            peer,
            contact,
            route,
            link_state: LinkState::Closed,
            is_link_ready: false,
            link_failure: None,
            datagrams: DatagramState::new(phase),
            frames: Sequencer::default(),
            bulk: Bulk::default(),
            stream: None,
            generation: 0,
            peer_ip: None,
            disconnection: None,
            stall: StallMonitor::default(),
            silence: SilenceMonitor::default(),
            ack_timer: AckTimer::default(),
            black_hole: BlackHoleMonitor::default(),
            left_link_at: None,
            link_deadline: None,
            link_detail: String::new(),
            tcp_detail: String::new(),
            wants_ack: false,
            is_connectionless: false,
            has_direct_transfers: false,
            is_foreign,
            is_released: false,
            is_pending: false,
            is_resting: true,
            is_waiting: false,
            is_busy: false,
            burst: (0, 0),
        }
    }

    #[inline]
    pub fn uses_tcp(&self) -> bool {
        matches!(self.route, Route::Tcp | Route::FailingBack)
    }

    /// Whether frames take a link that needs no connection. One may come and go beside it.
    pub fn is_direct(&self) -> bool {
        self.is_connectionless && self.route == Route::Link
    }

    pub fn was_reached(&self) -> bool {
        let has_heard = self.frames.expected() != 0 || self.frames.acknowledged() != 0;
        self.generation > 0 || self.datagrams.has_worked || (self.is_connectionless && has_heard)
    }

    pub fn needs_connection(&self) -> bool {
        self.stream.is_none()
            && match self.route {
                Route::Closed => false,
                Route::Datagram => self.datagrams.is_stalled && !self.frames.is_drained(),
                Route::Held => !self.frames.is_drained() || self.disconnection.is_some(),
                Route::Link if self.is_connectionless => self.silence.is_silent,
                Route::Link | Route::Tcp | Route::FailingBack => true,
            }
    }

    /// Whether no timer has anything to do for it.
    pub fn can_rest(&self) -> bool {
        self.frames.is_drained()
            && !(self.frames.owes_ack() || self.is_pending || self.has_direct_transfers)
            && self.disconnection.is_none()
            && self.link_deadline.is_none()
            && self.stream.as_ref().is_none_or(|stream| stream.keepalive.is_none())
    }

    /// Whether to reconnect even with nothing to send. A peer that has ended is left alone, unless
    /// its link still works.
    pub fn wants_reconnect(&self) -> bool {
        self.disconnection
            .as_ref()
            .is_some_and(|disconnection| !disconnection.was_refused || self.route == Route::Link)
    }

    /// Whether nothing of ours can still reach the peer over TCP.
    pub fn can_fail_back(&self) -> bool {
        self.route == Route::FailingBack
            && self.frames.is_drained()
            && self.frames.unsent_bytes() == 0
            && !self.bulk.has_transfers()
    }

    #[inline]
    pub fn is_blocked(&self) -> bool {
        self.stream.as_ref().is_some_and(|stream| stream.is_blocked)
    }

    /// Changes whenever a flush sends something.
    #[inline]
    pub fn progress(&self) -> (usize, Option<u64>) {
        (self.frames.unsent_bytes(), self.stream.as_ref().map(|stream| stream.output.written))
    }

    /// Queues an unsequenced record. It is lost with the connection, or if there is none.
    pub fn queue_record(&mut self, class: Class, flag: bool, body: &[u8]) {
        if let Some(stream) = &mut self.stream {
            stream.output.push(Header::new(class, flag, body.len()), body);
        }
    }

    /// Like `queue_record`, for a record that is an acknowledgement and a number.
    pub fn queue_progress(&mut self, class: Class, flag: bool, number: u32) {
        let mut header = Header::new(class, flag, 0);
        (header.sequence, header.ack) = (number.into(), self.frames.expected().into());
        if let Some(stream) = &mut self.stream {
            stream.output.push(header, &[]);
        }
    }

    /// The last record before the connection is closed. `scratch` takes what has not been read.
    pub fn send_close(&mut self, scratch: &mut [u8], pool: &mut Pool) {
        let Some(stream) = self.stream.as_mut().filter(|it| !it.output.has_body()) else { return };
        // Closing with input unread would reset the connection, and discard the close record.
        let _ = stream.socket.receive(scratch);
        self.flush_stream(pool);
        self.queue_record(Class::Close, false, &[]);
        self.flush_stream(pool);
    }

    /// Gives the link all that it has room for. True if nothing is left.
    ///
    /// # Safety
    /// The route is [`Route::Link`], and the pool of this channel's frames outlives `link`.
    #[inline]
    pub unsafe fn flush_link(&mut self, link: &mut impl Link) -> bool {
        while self.frames.unsent_bytes() > 0 {
            let batch = self.frames.unsent().next().expect("there are unsent bytes");
            // SAFETY: the sequencer keeps the batch until it is acknowledged, and on this route only its
            // arrival over the link does that. Leaving the route closes the link first.
            if !unsafe { link.send(self.peer, batch) } {
                return false;
            }
            self.frames.advance(batch.len);
        }
        if self.wants_ack || self.frames.ack_is_due() {
            let ack = Header::ack(self.frames.take_ack(), self.wants_ack);
            if !link.send_copy(self.peer, ack.as_bytes()) {
                self.frames.force_ack();
                return false;
            }
            self.wants_ack = false;
        }
        true
    }

    #[inline]
    pub fn flush_stream(&mut self, pool: &mut Pool) -> Flushed {
        let carries_frames = self.uses_tcp();
        let Some(stream) = &mut self.stream else { return Flushed::All };
        loop {
            // The request must follow the frames that it asks about.
            let asks = self.wants_ack && self.frames.unsent_bytes() == 0;
            if carries_frames && (asks || self.frames.ack_is_due()) {
                stream.output.push(Header::ack(self.frames.take_ack(), asks), &[]);
                self.wants_ack &= !asks;
            }
            let frames = carries_frames.then_some(&mut self.frames);
            let flushed = stream.output.flush(&*stream.socket, frames, &mut self.bulk);
            self.frames.release(pool);
            match flushed {
                Ok(Flushed::All) if carries_frames && self.wants_ack => {}
                Ok(flushed) => return flushed,
                Err(_) => {
                    // The reader reports the loss, after any close record that explains it.
                    stream.socket.shutdown();
                    return Flushed::All;
                }
            }
        }
    }

    /// Reads the connection. True if anything came.
    #[inline]
    pub fn receive(
        &mut self,
        buffer: &mut [u8],
        pool: &mut Pool,
        queue: &mut EventQueue,
        sink: &mut impl Sink,
    ) -> bool {
        let Self { peer, frames, bulk, stream: Some(stream), .. } = self else { return false };
        let expects_bulk = bulk.has_transfers();
        let output = &mut stream.output;
        let mut reader = StreamReader { peer: *peer, frames, bulk, output, pool, queue, sink };
        let received = stream.input.receive(&*stream.socket, buffer, expects_bulk, &mut reader);
        received.unwrap_or_else(|broken| {
            queue.push_back((*peer, ChannelEvent::StreamError(broken)));
            true
        })
    }

    /// Whether what was received calls for something to be sent.
    #[inline]
    pub fn has_answer(&self) -> bool {
        self.frames.ack_is_due()
            || self.bulk.has_chunks()
            || self.stream.as_ref().is_some_and(|stream| stream.output.has_records())
    }

    /// Takes a datagram. True if the frames must be sent again.
    #[inline]
    pub fn handle_datagram(
        &mut self,
        datagram: Datagram,
        (pool, queue): (&mut Pool, &mut EventQueue),
        sink: &mut impl Sink,
    ) -> Result<bool, Malformed> {
        let (datagrams, acknowledged) = (&mut self.datagrams, self.frames.acknowledged());
        datagrams.is_known = true;
        if datagram.expects_answer() {
            // That path works, at least in one direction.
            datagrams.path = datagram.header.path;
        }
        self.frames.handle_ack(pool, datagram.header.ack.get())?;
        let records = datagrams.receiver.handle(datagram, &mut self.frames);
        self.handle_batch(&records, pool, sink)?;
        let datagrams = &mut self.datagrams;
        if self.frames.acknowledged() != acknowledged {
            if datagrams.is_stalled || datagrams.sender.has_timed_out() || !datagrams.has_worked {
                queue.push_back((self.peer, ChannelEvent::DatagramsAnswered));
            }
            datagrams.is_running = false;
            datagrams.sender.handle_progress(&self.frames);
            self.frames.release(pool);
        }
        Ok(datagrams.sender.handle_gap(datagram.header) && self.route == Route::Datagram)
    }

    /// Takes a batch from the link.
    #[inline(always)]
    pub fn handle_batch(
        &mut self,
        mut bytes: &[u8],
        pool: &mut Pool,
        sink: &mut impl Sink,
    ) -> Result<(), Malformed> {
        while !bytes.is_empty() {
            let (header, body) = take_record(&mut bytes).ok_or(Malformed("part of a record"))?;
            handle_sequenced(self.peer, &mut self.frames, header, body, pool, sink)?;
        }
        Ok(())
    }
}

#[inline(always)]
fn handle_sequenced(
    peer: Peer,
    frames: &mut Sequencer,
    header: &Header,
    body: &[u8],
    pool: &mut Pool,
    sink: &mut impl Sink,
) -> Result<(), Malformed> {
    let is_frame = header.is(Class::Frame);
    if !is_frame && header.class()? != Class::Ack {
        return Err(Malformed("a record that belongs on TCP"));
    }
    frames.handle_ack(pool, header.ack.get())?;
    if is_frame {
        if frames.handle_frame(header.sequence.get(), body.len())? {
            sink.frame(peer, header.kind, body);
        }
    } else if header.flag() {
        frames.force_ack();
    }
    Ok(())
}

struct StreamReader<'a, S> {
    peer: Peer,
    frames: &'a mut Sequencer,
    bulk: &'a mut Bulk,
    output: &'a mut Output,
    pool: &'a mut Pool,
    queue: &'a mut EventQueue,
    sink: &'a mut S,
}

impl<S: Sink> Reader for StreamReader<'_, S> {
    #[inline]
    fn record(&mut self, header: &Header, body: &[u8]) -> Result<Option<IncomingChunk>, Malformed> {
        match header.class()? {
            Class::Frame | Class::Ack => {
                handle_sequenced(self.peer, self.frames, header, body, self.pool, self.sink)?;
            }
            Class::LinkMessage => {
                self.queue.push_back((self.peer, ChannelEvent::LinkMessage(body.into())))
            }
            class @ (Class::LinkClosed | Class::DatagramsClosed | Class::Demote | Class::Check) => {
                self.frames.handle_ack(self.pool, header.ack.get())?;
                let event = match class {
                    Class::LinkClosed => ChannelEvent::LinkClosed,
                    Class::DatagramsClosed => ChannelEvent::DatagramsClosed,
                    Class::Demote if header.flag() => ChannelEvent::Demoted,
                    Class::Demote => ChannelEvent::DemotionRequest,
                    _ if header.flag() => ChannelEvent::CheckReply(header.sequence.get()),
                    _ => ChannelEvent::CheckRequest,
                };
                self.queue.push_back((self.peer, event));
            }
            Class::Close => self.queue.push_back((self.peer, ChannelEvent::Close)),
            Class::Read => self.bulk.handle_read(Span::parse(body)?),
            class @ (Class::ReadData | Class::WriteData) => {
                return self.bulk.handle_data(class, header.flag(), Span::parse(body)?).map(Some);
            }
            Class::TransferEnd => {
                self.sink.transfer_ended(self.bulk.end(&Span::parse(body)?)?, header.flag());
            }
        }
        Ok(None)
    }

    fn arrived(&mut self, chunk: IncomingChunk) -> Result<(), Malformed> {
        if chunk.is_last && chunk.class == Class::ReadData {
            self.sink.transfer_ended(self.bulk.end(&chunk.span)?, true);
        } else if chunk.is_last {
            let header = Header::new(Class::TransferEnd, !chunk.is_discarded, size_of::<Span>());
            self.output.push(header, chunk.span.as_bytes());
        }
        Ok(())
    }
}
