//! The compiled form of a datatype: the offsets of its bytes, without their types.
//!
//! Loops stay loops, so a layout is no larger than the description it came from. Neighbouring runs
//! are joined and nested loops are fused where the addresses allow.
//!
//! Offsets use wrapping arithmetic. A datatype's bounds are checked before it is compiled, so the
//! sum along any path to a byte fits, though a partial sum may not.

use std::sync::Arc;

/// Parts with at most this many runs are copied into their parent, which saves a level of calls.
const INLINED_RUNS: usize = 8;

#[derive(Clone, Debug)]
pub(super) struct Layout {
    /// Packed bytes. Only a whole layout can be empty, never a part of one.
    pub size: usize,
    /// Added to every offset in `form`.
    pub offset: isize,
    pub form: Form,
}

#[derive(Clone, Debug)]
pub(super) enum Form {
    Run,
    /// Two runs, the first at zero. Needs no heap, so a predefined pair can be a constant.
    Split {
        first_len: usize,
        second: isize,
    },
    Runs(Arc<[Part<isize>]>),
    Repeat {
        count: usize,
        stride: isize,
        inner: Arc<Layout>,
    },
    Scatter {
        offsets: Arc<[isize]>,
        inner: Arc<Layout>,
    },
    Sequence(Arc<[Part<Layout>]>),
}

/// A member of a list, with the packed position at which it ends, for binary search.
#[derive(Clone, Debug)]
pub(super) struct Part<T> {
    pub end: usize,
    pub place: T,
}

impl Layout {
    pub const EMPTY: Self = Self::run(0, 0);

    pub const fn run(offset: isize, size: usize) -> Self {
        Self { size, offset, form: Form::Run }
    }

    pub const fn is_run(&self) -> bool {
        matches!(self.form, Form::Run)
    }

    pub fn shifted(mut self, by: isize) -> Self {
        if self.size != 0 {
            self.offset = self.offset.wrapping_add(by);
        }
        self
    }

    #[inline]
    pub fn repeated(&self, count: usize, stride: isize) -> Self {
        let size = self.size * count;
        if size == 0 {
            return Self::EMPTY;
        }
        let form = match &self.form {
            _ if count == 1 => self.form.clone(),
            Form::Run if stride == self.size as isize => Form::Run,
            Form::Repeat { count: inner_count, stride: inner_stride, inner }
                if inner_stride.checked_mul(*inner_count as isize) == Some(stride) =>
            {
                let count = count * inner_count;
                Form::Repeat { count, stride: *inner_stride, inner: inner.clone() }
            }
            _ => {
                Form::Repeat { count, stride, inner: Arc::new(Self { offset: 0, ..self.clone() }) }
            }
        };
        Self { size, offset: self.offset, form }
    }

    /// One copy at each of `offsets`.
    pub fn scattered(&self, offsets: Vec<isize>) -> Self {
        let Some(&first) = offsets.first().filter(|_| self.size != 0) else {
            return Self::EMPTY;
        };
        let stride = offsets.get(1).map_or(0, |second| second.wrapping_sub(first));
        if offsets.windows(2).all(|pair| pair[1].wrapping_sub(pair[0]) == stride) {
            return self.repeated(offsets.len(), stride).shifted(first);
        }
        Self {
            size: self.size * offsets.len(),
            offset: 0,
            form: Form::Scatter { offsets: offsets.into(), inner: Arc::new(self.clone()) },
        }
    }

    /// The layouts one after another.
    pub fn concatenated(layouts: impl Iterator<Item = Self>) -> Self {
        let mut list = List { parts: Vec::with_capacity(layouts.size_hint().0), size: 0 };
        layouts.for_each(|layout| list.push(layout));
        list.finish()
    }
}

struct List {
    parts: Vec<Part<Layout>>,
    size: usize,
}

impl List {
    #[inline]
    fn push(&mut self, layout: Layout) {
        let at = |offset| layout.offset.wrapping_add(offset);
        match &layout.form {
            Form::Run => self.push_run(layout.offset, layout.size),
            &Form::Split { first_len, second } => {
                self.push_run(layout.offset, first_len);
                self.push_run(at(second), layout.size - first_len);
            }
            Form::Runs(runs) if runs.len() <= INLINED_RUNS => {
                let mut start = 0;
                for run in runs.iter() {
                    self.push_run(at(run.place), run.end - start);
                    start = run.end;
                }
            }
            _ => {
                self.size += layout.size;
                self.parts.push(Part { end: self.size, place: layout });
            }
        }
    }

    #[inline]
    fn push_run(&mut self, offset: isize, len: usize) {
        if len == 0 {
            return;
        }
        self.size += len;
        match self.parts.last_mut() {
            Some(Part { end, place: last })
                if last.is_run() && last.offset.wrapping_add_unsigned(last.size) == offset =>
            {
                last.size += len;
                *end += len;
            }
            _ => self.parts.push(Part { end: self.size, place: Layout::run(offset, len) }),
        }
    }

    fn finish(mut self) -> Layout {
        if self.parts.len() <= 1 {
            return self.parts.pop().map_or(Layout::EMPTY, |part| part.place);
        }
        let Self { parts, size } = self;
        if !parts.iter().all(|part| part.place.is_run()) {
            return Layout { size, offset: 0, form: Form::Sequence(parts.into()) };
        }
        let first = &parts[0].place;
        if parts.iter().all(|part| part.place.size == first.size) {
            let offsets = parts.iter().map(|part| part.place.offset).collect();
            return Layout::run(0, first.size).scattered(offsets);
        }
        if let [_, second] = &parts[..] {
            let second = second.place.offset.wrapping_sub(first.offset);
            let form = Form::Split { first_len: first.size, second };
            return Layout { size, offset: first.offset, form };
        }
        let runs = parts.iter().map(|part| Part { end: part.end, place: part.place.offset });
        Layout { size, offset: 0, form: Form::Runs(runs.collect()) }
    }
}
