//! Finds a shape's size and bounds, refusing any that overflow, and compiles its layout.

use super::handle::{Block, Datatype, Facts, Node, Shape};
use super::layout::Layout;
use super::predefined::Element;
use crate::{Error, Result, error};

/// Walking and freeing a type recurse once for each level, so the stack sets a limit.
const MAX_DEPTH: usize = 4096;

/// Where a new type's bounds come from.
#[derive(Clone, Copy)]
pub(super) enum Bounds {
    Natural,
    /// The extent is rounded up to the strictest alignment of the data, as a C struct's is.
    Padded,
    Marked {
        lower_bound: isize,
        extent: isize,
    },
}

pub(super) fn overflow() -> Error {
    error!(Arg, "the datatype's size or bounds do not fit in an address")
}

impl Shape {
    /// One copy of `old`.
    pub fn of(old: &Datatype) -> Self {
        Self::Strided { count: 1, length: 1, stride: 0, old: old.clone() }
    }

    pub fn finish(self, bounds: Bounds) -> Result<Node> {
        let mut builder = FactsBuilder::default();
        match &self {
            Self::Element(element) => return Ok(Node::element(*element)),
            Self::Strided { count, length, stride, old } => {
                builder.add(Block { offset: 0, length: *length }, *count, *stride, old)
            }
            Self::Blocks { blocks, old } => {
                Copies::of_all(blocks, old.extent()).and_then(|all| builder.add_copies(all, old))
            }
            Self::Fields(fields) => {
                fields.iter().try_for_each(|(block, old)| builder.add(*block, 1, 0, old))
            }
        }
        .ok_or_else(overflow)?;
        let facts = builder.facts(bounds).ok_or_else(overflow)?;
        if facts.depth > MAX_DEPTH {
            return Err(error!(Type, "datatypes may be nested at most {MAX_DEPTH} deep"));
        }
        let layout = if facts.size == 0 { Layout::EMPTY } else { self.compile() };
        Ok(Node::new(self, facts, layout))
    }

    fn compile(&self) -> Layout {
        let copies = |length, old: &Datatype| old.node().layout.repeated(length, old.extent());
        let place = |block: &Block, old| copies(block.length, old).shifted(block.offset);
        match self {
            Self::Element(element) => Node::element(*element).layout,
            Self::Strided { count, length, stride, old } => {
                copies(*length, old).repeated(*count, *stride)
            }
            Self::Blocks { blocks, old } => {
                let length = blocks[0].length;
                let first = copies(length, old);
                // Runs go through a list, which joins those that touch.
                if !first.is_run() && blocks.iter().all(|block| block.length == length) {
                    first.scattered(blocks.iter().map(|block| block.offset).collect())
                } else {
                    Layout::concatenated(blocks.iter().map(|block| place(block, old)))
                }
            }
            Self::Fields(fields) => {
                Layout::concatenated(fields.iter().map(|(block, old)| place(block, old)))
            }
        }
    }
}

/// The lowest lower bound and the highest upper bound so far. They may cross, if an extent is
/// negative.
#[derive(Clone, Copy, Default)]
struct Hull(Option<(isize, isize)>);

impl Hull {
    /// Adds copies of a range at offsets from `low` to `high`.
    fn cover(&mut self, start: isize, len: isize, (low, high): (isize, isize)) -> Option<()> {
        let (lower, upper) = (start.checked_add(low)?, (start + len).checked_add(high)?);
        self.0 = Some(self.0.map_or((lower, upper), |old| (old.0.min(lower), old.1.max(upper))));
        Some(())
    }

    fn start_and_len(self) -> Option<(isize, isize)> {
        let (lower, upper) = self.0.unwrap_or_default();
        Some((lower, upper.checked_sub(lower)?))
    }
}

/// Some copies of one type. A count that saturates overflows later, unless the type has no data.
#[derive(Clone, Copy)]
struct Copies {
    count: usize,
    /// The lowest and the highest offset at which a copy starts.
    offsets: (isize, isize),
}

impl Copies {
    const NONE: Self = Self { count: 0, offsets: (0, 0) };

