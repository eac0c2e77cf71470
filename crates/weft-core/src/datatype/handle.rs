//! The datatype object and what can be asked of it.

use std::fmt;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use weft_cuda::kernel::Uploads;

use super::constructor::Constructor;
use super::layout::{Form, Layout};
use super::predefined::{Class, Element, Predefined};
use crate::{Result, error};

/// A handle to an immutable datatype. Cloning a predefined one is a plain copy.
#[derive(Clone)]
pub struct Datatype {
    /// In `NODES`, or in `owner`. Every message reads it, so finding it takes no branch.
    node: NonNull<Node>,
    owner: Option<Arc<Node>>,
}

// SAFETY: `node` stands for a `&Node` that lives as long as this handle, wherever that moves, and
// `Node` is `Send` and `Sync`.
unsafe impl Send for Datatype {}
// SAFETY: a shared handle gives only a `&Node`, and `Node` is `Sync`.
unsafe impl Sync for Datatype {}

pub(super) struct Node {
    pub layout: Layout,
    /// The largest count of this type that is one run of bytes.
    pub dense_count: usize,
    pub facts: Facts,
    pub shape: Shape,
    /// `None` for named types and for the inner levels of a type.
    pub origin: Option<Box<Constructor<Datatype>>>,
    pub large_counts: bool,
    pub committed: AtomicBool,
    /// The irregular part of the layout, on the GPUs that have packed it.
    pub tables: Uploads,
}

/// Sums and bounds over a type map.
#[derive(Clone, Copy)]
pub(super) struct Facts {
    pub size: usize,
    pub external_size: usize,
    /// Entries in the type map.
    pub scalars: usize,
    pub lower_bound: isize,
    pub extent: isize,
    pub true_lower_bound: isize,
    pub true_extent: isize,
    /// The bounds were set by resizing, and override those of plain data in any type made of this.
    pub marked: bool,
    pub alignment: usize,
    /// `None` if the type is empty or mixes elements.
    pub element: Option<Element>,
    pub depth: usize,
}

/// The type map, reduced to the few forms that all constructors come down to. Offsets are in bytes.
pub(super) enum Shape {
    Element(Element),
    Strided { count: usize, length: usize, stride: isize, old: Datatype },
    Blocks { blocks: Vec<Block>, old: Datatype },
    Fields(Vec<(Block, Datatype)>),
}

/// `length` consecutive copies of a type.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub offset: isize,
    pub length: usize,
}

const NAMED: usize = Predefined::ALL.len();

static NODES: [Node; NAMED] = {
    let mut nodes = [const { Node::element(Element::Named(Predefined::Byte)) }; NAMED];
    let mut index = 0;
    while index < NAMED {
        let node = Node::element(Element::Named(Predefined::ALL[index]));
        // Destructors cannot run in a constant, and these have nothing to free.
        std::mem::forget(std::mem::replace(&mut nodes[index], node));
        index += 1;
    }
    nodes
};

static HANDLES: [Datatype; NAMED] = {
    let mut handles = [const { Datatype::of_static(&NODES[0]) }; NAMED];
    let mut index = 0;
    while index < NAMED {
        let handle = Datatype::of_static(&NODES[index]);
        std::mem::forget(std::mem::replace(&mut handles[index], handle));
        index += 1;
    }
    handles
};

/// Where the index lies in a pair.
pub(super) const fn index_offset(value: Predefined, index: Predefined) -> usize {
    value.size().next_multiple_of(index.size())
}

impl Node {
    pub const fn element(element: Element) -> Self {
        let size = element.size();
        let (scalars, external_size, true_extent, alignment) = match (element, element.class()) {
            (Element::Pair { value, index }, _) | (_, Class::Pair(value, index)) => {
                let wider = if value.size() > index.size() { value } else { index };
                let end = index_offset(value, index) + index.size();
                (2, value.external_size() + index.external_size(), end, wider.alignment())
            }
            (Element::Named(named), _) => (1, named.external_size(), size, named.alignment()),
        };
        let form = match element.class() {
            Class::Pair(value, index) if true_extent != size => {
                Form::Split { first_len: value.size(), second: index_offset(value, index) as isize }
            }
            _ => Form::Run,
        };
        let facts = Facts {
            size,
            external_size,
            scalars,
            lower_bound: 0,
            extent: true_extent.next_multiple_of(alignment) as isize,
            true_lower_bound: 0,
            true_extent: true_extent as isize,
            marked: false,
            alignment,
            element: Some(element),
            depth: 0,
        };
        let mut node = Self::new(Shape::Element(element), facts, Layout { size, offset: 0, form });
        node.committed = AtomicBool::new(true);
        node
    }

    pub const fn new(shape: Shape, facts: Facts, layout: Layout) -> Self {
        let dense_count = match layout.is_run() {
            true if facts.size == 0 || facts.extent == facts.size as isize => usize::MAX,
            true => 1,
            false => 0,
        };
        Self {
            layout,
            dense_count,
            facts,
            shape,
            origin: None,
            large_counts: false,
            committed: AtomicBool::new(false),
            tables: Uploads::new(),
        }
    }
}

