//! Packs and unpacks on a GPU.
//!
//! A layout's outer loops are the kernel's parameters. Whatever they repeat, unless it is one run,
//! is a table that stays in the GPU's memory for as long as the datatype lives.

use std::sync::Arc;

use foldhash::HashMap;
use weft_cuda::kernel::{LEVELS, Level, Node, Packing, Part, Placed, Table};
use weft_cuda::{Address, Fence, Gpu};

use super::handle::Datatype;
use super::layout::{self, Form, Layout};
use super::walk::step;

/// Starts a copy of `len` packed bytes from `offset` on, of elements one extent apart from `origin`,
/// to `packed` or from there. `None` if no kernel can, and then nothing is changed. Either way it is
/// counted for the report.
///
/// # Safety
/// The GPU can reach both sides, which do not overlap and are lent until the fence is done.
pub(super) unsafe fn enqueue<const PACK: bool>(
    gpu: &'static Gpu,
    datatype: &Datatype,
    origin: Address,
    offset: usize,
    packed: Address,
    len: usize,
) -> Option<Fence> {
    if len == 0 {
        return Some(gpu.fence());
    }
    let launch = datatype.packing(gpu, origin, offset, len)?.prepare(gpu, packed, PACK)?;
    // SAFETY: both sides are reachable and lent. A freed table is kept until the stream has passed.
    Some(unsafe { launch.enqueue() })
}

impl Datatype {
    /// Describes a range that is not empty. `None` if the GPU has no room for the table.
    pub(crate) fn packing(
        &self,
        gpu: &'static Gpu,
        origin: Address,
        mut offset: usize,
        len: usize,
    ) -> Option<Packing> {
        let (mut layout, size) = (&self.node().layout, self.size());
        let mut shift = step(layout.offset, self.extent(), offset / size);
        offset %= size;
        let mut levels = [Level::default(); LEVELS];
        let mut free = levels.iter_mut();
        // Within one element, the extent need not narrow the words.
        if offset + len > size {
            *free.next()? = Level { size, stride: self.extent() };
        }
        // The same number of loops in both cases, so that one table serves.
        for level in free.take(LEVELS - 1) {
            let Form::Repeat { stride, inner, .. } = &layout.form else { break };
            *level = Level { size: inner.size, stride: *stride };
            (layout, shift) = (inner, shift.wrapping_add(inner.offset));
        }
        let inner = match layout.form {
            Form::Run => Placed::RUN,
            _ => self
                .node()
                .tables
                .on(gpu, |table| Compiler { table, known: HashMap::default() }.node(layout))?,
        };
        Some(Packing {
            origin: origin.wrapping_add_signed(shift as i64),
            levels,
            inner,
            offset,
            len,
        })
    }
}

struct Compiler<'a> {
    table: &'a mut Table,
    /// By the address of their list or their inner layout. What the layout shares, the table shares,
    /// or it could be exponentially larger.
    known: HashMap<*const (), Node>,
}

impl Compiler<'_> {
    /// The node of a layout's form. Its own offset is left to its parent.
    fn node(&mut self, layout: &Layout) -> Node {
        let run = |offset, size| Part { size, offset, inner: Node::RUN };
        match &layout.form {
            Form::Run => Node::RUN,
            &Form::Split { first_len, second } => {
                self.table.list(&[run(0, first_len), run(second, layout.size - first_len)])
            }
            Form::Runs(runs) => self.shared(runs, |this| {
                let parts: Vec<_> = sized(runs).map(|(size, &offset)| run(offset, size)).collect();
                this.table.list(&parts)
            }),
            Form::Repeat { stride, inner, .. } => {
                debug_assert_eq!(inner.offset, 0, "`repeated` moves it outside");
                let node = self.shared(inner, |this| this.node(inner));
                self.table.repeat(inner.size, *stride, node)
            }
            Form::Scatter { offsets, inner } => self.shared(offsets, |this| {
                let node = this.node(inner);
                let offsets = offsets.iter().map(|offset| offset.wrapping_add(inner.offset));
                this.table.scatter(inner.size, offsets, node)
            }),
            Form::Sequence(parts) => self.shared(parts, |this| {
                let parts: Vec<_> = sized(parts)
                    .map(|(size, part)| Part { size, offset: part.offset, inner: this.node(part) })
                    .collect();
                this.table.list(&parts)
            }),
        }
    }

    fn shared<T: ?Sized>(&mut self, source: &Arc<T>, make: impl FnOnce(&mut Self) -> Node) -> Node {
        let key = Arc::as_ptr(source).cast();
        self.known.get(&key).copied().unwrap_or_else(|| {
            let node = make(self);
            self.known.insert(key, node);
            node
        })
    }
}

/// Each part with its packed size.
fn sized<T>(parts: &[layout::Part<T>]) -> impl Iterator<Item = (usize, &T)> {
    parts
        .iter()
        .scan(0, |start, part| Some((part.end - std::mem::replace(start, part.end), &part.place)))
}
