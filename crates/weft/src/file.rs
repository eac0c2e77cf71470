//! Files that the ranks of a communicator share.

use std::marker::PhantomData;
use std::path::Path;

use weft_core::datatype::Buffer;
use weft_core::file::{self, Access, Direction, Mode, Positioning};
use weft_core::info::Info;

use crate::slice::{recv_buffer, send_buffer};
use crate::{Comm, Data, Result, Slice, SliceMut};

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

    /// Returns the whole elements read.
    fn read<T: Data>(
        &self,
        buffer: &mut (impl SliceMut<T> + ?Sized),
        at: Positioning,
        collective: bool,
    ) -> Result<usize> {
        // SAFETY: `buffer` is borrowed mutably until this returns, and any bytes are a `T`.
        unsafe { self.transfer(Direction::Read, at, recv_buffer(buffer), collective) }
    }

    fn write<T: Data>(
        &self,
        values: &(impl Slice<T> + ?Sized),
        at: Positioning,
        collective: bool,
    ) -> Result<()> {
        // SAFETY: `values` is borrowed until this returns, and is only read.
        unsafe { self.transfer(Direction::Write, at, send_buffer(values), collective) }.map(drop)
    }

    /// Returns the whole elements transferred.
    ///
    /// # Safety
    /// `data` must be valid for `direction` until this returns.
    unsafe fn transfer(
        &self,
        direction: Direction,
        at: Positioning,
        data: Buffer,
        collective: bool,
    ) -> Result<usize> {
        // SAFETY: both calls block, so the transfer ends while `data` is valid.
        let status = unsafe {
            match collective {
                true => self.core.access_all(direction, Ok(at), Ok(data)),
                false => self.core.access(direction, at, data),
            }
        };
        Ok(status?.bytes.checked_div(data.datatype().size()).unwrap_or(data.count()))
    }

    /// Fills `buffer` from `offset` on. Returns the elements read, which are fewer at the end.
    pub fn read_at<T: Data>(
        &self,
        buffer: &mut (impl SliceMut<T> + ?Sized),
        offset: u64,
    ) -> Result<usize> {
        self.read(buffer, Positioning::Explicit(offset), false)
    }

    /// Writes all of `values` from `offset` on.
    pub fn write_at<T: Data>(&self, values: &(impl Slice<T> + ?Sized), offset: u64) -> Result<()> {
        self.write(values, Positioning::Explicit(offset), false)
    }

    /// Like [`read_at`](Self::read_at), but the ranks combine their requests. Collective.
    pub fn read_at_all<T: Data>(
        &self,
        buffer: &mut (impl SliceMut<T> + ?Sized),
        offset: u64,
    ) -> Result<usize> {
        self.read(buffer, Positioning::Explicit(offset), true)
    }

    /// Like [`write_at`](Self::write_at), but the ranks combine their requests. Collective.
    pub fn write_at_all<T: Data>(
        &self,
        values: &(impl Slice<T> + ?Sized),
        offset: u64,
    ) -> Result<()> {
        self.write(values, Positioning::Explicit(offset), true)
    }

    /// Writes each rank's `values` in rank order, after those of the last such call. Collective.
    pub fn write_ordered<T: Data>(&self, values: &(impl Slice<T> + ?Sized)) -> Result<()> {
        self.write(values, Positioning::Shared, true)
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
