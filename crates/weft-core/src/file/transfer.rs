//! One read or write, checked and converted, before it has a place in the file.

use std::ops::Range;
use std::sync::Arc;

use super::mode::Direction;
use super::view::View;
use crate::datatype::{Buffer, RetainedBuffer};
use crate::process::Status;
use crate::{Result, error};

pub(super) struct Transfer {
    pub direction: Direction,
    pub view: Arc<View>,
    /// Empty until [`Transfer::place`].
    pub positions: Range<usize>,
    /// How far the transfer moves a file pointer.
    pub etypes: u64,
    /// The bytes as the file has them: the user's buffer, or else `converted`.
    memory: RetainedBuffer,
    user: RetainedBuffer,
    converted: Vec<u8>,
}

impl Transfer {
    /// # Safety
    /// `buffer` must be valid for `direction` until the transfer is finished.
    pub unsafe fn new(direction: Direction, view: Arc<View>, buffer: Buffer) -> Result<Self> {
        let buffer = match direction {
            _ if buffer.is_empty() => Buffer::empty(),
            Direction::Read if view.is_empty() => Buffer::empty(),
            Direction::Write if view.is_empty() => {
                return Err(error!(Io, "{} bytes do not fit in an empty view", buffer.len()));
            }
            _ => buffer,
        };
        let representation = &view.representation;
        let len = if buffer.is_empty() { 0 } else { representation.len_in_file(buffer)? };
        let etypes = view.etypes_in(len)?;
        let (mut memory, mut converted) = (buffer.retain(), Vec::new());
        if !representation.is_native() && !buffer.is_empty() {
            converted
                .try_reserve_exact(len)
                .map_err(|_| error!(NoMem, "cannot allocate {len} bytes to convert the data in"))?;
            converted.resize(len, 0);
            if direction == Direction::Write {
                // SAFETY: the buffer of a write is readable, and `converted` is a new allocation.
                unsafe { representation.encode(buffer, &mut converted)? };
            }
            memory = Buffer::from_bytes_mut(&mut converted).retain();
        }
        Ok(Self {
            direction,
            view,
            positions: 0..0,
            etypes,
            memory,
            user: buffer.retain(),
            converted,
        })
    }

    /// For a rank whose arguments were refused, so that the others do not wait for it.
    pub fn nothing(direction: Direction) -> Self {
        // SAFETY: an empty buffer is always valid.
        unsafe { Self::new(direction, Arc::default(), Buffer::empty()) }.expect("nothing can fail")
    }

    /// Starts the transfer at the etype numbered `first`.
    pub fn place(mut self, first: u64) -> Result<Self> {
        self.positions = self.view.positions(first, self.memory().len())?;
        Ok(self)
    }

    /// Valid for the transfer's direction.
    pub fn memory(&self) -> Buffer<'_> {
        self.memory.get()
    }

    /// Ends a transfer that moved `len` bytes of the file.
    pub fn finish(mut self, len: usize) -> Result<Status> {
        let bytes = match self.direction {
            Direction::Write => self.user.get().len(),
            Direction::Read if self.converted.is_empty() => len,
            // SAFETY: the buffer of a read is writable until the transfer is finished, which is now.
            Direction::Read => unsafe {
                self.view.representation.decode(&mut self.converted[..len], self.user.get())?
            },
        };
        Ok(Status { bytes, ..Status::EMPTY })
    }
}
