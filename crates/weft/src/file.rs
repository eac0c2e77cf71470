//! Files that the ranks of a communicator share.

use std::marker::PhantomData;
use std::path::Path;

use weft_core::datatype::Buffer;
use weft_core::file::{self, Access, Direction, Mode, Place};
use weft_core::info::Info;

use crate::data::{incoming, outgoing};
use crate::{Comm, Data, Result};

/// A file that several ranks have open. Offsets count bytes. Values are stored in this machine's
/// byte order, without padding.
pub struct File<'job> {
    core: file::File,
    job: PhantomData<&'job ()>,
}

impl<'job> File<'job> {
    /// Opens a file for reading. Collective.
    pub fn open(comm: &Comm<'job>, path: impl AsRef<Path>) -> Result<Self> {
        Self::with_mode(comm, path.as_ref(), Mode::new(Access::ReadOnly))
    }

    /// Opens a file for reading and writing, and makes it if it does not exist. Collective.
    pub fn update(comm: &Comm<'job>, path: impl AsRef<Path>) -> Result<Self> {
        Self::with_mode(comm, path.as_ref(), Mode { create: true, ..Mode::new(Access::ReadWrite) })
    }

    /// Like [`update`](Self::update), but empties the file. Collective.
    pub fn create(comm: &Comm<'job>, path: impl AsRef<Path>) -> Result<Self> {
        let file = Self::update(comm, path)?;
        file.set_size(0).map(|()| file)
    }

    fn with_mode(comm: &Comm<'job>, path: &Path, mode: Mode) -> Result<Self> {
        let core = file::File::open(&comm.core, path, Ok(mode), &Info::new())?;
        Ok(Self { core, job: PhantomData })
    }

    /// Reads or writes a buffer that the caller has borrowed, and returns the whole elements moved.
    fn transfer(&self, way: Direction, place: Place, data: Buffer, by_all: bool) -> Result<usize> {
        // SAFETY: the buffer is borrowed until this returns, mutably if it is read into.
        let status = unsafe {
            match by_all {
                true => self.core.access_all(way, Ok(place), Ok(data)),
                false => self.core.access(way, place, data),
            }
        };
        Ok(status?.bytes.checked_div(data.datatype().size()).unwrap_or(data.count()))
    }

    /// Fills `room` from `offset` on. Returns the elements read, which are fewer at the end.
    pub fn read_at<T: Data>(&self, room: &mut [T], offset: u64) -> Result<usize> {
        self.transfer(Direction::Read, Place::At(offset), incoming(room), false)
    }

    /// Writes all of `values` from `offset` on.
    pub fn write_at<T: Data>(&self, values: &[T], offset: u64) -> Result<()> {
        self.transfer(Direction::Write, Place::At(offset), outgoing(values), false).map(drop)
    }

    /// Like [`read_at`](Self::read_at), but the ranks combine their requests. Collective.
    pub fn read_at_all<T: Data>(&self, room: &mut [T], offset: u64) -> Result<usize> {
        self.transfer(Direction::Read, Place::At(offset), incoming(room), true)
    }

    /// Like [`write_at`](Self::write_at), but the ranks combine their requests. Collective.
    pub fn write_at_all<T: Data>(&self, values: &[T], offset: u64) -> Result<()> {
        self.transfer(Direction::Write, Place::At(offset), outgoing(values), true).map(drop)
    }

    /// Writes each rank's `values` in turn, after those of the last such call. Collective.
    pub fn write_ordered<T: Data>(&self, values: &[T]) -> Result<()> {
        self.transfer(Direction::Write, Place::Shared, outgoing(values), true).map(drop)
    }

    /// The length in bytes.
    pub fn size(&self) -> Result<u64> {
        self.core.size()
    }

    /// Cuts or extends the file. Collective.
    pub fn set_size(&self, size: u64) -> Result<()> {
        self.core.set_size(Ok(size))
    }

    /// Sends what has been written to storage. Collective.
    pub fn sync(&self) -> Result<()> {
        self.core.sync()
    }

    /// Closes the file, and reports errors that dropping it would hide. Collective.
    pub fn close(self) -> Result<()> {
        self.core.close()
    }
}
