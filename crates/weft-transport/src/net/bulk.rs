//! Reads and writes of registered memory over TCP, with no copy in this process. No I/O.
//!
//! They are not sequenced: when a connection breaks they fail, and the caller sends frames instead.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;

use super::record::{Class, Header, Malformed, Span};
use crate::memory::Memory;
use crate::post::{Access, RemoteKey, Token};

/// Frames wait behind at most this much bulk data.
const CHUNK_BYTES: usize = 1 << 20;

/// The last word of a remote key. A link leaves this bit 0.
const TCP_REGION: u32 = 1 << 31;

/// A record, and the memory that follows it on the wire.
pub struct Chunk {
    pub header: Header,
    pub span: Span,
    pub memory: Memory,
}

/// The bytes that follow a data record, while they arrive.
#[derive(Debug)]
pub struct IncomingChunk {
    /// What is still to come. It has no `start` worth using if `is_discarded`.
    pub memory: Memory,
    pub is_discarded: bool,
    pub class: Class,
    pub is_last: bool,
    pub span: Span,
}

impl IncomingChunk {
    pub fn is_write_into(&self, registration: u64) -> bool {
        self.class == Class::WriteData && self.span.registration.get() == registration
    }
}

#[derive(Debug)]
enum Job {
    /// The peer's read. Its memory is looked up for each chunk, since it may be deregistered.
    Answer(Span),
    Write(Span, Memory),
}

#[derive(Debug)]
struct Transfer {
    token: Token,
    /// The part of a read's destination that no record has claimed. `None` for a write.
    unfilled: Option<Memory>,
}

/// The registrations and transfers between this process and one peer.
#[derive(Debug, Default)]
pub struct Bulk {
    registrations: HashMap<u64, (Memory, Access)>,
    transfers: BTreeMap<u64, Transfer>,
    jobs: VecDeque<Job>,
    /// Names are never used twice, so a stale one finds nothing.
    last_name: u64,
    /// The records of transfers that have come.
    served: u32,
}

/// The number of a registration that [`Bulk::register`] made.
pub fn registration_of(rkey: &RemoteKey) -> Option<u64> {
    let [low, high, _, _, _, _, _, _, _, tag, ..] = rkey.key;
    (tag == TCP_REGION).then_some(u64::from(high) << 32 | u64::from(low))
}

impl Bulk {
    pub fn register(&mut self, memory: Memory, access: Access) -> RemoteKey {
        self.last_name += 1;
        self.registrations.insert(self.last_name, (memory, access));
        let mut rkey = RemoteKey {
            address: memory.addr() as u64,
            len: memory.len() as u64,
            ..RemoteKey::default()
        };
        let [low, high, _, _, _, _, _, _, _, tag, ..] = &mut rkey.key;
        (*low, *high, *tag) = (self.last_name as u32, (self.last_name >> 32) as u32, TCP_REGION);
        rkey
    }

    pub fn deregister(&mut self, registration: u64) {
        self.registrations.remove(&registration);
    }

    /// The registered memory that `span` names, if all of it may be used that way.
    fn look_up(&self, span: &Span, wanted: Access) -> Option<Memory> {
        let &(memory, access) = self.registrations.get(&span.registration.get())?;
        let end = span.offset.get().checked_add(span.len.get())?;
        (end <= memory.len() as u64 && (wanted == Access::Read || access == Access::ReadWrite))
            .then(|| memory.slice(span.offset.get() as usize..end as usize))
    }

    fn start(&mut self, registration: u64, offset: usize, len: usize, transfer: Transfer) -> Span {
        self.last_name += 1;
        self.transfers.insert(self.last_name, transfer);
        let [transfer, registration, offset, len] =
            [self.last_name, registration, offset as u64, len as u64].map(Into::into);
        Span { transfer, registration, offset, len }
    }

    /// Returns the body of the [`Class::Read`] record to send.
    pub fn start_read(
        &mut self,
        registration: u64,
        offset: usize,
        into: Memory,
        token: Token,
    ) -> Span {
        self.start(registration, offset, into.len(), Transfer { token, unfilled: Some(into) })
    }

    pub fn start_write(&mut self, registration: u64, offset: usize, from: Memory, token: Token) {
        let span = self.start(registration, offset, from.len(), Transfer { token, unfilled: None });
        self.jobs.push_back(Job::Write(span, from));
    }

    pub fn handle_read(&mut self, span: Span) {
        self.served = self.served.wrapping_add(1);
        self.jobs.push_back(Job::Answer(span));
    }

    /// Changes with every transfer, whoever starts it.
    pub fn count(&self) -> u32 {
        self.served.wrapping_add(self.last_name as u32)
    }

    pub fn has_transfers(&self) -> bool {
        !self.transfers.is_empty()
    }

    #[inline]
    pub fn has_chunks(&self) -> bool {
        !self.jobs.is_empty()
    }

    pub fn next_chunk(&mut self) -> Option<Chunk> {
        let job = self.jobs.pop_front()?;
        let (class, mut span, mut rest) = match job {
            Job::Write(span, memory) => (Class::WriteData, span, memory),
            Job::Answer(span) => match self.look_up(&span, Access::Read) {
                Some(memory) => (Class::ReadData, span, memory),
                None => {
                    let header = Header::new(Class::TransferEnd, false, size_of::<Span>());
                    return Some(Chunk { header, span, memory: Memory::EMPTY });
                }
            },
        };
        let memory = rest.split_off(CHUNK_BYTES);
        span.len.set(memory.len() as u64);
        if !rest.is_empty() {
            let later =
                Span { offset: span.offset + span.len, len: (rest.len() as u64).into(), ..span };
            self.jobs.push_front(match job {
                Job::Write(..) => Job::Write(later, rest),
                Job::Answer(_) => Job::Answer(later),
            });
        }
        Some(Chunk { header: Header::new(class, rest.is_empty(), size_of::<Span>()), span, memory })
    }

    /// Finds the place for the bytes that follow a data record.
    pub fn handle_data(
        &mut self,
        class: Class,
        is_last: bool,
        span: Span,
    ) -> Result<IncomingChunk, Malformed> {
        if span.len.get() > CHUNK_BYTES as u64 {
            return Err(Malformed("an oversized piece of a transfer"));
        }
        self.served = self.served.wrapping_add(1);
        let len = span.len.get() as usize;
        let place = if class == Class::ReadData {
            let transfer = self.transfers.get_mut(&span.transfer.get());
            match transfer.and_then(|transfer| transfer.unfilled.as_mut()) {
                Some(unfilled) if len <= unfilled.len() && is_last == (len == unfilled.len()) => {
                    Some(unfilled.split_off(len))
                }
                _ => return Err(Malformed("data that was not asked for")),
            }
        } else {
            // Whatever refuses one chunk of a write refuses the later ones too, so the answer to
            // the last is right for them all.
            self.look_up(&span, Access::ReadWrite)
        };
        let memory = place.unwrap_or(Memory::new(Memory::EMPTY.start(), len));
        Ok(IncomingChunk { memory, is_discarded: place.is_none(), class, is_last, span })
    }

    pub fn end(&mut self, span: &Span) -> Result<Token, Malformed> {
        let transfer = self.transfers.remove(&span.transfer.get());
        transfer.map(|transfer| transfer.token).ok_or(Malformed("the end of an unknown transfer"))
    }

    /// Forgets every transfer, but no registration.
    pub fn fail_all(&mut self) -> impl Iterator<Item = Token> {
        self.jobs.clear();
        std::mem::take(&mut self.transfers).into_values().map(|transfer| transfer.token)
    }
}
