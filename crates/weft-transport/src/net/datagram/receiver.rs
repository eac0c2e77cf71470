//! Takes a peer's datagrams in order, joins pieces, and notices gaps.

use std::borrow::Cow;

use super::wire::{ASKS, Datagram, PIECE};
use crate::net::record::take_record;
use crate::net::sequence::{Sequencer, precedes};

#[derive(Default)]
pub struct Receiver {
    /// The start of the record with this sequence number.
    partial: Option<Box<(u32, Vec<u8>)>>,
    /// The round in which a datagram came too early, since the last that came in order.
    gap: Option<u8>,
    owes_gap: bool,
}

impl Receiver {
    /// Returns whole records, of which none is ahead of its turn.
    #[inline]
    pub fn handle<'a>(&mut self, datagram: Datagram<'a>, frames: &mut Sequencer) -> Cow<'a, [u8]> {
        let Datagram { header, payload, .. } = datagram;
        let (sequence, offset) = (header.sequence.get(), usize::from(header.offset.get()));
        if header.has(ASKS) {
            frames.force_ack();
        }
        self.partial.take_if(|partial| partial.0 != frames.expected());
        let joined = self.partial.as_ref().map_or(0, |partial| partial.1.len());
        let is_next = sequence == frames.expected();
        if precedes(frames.expected(), sequence) || (is_next && offset > joined) {
            if self.gap.replace(header.round) != Some(header.round) {
                self.owes_gap = true;
                frames.force_ack();
            }
            return Cow::default();
        }
        if is_next && !payload.is_empty() {
            self.gap = None;
        }
        match (header.has(PIECE), is_next) {
            (false, _) => payload.into(),
            (true, false) => {
                frames.owe_ack();
                Cow::default()
            }
            (true, true) => {
                self.join(sequence, payload.get(joined - offset..).unwrap_or_default()).into()
            }
        }
    }

    /// Returns the record once it is whole, and until then nothing.
    fn join(&mut self, sequence: u32, piece: &[u8]) -> Vec<u8> {
        self.partial.get_or_insert_with(|| Box::new((sequence, Vec::new()))).1.extend(piece);
        let whole = self.partial.take_if(|partial| take_record(&mut &partial.1[..]).is_some());
        whole.map(|whole| whole.1).unwrap_or_default()
    }

    /// The round of a gap that the next datagram must report.
    #[inline]
    pub fn owed_gap(&self) -> Option<u8> {
        self.gap.filter(|_| self.owes_gap)
    }

    #[inline]
    pub fn note_gap_reported(&mut self) {
        self.owes_gap = false;
    }
}
