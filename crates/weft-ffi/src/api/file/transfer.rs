//! What the many forms of read and write have in common.

use weft_core::datatype::Buffer;
use weft_core::file::{Direction, File, Positioning};

use crate::prelude::*;

/// The arguments of a read or a write. Those that were refused are kept as errors, because a
/// blocking collective call must still take positioning.
pub(super) struct Transfer<'a> {
    file: Ref<File>,
    direction: Direction,
    positioning: Result<Positioning>,
    buffer: Result<Buffer<'a>>,
}

impl<'a> Transfer<'a> {
    /// At the individual file pointer.
    pub fn read(
        file: Ref<File>,
        buf: RecvBuffer,
        count: Count,
        datatype: &'a Handle<Datatype>,
    ) -> Self {
        Self {
            file,
            direction: Direction::Read,
            positioning: Ok(Positioning::Individual),
            buffer: buf.of(count, datatype),
        }
    }

    /// At the individual file pointer.
    pub fn write(
        file: Ref<File>,
        buf: SendBuffer,
        count: Count,
        datatype: &'a Handle<Datatype>,
    ) -> Self {
        Self {
            file,
            direction: Direction::Write,
            positioning: Ok(Positioning::Individual),
            buffer: buf.of(count, datatype),
        }
    }

    pub fn at(self, offset: Offset) -> Self {
        let positioning =
            offset.non_negative(ErrorClass::Arg).map(|etype| Positioning::Explicit(etype as u64));
        Self { positioning, ..self }
    }

    pub fn shared(self) -> Self {
        Self { positioning: Ok(Positioning::Shared), ..self }
    }

    pub fn run(self, status: OutStatus) -> Result<()> {
        // SAFETY: MPI requires the buffer to be valid during the call.
        status.set(&unsafe { self.file.access(self.direction, self.positioning?, self.buffer?) }?);
        Ok(())
    }

    pub fn run_all(self, status: OutStatus) -> Result<()> {
        // SAFETY: MPI requires the buffer to be valid during the call.
        status
            .set(&unsafe { self.file.access_all(self.direction, self.positioning, self.buffer) }?);
        Ok(())
    }

    pub fn start(self, request: Out<Request>) -> Result<()> {
        let file = self.file.shared();
        // SAFETY: MPI requires the buffer to stay valid until the request completes.
        request.set(unsafe { file.start_access(self.direction, self.positioning?, self.buffer?) }?)
    }

    pub fn start_all(self, request: Out<Request>) -> Result<()> {
        let file = self.file.shared();
        // SAFETY: MPI requires the buffer to stay valid until the request completes.
        request
            .set(unsafe { file.start_access_all(self.direction, self.positioning?, self.buffer?) }?)
    }

    pub fn begin(self) -> Result<()> {
        // SAFETY: MPI requires the buffer to stay valid until the split collective ends.
        unsafe { self.file.begin_split(self.direction, self.positioning, self.buffer) }
    }
}

pub(super) fn end(file: Ref<File>, direction: Direction, status: OutStatus) -> Result<()> {
    status.set(&file.end_split(direction)?);
    Ok(())
}
