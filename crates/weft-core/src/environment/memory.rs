//! Memory from `MPI_Alloc_mem`.

use std::alloc::{self, Layout};
use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::info::Info;
use crate::mutex::lock;
use crate::{Result, error};

const CACHE_LINE: usize = 64;

/// The hint `mpi_minimum_memory_alignment`, or 1 if it is absent or no power of two.
pub fn asked_alignment(hints: &Info) -> usize {
    let asked = hints.parse("mpi_minimum_memory_alignment");
    asked.filter(|bytes: &usize| bytes.is_power_of_two()).unwrap_or(1)
}

/// The blocks handed out and not yet returned, so that a wrong address is an error and not a crash.
#[derive(Default)]
pub struct Allocations(Mutex<BTreeMap<usize, Layout>>);

impl Allocations {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    /// Honours the hint `mpi_minimum_memory_alignment`. Blocks of a page or more start on a page, so
    /// that copying or registering one touches no more pages than it must.
    pub fn allocate(&self, size: usize, hints: &Info) -> Result<*mut u8> {
        let page = rustix::param::page_size();
        let alignment = asked_alignment(hints).max(if size >= page { page } else { CACHE_LINE });
        let refused = || error!(NoMem, "size is {size}, and the system refused that much memory");
        let layout = Layout::from_size_align(size.max(1), alignment).map_err(|_| refused())?;
        // SAFETY: the size is not zero.
        let block = unsafe { alloc::alloc(layout) };
        if block.is_null() {
            return Err(refused());
        }
        lock(&self.0).insert(block.addr(), layout);
        Ok(block)
    }

    /// Like C's `free`, accepts null.
    ///
    /// # Safety
    /// Nothing may use the block afterwards.
    pub unsafe fn free(&self, base: *mut u8) -> Result<()> {
        let layout = lock(&self.0).remove(&base.addr());
        match layout {
            // SAFETY: `allocate` made this block with this layout, and it has not been freed.
            Some(layout) => unsafe { alloc::dealloc(base, layout) },
            None if base.is_null() => {}
            None => {
                return Err(error!(Base, "base is {base:p}, which MPI_Alloc_mem did not return"));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorClass;

    #[test]
    fn blocks_are_aligned_as_asked_and_freed_once() {
        let (memory, mut hints) = (Allocations::new(), Info::new());
        hints.set("mpi_minimum_memory_alignment", "1048576");
        let block = memory.allocate(0, &hints).unwrap();
        assert_eq!(block.addr() % (1 << 20), 0);
        // SAFETY: the block is not used.
        let (first, second) = unsafe { (memory.free(block), memory.free(block)) };
        assert_eq!((first, second.unwrap_err().class()), (Ok(()), ErrorClass::Base));
    }

    #[test]
    fn an_impossible_size_is_an_error() {
        let refused = Allocations::new().allocate(isize::MAX as usize, &Info::new());
        assert_eq!(refused.unwrap_err().class(), ErrorClass::NoMem);
    }
}