impl From<Node> for Datatype {
    fn from(node: Node) -> Self {
        let owner = Arc::new(node);
        Self { node: NonNull::from_ref(&*owner), owner: Some(owner) }
    }
}

impl Datatype {
    const fn of_static(node: &'static Node) -> Self {
        Self { node: NonNull::from_ref(node), owner: None }
    }

    #[inline]
    pub const fn predefined(named: Predefined) -> &'static Datatype {
        &HANDLES[named as usize]
    }

    #[inline]
    pub(super) fn node(&self) -> &Node {
        // SAFETY: the node is static, or `owner` keeps it.
        unsafe { self.node.as_ref() }
    }

    /// Which named type this is, if it is one.
    #[inline]
    pub fn named(&self) -> Option<Predefined> {
        match self.element() {
            Some(Element::Named(named)) if self.owner.is_none() => Some(named),
            _ => None,
        }
    }

    /// The one predefined type of which all the data is made. `None` if empty or mixed.
    #[inline]
    pub fn element(&self) -> Option<Element> {
        self.node().facts.element
    }

    /// The call that made this type. `None` for a named type.
    pub fn constructor(&self) -> Option<&Constructor<Datatype>> {
        self.node().origin.as_deref()
    }

    /// Whether that call was a large-count one, which changes how its arguments are reported.
    pub fn has_large_counts(&self) -> bool {
        self.node().large_counts
    }

    /// Bytes of data in one copy.
    #[inline]
    pub fn size(&self) -> usize {
        self.node().layout.size
    }

    #[inline]
    pub fn extent(&self) -> isize {
        self.node().facts.extent
    }

    pub fn lower_bound(&self) -> isize {
        self.node().facts.lower_bound
    }

    #[inline]
    pub fn true_lower_bound(&self) -> isize {
        self.node().facts.true_lower_bound
    }

    #[inline]
    pub fn true_extent(&self) -> isize {
        self.node().facts.true_extent
    }

    #[inline]
    pub fn is_committed(&self) -> bool {
        self.node().committed.load(Ordering::Relaxed)
    }

    /// Allows the type in communication. It was compiled when it was built.
    pub fn commit(&self) {
        self.node().committed.store(true, Ordering::Relaxed);
    }

    /// Whether both handles name one object.
    #[inline]
    pub fn is(&self, other: &Datatype) -> bool {
        std::ptr::eq(self.node(), other.node())
    }

    /// The bytes of data in `count` copies, unless no buffer could hold so many.
    #[inline]
    pub fn packed_len(&self, count: usize) -> Result<usize> {
        match count.checked_mul(self.size()) {
            Some(len) if len <= isize::MAX as usize => Ok(len),
            _ => Err(self.too_many(count)),
        }
    }

    /// The offsets of the first byte that `count` copies touch and of the byte after the last.
    #[inline]
    pub fn span(&self, count: usize) -> Result<std::ops::Range<isize>> {
        if count == 0 || self.size() == 0 {
            return Ok(0..0);
        }
        let first = self.true_lower_bound();
        self.spread(first..first + self.true_extent(), count)
    }

    /// [`Datatype::span`] with the padding around the data, which an operation that assigns whole
    /// C structs writes too. Bounds that lie far from the data are not padding.
    pub(crate) fn footprint(&self, count: usize) -> Result<std::ops::Range<isize>> {
        if self.packed_len(count)? == 0 {
            return Ok(0..0);
        }
        let (start, end) = (self.true_lower_bound(), self.true_lower_bound() + self.true_extent());
        let (lower, upper) = (self.lower_bound(), self.lower_bound() + self.extent());
        let padded = lower < end && start < upper;
        self.spread(if padded { start.min(lower)..end.max(upper) } else { start..end }, count)
    }

    /// Widens a range within the first of `count` copies to cover the same range in all.
    #[inline]
    fn spread(
        &self,
        range: std::ops::Range<isize>,
        count: usize,
    ) -> Result<std::ops::Range<isize>> {
        let spread = || {
            let reach = isize::try_from(count - 1).ok()?.checked_mul(self.extent())?;
            let start = range.start.checked_add(reach.min(0))?;
            let end = range.end.checked_add(reach.max(0))?;
            end.checked_sub(start).map(|_| start..end)
        };
        spread().ok_or_else(|| self.too_many(count))
    }

    #[cold]
    fn too_many(&self, count: usize) -> crate::Error {
        error!(Count, "count is {count}, and so many of {self:?} exceed the address space")
    }
}

/// Identity, as for handles in C: two types with the same type map are not equal.
impl PartialEq for Datatype {
    fn eq(&self, other: &Self) -> bool {
        self.is(other)
    }
}

impl fmt::Debug for Datatype {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.named() {
            Some(named) => formatter.write_str(named.name()),
            None => {
                write!(formatter, "a datatype of size {} and extent {}", self.size(), self.extent())
            }
        }
    }
}
