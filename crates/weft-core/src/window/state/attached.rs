//! The memory that is attached to a dynamic window (MPI 5.0, section 12.2.4).

use std::collections::BTreeMap;
use std::ops::Range;

use crate::datatype::{Buffer, Memory, Pointer};
use crate::window::parts::Location;
use crate::{Result, error};

#[derive(Default)]
pub struct Attached {
    /// The end of each region, by its start.
    regions: BTreeMap<usize, usize>,
    /// Empty regions overlap nothing, and so may share a start with any other. This counts them.
    empty: BTreeMap<usize, usize>,
    has_device_memory: bool,
}

impl Attached {
    pub fn attach(&mut self, memory: Memory) -> Result<()> {
        let (start, size) = (memory.start().as_ptr().expose_provenance(), memory.len());
        self.has_device_memory |= !memory.is_host();
        let end = start.checked_add(size).ok_or_else(|| {
            error!(RmaAttach, "size is {size}, which from base {start:#x} passes the end of memory")
        })?;
        match self.regions.range(..end).next_back() {
            _ if size == 0 => *self.empty.entry(start).or_default() += 1,
            Some((other, &other_end)) if other_end > start => {
                return Err(error!(
                    RmaAttach,
                    "base is {start:#x} and size {size}, which overlaps what is attached at {other:#x}"
                ));
            }
            _ => _ = self.regions.insert(start, end),
        }
        Ok(())
    }

    pub fn detach(&mut self, start: usize) -> Result<()> {
        match self.empty.get_mut(&start) {
            Some(1) => _ = self.empty.remove(&start),
            Some(count) => *count -= 1,
            None if self.regions.remove(&start).is_some() => {}
            None => return Err(error!(Base, "base is {start:#x}, where nothing is attached")),
        }
        Ok(())
    }

    /// The memory at `location`, if its packed bytes in `packed` are attached. Only those may be
    /// accessed.
    pub fn locate<'a>(&self, location: Location<'a>, packed: Range<usize>) -> Option<Buffer<'a>> {
        let Location { displacement, count, datatype } = location;
        // A datatype may step from one region to another, over memory that is not attached.
        let is_attached = location.span().is_some_and(|span| self.covers(span))
            || datatype.runs(packed.start, packed.len()).all(|run| {
                let start = displacement.wrapping_add_signed(run.offset);
                start.checked_add(run.len).is_some_and(|end| self.covers(start..end))
            });
        let address = std::ptr::with_exposed_provenance_mut(displacement);
        // SAFETY: the bytes that will be accessed are attached, and so valid until they are detached.
        is_attached.then(|| unsafe {
            match self.has_device_memory {
                // The target's own synchronisation calls have waited for its kernels.
                true => weft_cuda::unordered(|| Buffer::new(address, count, datatype)),
                false => Buffer::at(Pointer::host(address), count, datatype),
            }
        })
    }

    /// Whether every byte is attached, in one region or in several that touch.
    fn covers(&self, mut range: Range<usize>) -> bool {
        while !range.is_empty() {
            match self.regions.range(..=range.start).next_back() {
                Some((_, &end)) if end > range.start => range.start = end,
                _ => return false,
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn regions_may_touch_but_not_overlap() {
        let memory = |start, size| Memory::host(std::ptr::without_provenance_mut(start), size);
        let mut attached = Attached::default();
        for (start, size) in [(100, 10), (110, 10), (130, 10), (105, 0)] {
            attached.attach(memory(start, size)).unwrap();
        }
        for (start, size) in [(95, 6), (119, 5), (90, 100), (usize::MAX, 2)] {
            assert!(attached.attach(memory(start, size)).is_err(), "{start}");
        }
        assert!(attached.covers(100..120) && attached.covers(135..140));
        assert!(![99..101, 115..135, 139..141].into_iter().any(|range| attached.covers(range)));
        attached.detach(105).unwrap();
        attached.detach(110).unwrap();
        assert!(attached.detach(110).is_err() && !attached.covers(100..111));
    }
}
