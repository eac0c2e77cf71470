//! A buffer cut by packed bytes, since its elements may end at other places on other ranks.

use crate::Result;
use crate::collective::subcomm::Subcomm;
use crate::collective::workspace::Workspace;
use crate::datatype::{Buffer, Memory};

pub struct Segments<'a> {
    buffer: Buffer<'a>,
    segment: usize,
    /// Two segments, used in turn, unless the buffer is contiguous.
    staging: Option<Workspace<'a>>,
}

impl<'a> Segments<'a> {
    pub fn new(buffer: Buffer<'a>, segment: usize) -> Result<Self> {
        let staging = match buffer.as_contiguous() {
            Some(_) => None,
            None => Some(Workspace::bytes(2 * segment)?),
        };
        Ok(Self { buffer, segment, staging })
    }

    pub fn count(&self) -> usize {
        self.buffer.len().div_ceil(self.segment)
    }

    fn memory(&self, index: usize) -> Memory {
        let offset = index * self.segment;
        let len = self.segment.min(self.buffer.len() - offset);
        let (whole, offset) = match &self.staging {
            Some(staging) => (staging.buffer(), index % 2 * self.segment),
            None => (self.buffer, offset),
        };
        whole.as_contiguous().expect("other buffers are staged").slice(offset..offset + len)
    }

    pub fn get(&self, index: usize) -> Buffer<'_> {
        Buffer::from_memory(self.memory(index))
    }

    /// Makes `get(index)` hold the program's data.
    pub unsafe fn pack(&self, comm: &Subcomm<'_>, index: usize) {
        if self.staging.is_some() {
            comm.pack(self.buffer, index * self.segment, self.memory(index));
        }
    }

    /// Gives the program what `get(index)` holds.
    pub unsafe fn unpack(&self, comm: &Subcomm<'_>, index: usize) {
        if self.staging.is_some() {
            comm.unpack(self.buffer, index * self.segment, self.memory(index));
        }
    }
}
