//! Ordered, exactly-once delivery of frames over paths that may lose their tail. No I/O.
//!
//! A frame is written once, behind the last one in a pooled buffer, and stays there until it is
//! acknowledged. Sending moves a cursor over the buffers, and changing path moves it back.

use std::collections::VecDeque;
use std::slice;

use zerocopy::IntoBytes;

use super::record::{FRAME_BYTES, HEADER_BYTES, Header, Malformed, take_record};
use crate::link::{BATCH_BYTES, Batch, Pool, SendBuffer};

/// The most buffers that wait for one peer: about 1 MiB.
pub const WINDOW_BUFFERS: usize = 128;

/// The same while the pool is full.
const SMALL_WINDOW_BUFFERS: usize = 4;

/// Any two neighbouring buffers hold more than one buffer's worth, so a full window has passed
/// this mark twice over, and its sender never waits for a timer.
const ACK_AFTER_BYTES: usize = WINDOW_BUFFERS * BATCH_BYTES / 4;

/// Compares sequence numbers, which wrap.
#[inline]
pub fn precedes(earlier: u32, later: u32) -> bool {
    (later.wrapping_sub(earlier) as i32) > 0
}

#[derive(Debug)]
struct Unacked {
    buffer: SendBuffer,
    len: usize,
    /// One past the sequence number of its last frame.
    end: u32,
}

/// The sequence state for both directions to one peer.
#[derive(Debug, Default)]
pub struct Sequencer {
    unacked: VecDeque<Unacked>,
    /// The first unsent byte is `sent_bytes` into `unacked[sent_buffers]`, or would be if a frame
    /// were added there.
    sent_buffers: usize,
    sent_bytes: usize,
    unsent: usize,
    next: u32,
    acknowledged: u32,
    /// `next`, when [`Self::should_ask`] was last true.
    asked: u32,

    expected: u32,
    /// Received since the last acknowledgement.
    owed_bytes: usize,
}

