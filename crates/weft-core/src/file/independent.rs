//! Moves data between one process and a file.

use std::ops::Range;

use super::storage::Storage;
use super::view::View;
use crate::Result;
use crate::datatype::Buffer;

/// Bytes of non-contiguous or device memory that are packed at a time.
const STAGE: usize = 4 << 20;
/// Reading this many unwanted bytes costs about as much as another system call.
pub(super) const READABLE_GAP: u64 = 8 << 10;
/// The most that data sieving reads at once.
const SIEVE: u64 = 1 << 20;

/// Writes `memory` to the view from position `start`.
///
/// # Safety
/// `memory` must be readable.
pub(super) unsafe fn write(
    storage: &Storage,
    view: &View,
    start: usize,
    memory: Buffer,
) -> Result<()> {
    let write_bytes = |position: usize, mut bytes: &[u8]| {
        view.try_for_each_run(position..position + bytes.len(), |offset, len| {
            storage.write(offset, bytes.split_off(..len).expect("the runs add up to the bytes"))
        })
    };
    // SAFETY: the buffer is readable, and MPI forbids changing it during a write.
    if let Some(bytes) = memory.as_contiguous().and_then(|run| unsafe { run.bytes() }) {
        return write_bytes(start, bytes);
    }
    let mut stage = vec![0; STAGE.min(memory.len())];
    for done in (0..memory.len()).step_by(STAGE) {
        let stage = &mut stage[..STAGE.min(memory.len() - done)];
        // SAFETY: the buffer is readable, and the stage is a separate allocation.
        unsafe { memory.pack(done, stage) };
        write_bytes(start + done, stage)?;
    }
    Ok(())
}

/// Fills `memory` from position `start` of the view, and returns how many bytes the file had.
///
/// # Safety
/// `memory` must be writable.
pub(super) unsafe fn read(
    storage: &Storage,
    view: &View,
    start: usize,
    memory: Buffer,
) -> Result<usize> {
    // SAFETY: the buffer is writable, and MPI forbids accessing it during a read.
    if let Some(bytes) = memory.as_contiguous().and_then(|run| unsafe { run.bytes_mut() }) {
        return read_bytes(storage, view, start, bytes);
    }
    let mut stage = vec![0; STAGE.min(memory.len())];
    for done in (0..memory.len()).step_by(STAGE) {
        let stage = &mut stage[..STAGE.min(memory.len() - done)];
        let len = read_bytes(storage, view, start + done, stage)?;
        // SAFETY: the buffer is writable, and the stage is a separate allocation.
        unsafe { memory.unpack(done, &stage[..len]) };
        if len < stage.len() {
            return Ok(done + len);
        }
    }
    Ok(memory.len())
}

fn read_bytes(storage: &Storage, view: &View, start: usize, out: &mut [u8]) -> Result<usize> {
    let positions = start..start + out.len();
    let mut sieve =
        Sieve { storage, out, done: 0, runs: Vec::new(), bounds: 0..0, staging: Vec::new() };
    let outcome = view.try_for_each_run(positions, |offset, len| sieve.add(offset, len));
    match outcome.and_then(|()| sieve.flush()) {
        Ok(()) | Err(Stop::EndOfFile) => Ok(sieve.done),
        Err(Stop::Failed(error)) => Err(error),
    }
}

enum Stop {
    EndOfFile,
    Failed(crate::Error),
}

/// Data sieving: reads runs that lie close together with one system call.
struct Sieve<'a> {
    storage: &'a Storage,
    out: &'a mut [u8],
    done: usize,
    /// The runs not yet read, and the offsets that cover them.
    runs: Vec<(u64, usize)>,
    bounds: Range<u64>,
    staging: Vec<u8>,
}

impl Sieve<'_> {
    fn add(&mut self, offset: u64, len: usize) -> Result<(), Stop> {
        let end = offset + len as u64;
        let near = (self.bounds.end..=self.bounds.end + READABLE_GAP).contains(&offset);
        if self.runs.is_empty() || !near || end - self.bounds.start > SIEVE {
            self.flush()?;
            self.bounds.start = offset;
        }
        self.bounds.end = end;
        self.runs.push((offset, len));
        Ok(())
    }

    fn flush(&mut self) -> Result<(), Stop> {
        let alone = self.runs.len() == 1;
        let len = (self.bounds.end - self.bounds.start) as usize;
        let target = match self.runs.len() {
            0 => return Ok(()),
            1 => &mut self.out[self.done..][..len],
            _ => {
                self.staging.resize(len, 0);
                &mut self.staging
            }
        };
        let present = self.storage.read(self.bounds.start, target).map_err(Stop::Failed)?;
        for (offset, len) in self.runs.drain(..) {
            let at = (offset - self.bounds.start) as usize;
            let len = len.min(present.saturating_sub(at));
            if !alone {
                self.out[self.done..][..len].copy_from_slice(&self.staging[at..][..len]);
            }
            self.done += len;
        }
        if present < len { Err(Stop::EndOfFile) } else { Ok(()) }
    }
}