    /// The block must not be empty.
    #[inline]
    fn of(block: Block, extent: isize) -> Option<Self> {
        let within = isize::try_from(block.length - 1).ok()?.checked_mul(extent)?;
        let last = block.offset.checked_add(within)?;
        Some(Self {
            count: block.length,
            offsets: (block.offset.min(last), block.offset.max(last)),
        })
    }

    #[inline]
    fn of_all(blocks: &[Block], extent: isize) -> Option<Self> {
        let mut blocks = blocks.iter().filter(|block| block.length != 0);
        let Some(&first) = blocks.next() else { return Some(Self::NONE) };
        let add = |all: Self, &block| Some(all.and(Self::of(block, extent)?));
        blocks.try_fold(Self::of(first, extent)?, add)
    }

    #[inline]
    fn and(self, other: Self) -> Self {
        let offsets = (self.offsets.0.min(other.offsets.0), self.offsets.1.max(other.offsets.1));
        Self { count: self.count.saturating_add(other.count), offsets }
    }
}

/// Accumulates [`Facts`]. `None` from a method means overflow.
#[derive(Default)]
struct FactsBuilder {
    size: usize,
    external_size: usize,
    scalars: usize,
    data: Hull,
    unmarked: Hull,
    marked: Hull,
    alignment: usize,
    element: Option<Element>,
    depth: usize,
}

impl FactsBuilder {
    /// Adds `count` copies of a block, `stride` apart.
    fn add(&mut self, block: Block, count: usize, stride: isize, old: &Datatype) -> Option<()> {
        let facts = &old.node().facts;
        if count == 0 || block.length == 0 || (facts.size == 0 && !facts.marked) {
            return self.add_copies(Copies::NONE, old);
        }
        let across = isize::try_from(count - 1).ok()?.checked_mul(stride)?;
        let Copies { offsets: (low, high), .. } = Copies::of(block, facts.extent)?;
        let offsets = (low.checked_add(across.min(0))?, high.checked_add(across.max(0))?);
        self.add_copies(Copies { count: count.saturating_mul(block.length), offsets }, old)
    }

    fn add_copies(&mut self, Copies { count, offsets }: Copies, old: &Datatype) -> Option<()> {
        let old = &old.node().facts;
        self.depth = self.depth.max(old.depth);
        if count == 0 || (old.size == 0 && !old.marked) {
            return Some(());
        }
        let hull = if old.marked { &mut self.marked } else { &mut self.unmarked };
        hull.cover(old.lower_bound, old.extent, offsets)?;
        if old.size == 0 {
            return Some(());
        }
        self.data.cover(old.true_lower_bound, old.true_extent, offsets)?;
        self.element = old.element.filter(|_| self.size == 0 || self.element == old.element);
        self.alignment = self.alignment.max(old.alignment);
        let grow = |total: usize, each: usize| total.checked_add(each.checked_mul(count)?);
        self.size = grow(self.size, old.size)?;
        self.external_size = grow(self.external_size, old.external_size)?;
        self.scalars = grow(self.scalars, old.scalars)?;
        Some(())
    }

    fn facts(&self, bounds: Bounds) -> Option<Facts> {
        let alignment = self.alignment.max(1);
        let marked = self.marked.0.is_some();
        let (lower_bound, extent) = match bounds {
            Bounds::Marked { lower_bound, extent } => (lower_bound, extent),
            _ if marked => self.marked.start_and_len()?,
            Bounds::Natural => self.unmarked.start_and_len()?,
            Bounds::Padded => {
                let (start, len) = self.unmarked.start_and_len()?;
                (start, (len as usize).next_multiple_of(alignment).try_into().ok()?)
            }
        };
        lower_bound.checked_add(extent)?;
        isize::try_from(self.size).ok()?;
        let (true_lower_bound, true_extent) = self.data.start_and_len()?;
        Some(Facts {
            size: self.size,
            external_size: self.external_size,
            scalars: self.scalars,
            lower_bound,
            extent,
            true_lower_bound,
            true_extent,
            marked: marked || matches!(bounds, Bounds::Marked { .. }),
            alignment,
            element: self.element,
            depth: self.depth + 1,
        })
    }
}
