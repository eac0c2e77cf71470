//! Whether a datatype's data ascends through memory, as a file view's must.

use super::handle::Datatype;
use super::layout::{Form, Layout};
use super::walk::step;

/// How runs follow one another, from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Progression {
    /// Some run starts before the one ahead of it does.
    Backward,
    /// Each run starts no earlier than the one ahead of it, but some overlap.
    Overlapping,
    Ascending,
}

#[derive(Clone, Copy)]
struct Outline {
    first_start: isize,
    last_start: isize,
    end: isize,
    progression: Progression,
}

impl Datatype {
    /// The progression within one copy.
    pub fn progression(&self) -> Progression {
        Outline::of(&self.node().layout).progression
    }
}

impl Outline {
    fn of(layout: &Layout) -> Self {
        let outline = match &layout.form {
            Form::Run => Self::run(0, layout.size),
            &Form::Split { first_len, second } => {
                Self::run(0, first_len).then(Self::run(second, layout.size - first_len))
            }
            Form::Runs(runs) => Self::chain(runs.iter().scan(0, |start, run| {
                Some(Self::run(run.place, run.end - std::mem::replace(start, run.end)))
            })),
            Form::Repeat { count, stride, inner } => {
                let first = Self::of(inner);
                let progression = first.then(first.shifted(*stride)).progression;
                let last = first.shifted(step(0, *stride, count - 1));
                Self { progression, ..first.then(last) }
            }
            Form::Scatter { offsets, inner } => {
                let inner = Self::of(inner);
                Self::chain(offsets.iter().map(|&offset| inner.shifted(offset)))
            }
            Form::Sequence(parts) => Self::chain(parts.iter().map(|part| Self::of(&part.place))),
        };
        outline.shifted(layout.offset)
    }

    fn run(start: isize, len: usize) -> Self {
        let end = start.wrapping_add_unsigned(len);
        Self { first_start: start, last_start: start, end, progression: Progression::Ascending }
    }

    fn shifted(self, by: isize) -> Self {
        Self {
            first_start: self.first_start.wrapping_add(by),
            last_start: self.last_start.wrapping_add(by),
            end: self.end.wrapping_add(by),
            ..self
        }
    }

    fn then(self, next: Self) -> Self {
        let joint = match next.first_start {
            start if start >= self.end => Progression::Ascending,
            start if start >= self.last_start => Progression::Overlapping,
            _ => Progression::Backward,
        };
        Self {
            first_start: self.first_start,
            last_start: next.last_start,
            end: self.end.max(next.end),
            progression: joint.min(self.progression).min(next.progression),
        }
    }

    fn chain(outlines: impl Iterator<Item = Self>) -> Self {
        outlines.reduce(Self::then).expect("a list in a layout is never empty")
    }
}
