//! The batches of ../c/harness.h, and the clock.

use std::error::Error;
use std::ffi::{CString, c_char, c_int};
use std::time::Instant;

use libloading::Library;
use weft::{Comm, Op};

pub type Kernel = fn(&mut Row) -> weft::Result<()>;

pub struct Harness {
    begin: unsafe extern "C" fn(*const c_char) -> c_int,
    next: extern "C" fn(f64, f64) -> c_int,
    end: extern "C" fn(),
}

impl Harness {
    pub fn open(world: &Comm, seconds: f64) -> Result<Harness, Box<dyn Error>> {
        let path = std::env::var_os("BENCH_HARNESS").ok_or("BENCH_HARNESS is not set")?;
        // SAFETY: the library has no constructor, is never unloaded, and has the types of harness.h.
        let (open, harness) = unsafe {
            let library = Box::leak(Box::new(Library::new(path)?));
            let open: extern "C" fn(c_int, c_int, f64) = *library.get(b"harness_open")?;
            let (begin, next) = (*library.get(b"harness_begin")?, *library.get(b"harness_next")?);
            (open, Harness { begin, next, end: *library.get(b"harness_end")? })
        };
        open(world.rank() as c_int, world.size() as c_int, seconds);
        world.barrier()?;
        Ok(harness)
    }

    pub fn run(
        &self,
        world: &Comm,
        name: &str,
        size: usize,
        kernel: Kernel,
    ) -> Result<(), Box<dyn Error>> {
        let name = CString::new(name)?;
        // SAFETY: the name ends with a NUL, and the harness copies it.
        let repeats = unsafe { (self.begin)(name.as_ptr()) } as usize;
        let (rank, ranks) = (world.rank(), world.size());
        let (peer, words) = (rank ^ 1, size / 8);
        kernel(&mut Row { harness: self, world, rank, ranks, peer, size, words, repeats })?;
        world.barrier()?;
        (self.end)();
        Ok(())
    }
}

pub struct Row<'a> {
    harness: &'a Harness,
    pub world: &'a Comm<'a>,
    pub rank: usize,
    pub ranks: usize,
    pub peer: usize,
    pub size: usize,
    pub words: usize,
    /// Those of the next batch, or 0 after the last.
    pub repeats: usize,
}

impl Row<'_> {
    /// Times one batch of steps, each of so many operations, and gives its repeats.
    pub fn time(
        &mut self,
        operations: usize,
        step: impl FnMut(usize) -> weft::Result<()>,
    ) -> weft::Result<usize> {
        let (repeats, operations) = (self.repeats, (operations * self.repeats) as f64);
        self.world.barrier()?;
        let start = Instant::now();
        (0..repeats).try_for_each(step)?;
        let seconds = start.elapsed().as_secs_f64() / operations;
        let slowest = self.world.all_reduce_one(seconds, &Op::MAX)?;
        self.repeats = (self.harness.next)(slowest, operations) as usize;
        Ok(repeats)
    }
}
