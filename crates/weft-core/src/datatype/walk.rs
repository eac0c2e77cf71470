//! Visits the runs of any range of a layout's packed bytes.
//!
//! There is no cursor. Each call finds its start by a division in a loop and a binary search in a
//! list, so the fragments of a message can be handled in any order and resent.

use super::layout::{Form, Layout, Part};

/// Takes runs in packed order. The regular cases come whole, so that they can be one tight loop.
pub(super) trait Visitor {
    fn run(&mut self, at: isize, len: usize);

    fn strided(&mut self, at: isize, stride: isize, count: usize, len: usize) {
        (0..count).for_each(|index| self.run(step(at, stride, index), len));
    }

    fn scattered(&mut self, base: isize, offsets: &[isize], len: usize) {
        offsets.iter().for_each(|&offset| self.run(base.wrapping_add(offset), len));
    }
}

#[inline(always)]
pub(super) fn step(base: isize, stride: isize, index: usize) -> isize {
    base.wrapping_add(stride.wrapping_mul(index as isize))
}

/// Where the copies of a layout lie.
#[derive(Clone, Copy)]
pub(super) enum Places<'a> {
    Every(isize),
    At(&'a [isize]),
}

impl Places<'_> {
    #[inline(always)]
    fn of(self, base: isize, index: usize) -> isize {
        match self {
            Self::Every(stride) => step(base, stride, index),
            Self::At(offsets) => base.wrapping_add(offsets[index]),
        }
    }
}

impl Layout {
    /// Visits `len` packed bytes, after the first `skip`, of copies of this non-empty layout.
    pub fn walk_copies(
        &self,
        base: isize,
        places: Places,
        skip: usize,
        mut len: usize,
        visitor: &mut impl Visitor,
    ) {
        let (mut index, skip) = (skip / self.size, skip % self.size);
        if skip != 0 {
            let head = len.min(self.size - skip);
            self.walk_part(places.of(base, index), skip, head, visitor);
            len -= head;
            index += 1;
        }
        let (whole, tail) = (len / self.size, len % self.size);
        self.walk_whole_copies(base, places, index, whole, visitor);
        if tail != 0 {
            self.walk_part(places.of(base, index + whole), 0, tail, visitor);
        }
    }

    fn walk_whole_copies(
        &self,
        base: isize,
        places: Places,
        first: usize,
        count: usize,
        visitor: &mut impl Visitor,
    ) {
        let base = base.wrapping_add(self.offset);
        let copies = (first..first + count).map(|index| places.of(base, index));
        match (&self.form, places) {
            (Form::Run, Places::Every(stride)) => {
                visitor.strided(step(base, stride, first), stride, count, self.size);
            }
            (Form::Run, Places::At(offsets)) => {
                visitor.scattered(base, &offsets[first..first + count], self.size);
            }
            (&Form::Split { first_len, second }, _) => copies.for_each(|at| {
                visitor.run(at, first_len);
                visitor.run(at.wrapping_add(second), self.size - first_len);
            }),
            (Form::Runs(runs), _) => copies.for_each(|at| {
                let mut start = 0;
                for run in runs.iter() {
                    visitor.run(at.wrapping_add(run.place), run.end - start);
                    start = run.end;
                }
            }),
            (Form::Repeat { count, stride, inner }, _) => copies.for_each(|at| {
                inner.walk_whole_copies(at, Places::Every(*stride), 0, *count, visitor)
            }),
            (Form::Scatter { offsets, inner }, _) => copies.for_each(|at| {
                inner.walk_whole_copies(at, Places::At(offsets), 0, offsets.len(), visitor);
            }),
            (Form::Sequence(parts), _) => copies.for_each(|at| {
                for Part { place: part, .. } in parts.iter() {
                    if part.is_run() {
                        visitor.run(at.wrapping_add(part.offset), part.size);
                    } else {
                        part.walk_whole_copies(at, Places::Every(0), 0, 1, visitor);
                    }
                }
            }),
        }
    }

    /// Visits a non-empty range within one copy.
    fn walk_part(&self, base: isize, skip: usize, len: usize, visitor: &mut impl Visitor) {
        let base = base.wrapping_add(self.offset);
        let mut run = |place: &isize, skip, len| {
            visitor.run(base.wrapping_add(*place).wrapping_add_unsigned(skip), len);
        };
        match &self.form {
            Form::Run => run(&0, skip, len),
            &Form::Split { first_len, second } => {
                let runs =
                    [Part { end: first_len, place: 0 }, Part { end: self.size, place: second }];
                for_each_overlap(&runs, skip, len, run);
            }
            Form::Runs(runs) => for_each_overlap(runs, skip, len, run),
            Form::Repeat { stride, inner, .. } => {
                inner.walk_copies(base, Places::Every(*stride), skip, len, visitor);
            }
            Form::Scatter { offsets, inner } => {
                inner.walk_copies(base, Places::At(offsets), skip, len, visitor);
            }
            Form::Sequence(parts) => for_each_overlap(parts, skip, len, |part, skip, len| {
                part.walk_part(base, skip, len, visitor);
            }),
        }
    }

    /// The offset of the packed byte `position`, and how many bytes its run has from there on.
    pub fn run_at(&self, position: usize) -> (isize, usize) {
        let (base, (offset, len)) = match &self.form {
            Form::Run => (0, (position as isize, self.size - position)),
            &Form::Split { first_len, second } => match position.checked_sub(first_len) {
                None => (0, (position as isize, first_len - position)),
                Some(within) => (second, (within as isize, self.size - position)),
            },
            Form::Runs(runs) => {
                let (index, start) = seek(runs, position);
                (runs[index].place, ((position - start) as isize, runs[index].end - position))
            }
            Form::Repeat { stride, inner, .. } => {
                (step(0, *stride, position / inner.size), inner.run_at(position % inner.size))
            }
            Form::Scatter { offsets, inner } => {
                (offsets[position / inner.size], inner.run_at(position % inner.size))
            }
            Form::Sequence(parts) => {
                let (index, start) = seek(parts, position);
                (0, parts[index].place.run_at(position - start))
            }
        };
        (self.offset.wrapping_add(base).wrapping_add(offset), len)
    }
}

/// The index of the part that holds `position`, and the position at which that part starts.
fn seek<T>(parts: &[Part<T>], position: usize) -> (usize, usize) {
    let index = parts.partition_point(|part| part.end <= position);
    (index, index.checked_sub(1).map_or(0, |before| parts[before].end))
}

/// Calls `visit(part, skip, len)` with each part's share of a range.
#[inline(always)]
fn for_each_overlap<T>(
    parts: &[Part<T>],
    mut position: usize,
    len: usize,
    mut visit: impl FnMut(&T, usize, usize),
) {
    let end = position + len;
    let (mut index, mut start) = seek(parts, position);
    while position < end {
        let part = &parts[index];
        visit(&part.place, position - start, part.end.min(end) - position);
        (position, start) = (part.end, part.end);
        index += 1;
    }
}
