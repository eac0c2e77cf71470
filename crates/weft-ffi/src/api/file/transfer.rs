//! What the many forms of read and write have in common.

use weft_core::datatype::Buffer;
use weft_core::file::{Direction, File, Place};

use crate::prelude::*;

/// The arguments of a read or a write. Those that were refused are kept as errors, because a
/// blocking collective call must still take place.
pub(super) struct Transfer<'a> {
    file: Ref<File>,
    direction: Direction,
    place: Result<Place>,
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
            place: Ok(Place::Own),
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
            place: Ok(Place::Own),
            buffer: buf.of(count, datatype),
        }
    }

    pub fn at(self, offset: Offset) -> Self {
        let place = offset.non_negative(ErrorClass::Arg).map(|etype| Place::At(etype as u64));
        Self { place, ..self }
    }

    pub fn shared(self) -> Self {
        Self { place: Ok(Place::Shared), ..self }
    }

    pub fn run(self, status: OutStatus) -> Result<()> {
        // SAFETY: the caller of MPI vouches for its buffer until the transfer is complete.
        status.set(&unsafe { self.file.access(self.direction, self.place?, self.buffer?) }?);
        Ok(())
    }

    pub fn run_all(self, status: OutStatus) -> Result<()> {
        // SAFETY: as in `run`.
        status.set(&unsafe { self.file.access_all(self.direction, self.place, self.buffer) }?);
        Ok(())
    }

    pub fn start(self, request: Out<Request>) -> Result<()> {
        let file = self.file.shared();
        // SAFETY: as in `run`.
        request.set(unsafe { file.start_access(self.direction, self.place?, self.buffer?) }?)
    }

    pub fn start_all(self, request: Out<Request>) -> Result<()> {
        let file = self.file.shared();
        // SAFETY: as in `run`.
        request.set(unsafe { file.start_access_all(self.direction, self.place?, self.buffer?) }?)
    }

    pub fn begin(self) -> Result<()> {
        // SAFETY: as in `run`.
        unsafe { self.file.begin_split(self.direction, self.place, self.buffer) }
    }
}

pub(super) fn end(file: Ref<File>, direction: Direction, status: OutStatus) -> Result<()> {
    status.set(&file.end_split(direction)?);
    Ok(())
}
