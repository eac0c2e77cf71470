//! Cuts frames into datagrams, keeps a window of them in flight, and sends lost ones again.

use std::time::{Duration, Instant};

use super::receiver::Receiver;
use super::wire::{ASKS, GAP, Header, PIECE};
use crate::net::record::take_record;
use crate::net::sequence::{Sequencer, precedes};
use crate::post::Post;

/// In datagrams. A receiver's few hundred buffers serve all its peers, and a datagram that finds
/// none is lost. So a window starts small, and grows only while nothing is lost.
const FIRST_WINDOW: u16 = 8;
const WINDOWS: (u16, u16) = (2, 64);

/// A peer that computes acknowledges at its service thread's next tick. The wait then doubles.
const FIRST_TIMEOUT: Duration = Duration::from_millis(100);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(1);

/// After this many time-outs in a row, which take 1.5 s, datagrams count as unanswered.
const MOST_TIMEOUTS: u8 = 4;

/// Gaps in a row that are acted on at once. A path that drops only long datagrams always has one.
const MOST_FAST_RESENDS: u8 = 3;

/// What the timer has found. The unacknowledged frames wait to be sent again in each case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timeout {
    First,
    /// The path may be dead.
    Repeated,
    Unanswered,
}

pub struct Sender {
    window: u16,
    in_flight: u16,
    /// An acknowledgement has been asked for. It will reach this number, and cover so many datagrams.
    awaited: Option<(u32, u16)>,
    /// How many bytes of the record with this number have been sent.
    piece: (u32, u16),
    round: u8,
    fast_resends: u8,
    timeouts: u8,
    deadline: Option<Instant>,
}

/// The contents of the next datagram.
struct Cut<'a> {
    payload: &'a [u8],
    offset: usize,
    is_piece: bool,
    /// The bytes and the number of the records that it completes.
    completes: (usize, u32),
}

impl Default for Sender {
    fn default() -> Self {
        Self {
            window: FIRST_WINDOW,
            in_flight: 0,
            awaited: None,
            piece: (0, 0),
            round: 0,
            fast_resends: 0,
            timeouts: 0,
            deadline: None,
        }
    }
}

impl Sender {
    /// Sends what the window allows, with up to `room` bytes in a datagram, and any acknowledgement
    /// that is due. `emit` completes the header.
    #[inline]
    pub fn flush(
        &mut self,
        (frames, receiver): (&mut Sequencer, &mut Receiver),
        wants_ack: &mut bool,
        room: usize,
        mut emit: impl FnMut(Header, &[u8]) -> Post,
    ) -> Post {
        loop {
            let sequence = frames.skip_acknowledged();
            let offset = if self.piece.0 == sequence { self.piece.1.into() } else { 0 };
            if (sequence, offset) == (frames.acknowledged(), 0) {
                (self.in_flight, self.awaited) = (0, None);
            }
            let is_open = offset > 0 || self.in_flight < self.window;
            let cut = cut(if is_open { frames.first_unsent() } else { &[] }, offset, room);
            let (in_flight, (bytes, records)) =
                (self.in_flight + u16::from(!cut.payload.is_empty()), cut.completes);
            let ends_all = bytes == frames.unsent_bytes();
            let is_last = ends_all || cut.payload.is_empty();
            let is_half_full = self.awaited.is_none() && in_flight >= self.window / 2;
            let asks = (records > 0 || is_last) && (is_half_full || (*wants_ack && ends_all));
            if cut.payload.is_empty() && !asks && !frames.ack_is_due() {
                return Post::Done;
            }
            let (gap, flag) = (receiver.owed_gap(), |flag, is_set| flag * u8::from(is_set));
            let header = Header {
                sequence: sequence.into(),
                ack: frames.expected().into(),
                offset: (cut.offset as u16).into(),
                flags: flag(ASKS, asks) | flag(GAP, gap.is_some()) | flag(PIECE, cut.is_piece),
                round: self.round,
                gap_round: gap.unwrap_or(0),
                ..Header::default()
            };
            if emit(header, cut.payload) == Post::Again {
                return Post::Again;
            }
            let sent = if records > 0 { 0 } else { cut.offset + cut.payload.len() };
            (self.piece, self.in_flight) = ((sequence, sent as u16), in_flight);
            if asks {
                *wants_ack &= !ends_all;
                if in_flight > 0 {
                    self.awaited.get_or_insert((sequence.wrapping_add(records), in_flight));
                }
            }
            frames.advance(bytes);
            frames.take_ack();
            receiver.note_gap_reported();
            if is_last {
                return Post::Done;
            }
        }
    }

    /// More frames have been acknowledged.
    #[inline]
    pub fn handle_progress(&mut self, frames: &Sequencer) {
        (self.fast_resends, self.timeouts, self.deadline) = (0, 0, None);
        let has_come = |&mut (end, _): &mut (u32, u16)| !precedes(frames.acknowledged(), end);
        if let Some((_, covered)) = self.awaited.take_if(has_come) {
            self.in_flight -= covered;
            self.window = WINDOWS.1.min(self.window * 2);
        }
    }

    /// Whether the header reports a gap for which the frames must now be sent again.
    #[inline]
    pub fn handle_gap(&mut self, header: &Header) -> bool {
        let is_new = header.has(GAP)
            && header.gap_round == self.round
            && self.fast_resends < MOST_FAST_RESENDS;
        if is_new {
            self.fast_resends += 1;
            self.go_back(self.window / 2);
        }
        is_new
    }

    pub fn handle_time(&mut self, now: Instant, frames: &Sequencer) -> Option<Timeout> {
        if frames.is_drained() || now < *self.deadline.get_or_insert(now + FIRST_TIMEOUT) {
            return None;
        }
        self.timeouts = MOST_TIMEOUTS.min(self.timeouts + 1);
        self.deadline = Some(now + LONGEST_TIMEOUT.min(FIRST_TIMEOUT * (1 << self.timeouts)));
        self.go_back(0);
        Some(match self.timeouts {
            1 => Timeout::First,
            MOST_TIMEOUTS => Timeout::Unanswered,
            _ => Timeout::Repeated,
        })
    }

    #[inline]
    pub fn has_timed_out(&self) -> bool {
        self.timeouts > 0
    }

    pub fn is_unanswered(&self) -> bool {
        self.timeouts == MOST_TIMEOUTS
    }

    /// Forgets what is in flight, and how the path has behaved.
    pub fn restart(&mut self) {
        *self = Self { round: self.round.wrapping_add(1), ..Self::default() };
    }

    fn go_back(&mut self, window: u16) {
        (self.window, self.round) = (window.max(WINDOWS.0), self.round.wrapping_add(1));
        (self.in_flight, self.awaited, self.piece.1) = (0, None, 0);
    }
}

/// As many whole `records` as fit, or else the piece of the first that starts at `offset`.
#[inline]
fn cut(records: &[u8], offset: usize, room: usize) -> Cut<'_> {
    let (mut rest, mut completes) = (records, (0, 0));
    while take_record(&mut rest).is_some() {
        let end = records.len() - rest.len();
        if end <= room && offset == 0 {
            completes = (end, completes.1 + 1);
        } else if completes.1 == 0 {
            let payload = &records[offset..end.min(offset + room)];
            let completes = if offset + room >= end { (end, 1) } else { (0, 0) };
            return Cut { payload, offset, is_piece: true, completes };
        } else {
            break;
        }
    }
    Cut { payload: &records[..completes.0], offset: 0, is_piece: false, completes }
}
