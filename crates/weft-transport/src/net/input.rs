//! The receiving half of a connection: finds the records, and steers bulk data into its place.

use std::io;

use super::bulk::IncomingChunk;
use super::os::Socket;
use super::record::{Header, Malformed, take_record};
use crate::copy::ALIASING;
use crate::memory::Memory;

/// It holds the longest record twice over.
const BUFFER_BYTES: usize = 192 << 10;

/// Bulk data that lands in the buffer is copied twice, so reads are short while some is expected.
const SHORT_READ_BYTES: usize = 9 << 10;

/// The most system calls in one turn, so that one peer cannot keep the others waiting.
const MAX_READS: usize = 8;

/// Where records are read to. One serves all connections.
pub struct Buffer(Box<[u8]>);

impl Buffer {
    pub fn new() -> Self {
        Self(vec![0; BUFFER_BYTES + ALIASING].into())
    }

    /// The bytes start on a page boundary, as the kernel's data often does. At `malloc`'s offset of
    /// a few bytes, the kernel's copy [would be slow](crate::copy::would_crawl).
    #[inline]
    pub fn bytes(&mut self) -> &mut [u8] {
        let start = self.0.as_ptr().addr().wrapping_neg() % ALIASING;
        &mut self.0[start..][..BUFFER_BYTES]
    }
}

#[derive(Debug)]
pub enum StreamError {
    Lost(io::Error),
    Malformed(Malformed),
}

impl From<io::Error> for StreamError {
    fn from(error: io::Error) -> Self {
        Self::Lost(error)
    }
}

impl From<Malformed> for StreamError {
    fn from(malformed: Malformed) -> Self {
        Self::Malformed(malformed)
    }
}

/// Takes what arrives.
pub trait Reader {
    /// Returns the place for the bulk data that follows the record, if any does.
    fn record(&mut self, header: &Header, body: &[u8]) -> Result<Option<IncomingChunk>, Malformed>;

    fn arrived(&mut self, chunk: IncomingChunk) -> Result<(), Malformed>;
}

#[derive(Debug, Default)]
pub struct Input {
    /// The start of a record whose end has not come.
    partial: Vec<u8>,
    chunk: Option<IncomingChunk>,
}

impl Input {
    /// Whether bulk data is arriving.
    pub fn has_chunk(&self) -> bool {
        self.chunk.is_some()
    }

    /// Stops writing into `registration`.
    pub fn deregister(&mut self, registration: u64) {
        if let Some(chunk) = &mut self.chunk
            && chunk.is_write_into(registration)
        {
            chunk.is_discarded = true;
        }
    }

    /// Reads what has come. True if there was anything.
    #[inline]
    pub fn receive(
        &mut self,
        socket: &dyn Socket,
        buffer: &mut [u8],
        mut expects_bulk: bool,
        reader: &mut impl Reader,
    ) -> Result<bool, StreamError> {
        for turn in 0..MAX_READS {
            let (asked, received);
            if let Some(chunk) = self.chunk.as_mut().filter(|chunk| !chunk.is_discarded) {
                asked = chunk.memory.len();
                // SAFETY: the memory is lent until it is deregistered or its read ends.
                let place =
                    unsafe { chunk.memory.bytes_mut() }.expect("TCP moves only host memory");
                received = socket.receive(place)?;
                chunk.memory.split_off(received);
                expects_bulk = true;
                self.parse(&[], reader)?;
            } else {
                let kept = self.partial.len();
                asked = if expects_bulk { SHORT_READ_BYTES } else { buffer.len() - kept };
                received = socket.receive(&mut buffer[kept..kept + asked])?;
                if received > 0 {
                    buffer[..kept].copy_from_slice(&self.partial);
                    self.parse(&buffer[..kept + received], reader)?;
                }
                expects_bulk = false;
            }
            // A short read has emptied the socket, and another would only say so.
            if received < asked {
                return Ok(turn > 0 || received > 0);
            }
        }
        Ok(true)
    }

    #[inline]
    fn parse(&mut self, mut bytes: &[u8], reader: &mut impl Reader) -> Result<(), Malformed> {
        loop {
            if let Some(chunk) = &mut self.chunk {
                let place = chunk.memory.split_off(bytes.len());
                if !chunk.is_discarded && !place.is_empty() {
                    // SAFETY: the memory is lent to us, and is not the receive buffer.
                    unsafe { place.copy_from(Memory::from_slice(bytes)) };
                }
                bytes = &bytes[place.len()..];
                match self.chunk.take_if(|chunk| chunk.memory.is_empty()) {
                    Some(chunk) => reader.arrived(chunk)?,
                    None => break,
                }
            }
            let Some((header, body)) = take_record(&mut bytes) else { break };
            if let Some(chunk) = reader.record(header, body)? {
                self.chunk = Some(chunk);
            }
        }
        self.partial.clear();
        self.partial.extend_from_slice(bytes);
        Ok(())
    }
}