impl Sequencer {
    /// Adds a frame and says where it lies, unless the window is full.
    #[inline(always)]
    pub fn push(
        &mut self,
        pool: &mut Pool,
        kind: u8,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Option<Batch> {
        assert!(len <= FRAME_BYTES, "a frame is over the limit");
        let size = HEADER_BYTES + len;
        let last = match self.unacked.back_mut() {
            Some(last) if last.len <= BATCH_BYTES - size => last,
            _ => {
                self.add_buffer(pool)?;
                self.unacked.back_mut()?
            }
        };
        let header = Header::frame(kind, len, self.next, self.expected);
        self.owed_bytes = 0;
        let batch = last.buffer.batch(last.len, last.len + size);
        self.next = self.next.wrapping_add(1);
        last.len += size;
        last.end = self.next;
        self.unsent += size;
        // SAFETY: the channel's table owns the pool, so the buffer is mapped. The range is past the
        // buffer's last frame, so no path has a pointer to it.
        let room = unsafe { slice::from_raw_parts_mut(batch.start, size) };
        room[..HEADER_BYTES].copy_from_slice(header.as_bytes());
        fill(&mut room[HEADER_BYTES..]);
        Some(batch)
    }

    #[cold]
    fn add_buffer(&mut self, pool: &mut Pool) -> Option<()> {
        let window = if pool.is_full() { SMALL_WINDOW_BUFFERS } else { WINDOW_BUFFERS };
        if self.unacked.len() >= window {
            return None;
        }
        self.unacked.push_back(Unacked { buffer: pool.take()?, len: 0, end: self.next });
        // Steps the cursor into the new buffer if it was at the end of the last.
        self.advance(0);
        Some(())
    }

    #[inline]
    pub fn unsent_bytes(&self) -> usize {
        self.unsent
    }

    /// The bytes that the present path has not been given. Each batch ends with a whole record.
    #[inline]
    pub fn unsent(&self) -> impl Iterator<Item = Batch> {
        let mut start = self.sent_bytes;
        self.unacked
            .range(self.sent_buffers..)
            .map(move |unacked| unacked.buffer.batch(std::mem::take(&mut start), unacked.len))
            .filter(|batch| batch.len > 0)
    }

    /// The first of [`Self::unsent`], or nothing.
    #[inline]
    pub fn first_unsent(&self) -> &[u8] {
        // SAFETY: the channel's table owns the pool, and only `&mut self` writes or frees a buffer.
        // A link writes its header only while it is given a batch.
        self.unsent().next().map_or(&[], |it| unsafe { slice::from_raw_parts(it.start, it.len) })
    }

    /// Moves the cursor past frames that need not be sent again. Returns the next one's number.
    #[inline]
    pub fn skip_acknowledged(&mut self) -> u32 {
        while let Some((header, body)) = take_record(&mut self.first_unsent()) {
            if !precedes(header.sequence.get(), self.acknowledged) {
                return header.sequence.get();
            }
            self.advance(HEADER_BYTES + body.len());
        }
        self.next
    }

    /// Notes that the path has taken `bytes` more.
    #[inline]
    pub fn advance(&mut self, bytes: usize) {
        self.unsent -= bytes;
        self.sent_bytes += bytes;
        while self.sent_buffers + 1 < self.unacked.len()
            && self.sent_bytes >= self.unacked[self.sent_buffers].len
        {
            self.sent_bytes -= self.unacked[self.sent_buffers].len;
            self.sent_buffers += 1;
        }
    }

    /// Like [`Self::advance`], when the path has taken the one frame that was unsent. The cursor is
    /// in that frame's buffer already, since `add_buffer` steps it there.
    #[inline(always)]
    pub fn advance_past_last(&mut self) {
        self.sent_bytes += std::mem::take(&mut self.unsent);
    }

    /// Starts again on a new path. The old one may have lost acknowledgements too.
    pub fn rewind(&mut self, pool: &mut Pool) {
        (self.sent_buffers, self.sent_bytes) = (0, 0);
        self.unsent = self.unacked.iter().map(|unacked| unacked.len).sum();
        self.release(pool);
        self.force_ack();
    }

    /// Gives up on every frame that has not been acknowledged.
    pub fn abandon(&mut self, pool: &mut Pool) {
        self.acknowledged = self.next;
        self.rewind(pool);
    }

    /// The number of the first frame that the peer has not acknowledged.
    pub fn acknowledged(&self) -> u32 {
        self.acknowledged
    }

    /// The number of the first frame that has not come.
    pub fn expected(&self) -> u32 {
        self.expected
    }

    /// Changes with every frame in either direction.
    pub fn count(&self) -> u32 {
        self.next.wrapping_add(self.acknowledged).wrapping_add(self.expected)
    }

    pub fn unacknowledged(&self) -> u32 {
        self.next.wrapping_sub(self.acknowledged)
    }

    /// Whether there are frames for which no acknowledgement has been asked. The caller then asks.
    pub fn should_ask(&mut self) -> bool {
        !self.is_drained() && std::mem::replace(&mut self.asked, self.next) != self.next
    }

    pub fn is_drained(&self) -> bool {
        self.acknowledged == self.next
    }

    /// A lone buffer stays for the next frame, until [`Self::release`]. A conversation of small
    /// messages would otherwise give it back and take it again in every turn.
    #[inline(always)]
    pub fn handle_ack(&mut self, pool: &mut Pool, ack: u32) -> Result<(), Malformed> {
        if precedes(self.next, ack) {
            return Err(Malformed("an acknowledgement of a frame that was never sent"));
        }
        if precedes(self.acknowledged, ack) {
            self.acknowledged = ack;
            if self.unacked.len() > 1 {
                self.release(pool);
            }
        }
        Ok(())
    }

    /// Returns acknowledged buffers to the pool. One that is partly sent stays, because a stream
    /// may be in the middle of one of its records.
    #[inline(never)]
    pub fn release(&mut self, pool: &mut Pool) {
        while let Some(first) = self.unacked.front()
            && !precedes(self.acknowledged, first.end)
        {
            if self.sent_buffers > 0 {
                self.sent_buffers -= 1;
            } else if self.sent_bytes == first.len {
                self.sent_bytes = 0;
            } else if self.sent_bytes == 0 {
                self.unsent -= first.len;
            } else {
                break;
            }
            pool.give_back(self.unacked.pop_front().expect("it has a first").buffer);
        }
    }

    /// Whether a frame of `len` bytes is the next one, and not a duplicate.
    #[inline(always)]
    pub fn handle_frame(&mut self, sequence: u32, len: usize) -> Result<bool, Malformed> {
        if precedes(self.expected, sequence) {
            return Err(Malformed("a frame out of order"));
        }
        self.owed_bytes += HEADER_BYTES + len;
        let is_next = sequence == self.expected;
        self.expected = self.expected.wrapping_add(is_next.into());
        Ok(is_next)
    }

    pub fn owes_ack(&self) -> bool {
        self.owed_bytes > 0
    }

    /// Whether an acknowledgement should be sent now, with no frame to piggyback on.
    #[inline]
    pub fn ack_is_due(&self) -> bool {
        self.owed_bytes >= ACK_AFTER_BYTES
    }

    /// Has the next tick send an acknowledgement.
    pub fn owe_ack(&mut self) {
        self.owed_bytes += HEADER_BYTES;
    }

    pub fn force_ack(&mut self) {
        self.owed_bytes = ACK_AFTER_BYTES;
    }

    /// The acknowledgement, which the caller must now send.
    #[inline]
    pub fn take_ack(&mut self) -> u32 {
        self.owed_bytes = 0;
        self.expected
    }
}

#[cfg(test)]
mod tests;
