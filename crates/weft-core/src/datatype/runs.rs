//! A datatype's data as runs of consecutive bytes, for files and remote memory.
//!
//! Here a type repeats without end, one extent apart, as a file view does. Positions count packed
//! bytes, and offsets are relative to the address of the first copy.

use super::handle::Datatype;
use super::walk::{Places, Visitor, step};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub offset: isize,
    pub len: usize,
}

impl Run {
    pub fn end(self) -> isize {
        self.offset.wrapping_add_unsigned(self.len)
    }
}

impl Datatype {
    /// The runs that hold `len` packed bytes from `position` on, with neighbours joined.
    pub fn runs(&self, position: usize, len: usize) -> impl Iterator<Item = Run> + Send + '_ {
        let end = if self.size() == 0 { position } else { position + len };
        let mut position = position;
        std::iter::from_fn(move || {
            let mut joined: Option<Run> = None;
            while position < end {
                let mut run = self.run_at(position);
                run.len = run.len.min(end - position);
                match &mut joined {
                    Some(joined) if joined.end() == run.offset => joined.len += run.len,
                    Some(_) => break,
                    None => joined = Some(run),
                }
                position += run.len;
            }
            joined
        })
    }

    /// Visits what [`Datatype::runs`] yields, but seeks only once.
    pub fn for_each_run(&self, position: usize, len: usize, visit: impl FnMut(Run)) {
        if len == 0 || self.size() == 0 {
            return;
        }
        let mut joiner =
            Joiner { pending: Run { offset: self.offset_of(position), len: 0 }, visit };
        if self.node().dense_count == usize::MAX {
            joiner.pending.len = len;
        } else {
            let places = Places::Every(self.extent());
            self.node().layout.walk_copies(0, places, position, len, &mut joiner);
        }
        (joiner.visit)(joiner.pending);
    }

    /// Where the packed byte `position` lies. The type must not be empty.
    pub fn offset_of(&self, position: usize) -> isize {
        self.run_at(position).offset
    }

    fn run_at(&self, position: usize) -> Run {
        let node = self.node();
        if node.dense_count == usize::MAX {
            let offset = node.layout.offset.wrapping_add_unsigned(position);
            return Run { offset, len: usize::MAX };
        }
        let (offset, len) = node.layout.run_at(position % self.size());
        Run { offset: step(offset, self.extent(), position / self.size()), len }
    }
}

struct Joiner<F> {
    pending: Run,
    visit: F,
}

impl<F: FnMut(Run)> Visitor for Joiner<F> {
    fn run(&mut self, offset: isize, len: usize) {
        if self.pending.end() == offset {
            self.pending.len += len;
        } else {
            (self.visit)(std::mem::replace(&mut self.pending, Run { offset, len }));
        }
    }
}
