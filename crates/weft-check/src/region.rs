//! The bytes that some buffers cover.

use std::hash::{BuildHasher, Hasher};
use std::ops::Range;
use std::sync::OnceLock;

use weft_core::datatype::{Buffer, RetainedBuffer};

/// No overlap is looked for in the runs after so many.
const MOST_RUNS: usize = 1 << 20;
/// The bytes that are read at a time, from memory of any kind.
const STAGE: usize = 64 << 10;

pub struct Region {
    buffers: Vec<RetainedBuffer>,
    /// From the lowest address to the one after the highest.
    pub span: Range<usize>,
    /// In order. They are listed only when spans overlap, as those of interleaved datatypes do.
    runs: OnceLock<Vec<Range<usize>>>,
}

impl Region {
    /// `None` if the buffers are empty.
    pub fn new<'a>(buffers: impl IntoIterator<Item = Buffer<'a>>) -> Option<Self> {
        let buffers = buffers.into_iter().filter(|buffer| !buffer.is_empty());
        let buffers = Vec::from_iter(buffers.map(|buffer| buffer.retain()));
        let spans = buffers.iter().map(RetainedBuffer::get).filter_map(|buffer| {
            let span = buffer.datatype().span(buffer.count()).ok()?;
            Some(buffer.origin().offset(span.start).addr()..buffer.origin().offset(span.end).addr())
        });
        let span = spans.reduce(|all, one| all.start.min(one.start)..all.end.max(one.end))?;
        Some(Self { buffers, span, runs: OnceLock::new() })
    }

    fn runs(&self) -> &[Range<usize>] {
        self.runs.get_or_init(|| {
            let mut runs = Vec::new();
            for buffer in self.buffers.iter().map(RetainedBuffer::get) {
                buffer.datatype().for_each_run(0, buffer.len(), |run| {
                    let start = buffer.origin().offset(run.offset).addr();
                    runs.extend((runs.len() < MOST_RUNS).then_some(start..start + run.len));
                });
            }
            runs.sort_unstable_by_key(|run| run.start);
            runs
        })
    }

    /// The lowest address that both cover.
    pub fn overlap(&self, other: &Self) -> Option<usize> {
        common(&self.span, &other.span)?;
        let (mut ours, mut theirs) = (self.runs(), other.runs());
        loop {
            let (one, another) = (ours.first()?, theirs.first()?);
            match common(one, another) {
                None if one.end <= another.start => ours = &ours[1..],
                None => theirs = &theirs[1..],
                address => return address,
            }
        }
    }

    /// # Safety
    /// The buffers must be readable.
    pub unsafe fn checksum(&self) -> u64 {
        let mut hasher = foldhash::quality::FixedState::default().build_hasher();
        let mut stage = Vec::new();
        for buffer in self.buffers.iter().map(RetainedBuffer::get) {
            for offset in (0..buffer.len()).step_by(STAGE) {
                stage.resize(STAGE.min(buffer.len() - offset), 0);
                // SAFETY: the buffer is readable, and the stage is a new allocation.
                unsafe { buffer.pack(offset, &mut stage) };
                hasher.write(&stage);
            }
        }
        hasher.finish()
    }
}

fn common(one: &Range<usize>, other: &Range<usize>) -> Option<usize> {
    Some(one.start.max(other.start)).filter(|&start| start < one.end.min(other.end))
}
