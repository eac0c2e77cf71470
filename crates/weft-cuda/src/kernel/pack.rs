//! Packs and unpacks any layout. Each thread works out where one packed word lies, and copies it.

use super::modules::counted;
use super::pack_check::check;
use super::ptx::{Bank, Ptx, Register, define, emit};
use super::table::{HEAD, Kind, Node, WORD};
use super::{Kernel, Launch, Placed, VECTOR};
use crate::driver::Function;
use crate::{Address, Gpu};

/// The strides that a launch takes as parameters, and so needs no table for.
pub const LEVELS: usize = 4;

pub(super) const PACKING: &str = "packing";
pub(super) const WIDTHS: [usize; 5] = [1, 2, 4, 8, VECTOR];
pub(super) const PARAMETERS: usize = 7 + 2 * LEVELS;

/// Copies of something, one stride apart.
#[derive(Clone, Copy, Default)]
pub struct Level {
    /// The packed bytes of a copy. Zero ends the levels.
    pub size: usize,
    pub stride: isize,
}

/// A range of the packed bytes of a layout.
#[derive(Clone, Copy)]
pub struct Packing {
    pub origin: Address,
    /// From the outermost.
    pub levels: [Level; LEVELS],
    /// What the innermost level repeats.
    pub inner: Placed,
    pub offset: usize,
    pub len: usize,
}

impl Packing {
    /// Prepares a copy of the range to `packed`, or from there. `None` if the kernel cannot be used.
    pub fn prepare(&self, gpu: &'static Gpu, packed: Address, packs: bool) -> Option<Launch> {
        let width = self.width(packed);
        let function = Kernel::Pack(width).trusted(gpu, |it| check(gpu, it, width));
        counted(PACKING, function.map(|function| self.launch(gpu, function, width, packed, packs)))
    }

    /// Loads the kernels ahead of a time when that will not be possible.
    pub(crate) fn load_all(gpu: &'static Gpu) {
        for width in WIDTHS {
            _ = Kernel::Pack(width).trusted(gpu, |it| check(gpu, it, width));
        }
    }

    /// The widest word that is aligned on both sides and never straddles two runs.
    fn width(&self, packed: Address) -> usize {
        let levels = self.levels.iter().fold(0, |bits, it| bits | it.size | it.stride as usize);
        let sizes = (levels | self.offset | self.len | VECTOR) as u64;
        1 << (sizes | self.origin | packed | self.inner.bits).trailing_zeros()
    }

    pub(super) fn launch(
        &self,
        gpu: &'static Gpu,
        function: Function,
        width: usize,
        packed: Address,
        packs: bool,
    ) -> Launch {
        let Self { origin, levels, inner: Placed { address, root, upload, .. }, offset, len } =
            *self;
        let head = [origin, packed, offset as u64, len as u64, packs.into(), address, root.0];
        let levels = levels.map(|level| [level.size as u64, level.stride as u64]);
        let mut parameters = [0; PARAMETERS];
        parameters[..head.len()].copy_from_slice(&head);
        parameters[head.len()..].copy_from_slice(levels.as_flattened());
        let mut launch = Launch::new(gpu, function, len / width, &parameters);
        launch.upload = upload;
        launch
    }
}

pub(super) fn entry(name: &str, width: usize) -> String {
    Ptx::entry::<PARAMETERS>(name, |ptx, parameters| {
        let [origin, packed, first, len, packs, table, root, levels @ ..] = parameters;
        let packs = define!(ptx, Bank::Predicate, "setp.ne.u64", "{packs}, 0");
        ptx.grid_stride_loop(0, len, width, |ptx, offset| {
            let place = Place {
                base: define!(ptx, Bank::B64, "mov.u64", "{origin}"),
                position: define!(ptx, Bank::B64, "add.u64", "{first}, {offset}"),
            };
            let innermost = ptx.label();
            for level in levels.chunks(2) {
                ptx.branch_if(level[0], "eq", 0, innermost);
                let index = place.split(ptx, level[0]);
                place.step(ptx, index, level[1]);
            }
            ptx.place(innermost);
            place.descend(ptx, table, root);

            let Place { base, position } = place;
            let loose = define!(ptx, Bank::B64, "add.u64", "{base}, {position}");
            let tight = define!(ptx, Bank::B64, "add.u64", "{packed}, {offset}");
            let (from, to) = (ptx.select(packs, loose, tight), ptx.select(packs, tight, loose));
            let bytes = width.min(WORD);
            let values = ptx.load(bytes, width / bytes, from, 0);
            ptx.store(bytes, &values, to, 0);
        });
    })
}

/// A packed byte of the part of a layout that lies at `base`.
#[derive(Clone, Copy)]
struct Place {
    base: Register,
    position: Register,
}

impl Place {
    /// Gives the index of the copy of `size` packed bytes that has the byte, and counts from there.
    fn split(self, ptx: &mut Ptx, size: Register) -> Register {
        let position = self.position;
        let index = define!(ptx, Bank::B64, "div.u64", "{position}, {size}");
        let start = define!(ptx, Bank::B64, "mul.lo.u64", "{index}, {size}");
        emit!(ptx, "sub.u64 {position}, {position}, {start}");
        index
    }

    fn step(self, ptx: &mut Ptx, index: Register, stride: Register) {
        emit!(ptx, "mad.lo.u64 {0}, {index}, {stride}, {0}", self.base);
    }

    /// Adds the offset that is `index` words into the array after the head at `head`.
    fn shift(self, ptx: &mut Ptx, head: Register, index: Register) {
        let offset = array_word(ptx, head, index);
        emit!(ptx, "add.u64 {0}, {0}, {offset}", self.base);
    }

    /// Follows the table's nodes down to a run.
    fn descend(self, ptx: &mut Ptx, table: Register, root: Register) {
        let [again, scatter, list, done] = [(); 4].map(|()| ptx.label());
        let node = define!(ptx, Bank::B64, "mov.u64", "{root}");
        ptx.place(again);
        ptx.branch_if(node, "eq", format_args!("{:#x}", Node::RUN.0), done);
        let head = define!(ptx, Bank::B64, "add.u64", "{table}, {node}");
        let [kind, size, inner, stride] = [0, 1, 2, 3].map(|at| word(ptx, head, at * WORD));
        ptx.branch_if(kind, "ge", Kind::Runs as u64, list);
        let index = self.split(ptx, size);
        emit!(ptx, "mov.u64 {node}, {inner}");
        ptx.branch_if(kind, "eq", Kind::Scatter as u64, scatter);
        self.step(ptx, index, stride);
        emit!(ptx, "bra {again}");

        ptx.place(scatter);
        self.shift(ptx, head, index);
        emit!(ptx, "bra {again}");

        ptx.place(list);
        let count = size;
        self.seek(ptx, head, count);
        self.shift(ptx, head, count);
        ptx.branch_if(kind, "eq", Kind::Runs as u64, done);
        let both = define!(ptx, Bank::B64, "add.u64", "{count}, {count}");
        let inner = array_word(ptx, head, both);
        emit!(ptx, "mov.u64 {node}, {inner}");
        emit!(ptx, "bra {again}");
        ptx.place(done);
    }

    /// A binary search for the part that has the byte. Counts from that part's start, and advances
    /// `head` by a word for each part before it.
    fn seek(self, ptx: &mut Ptx, head: Register, count: Register) {
        let position = self.position;
        let [again, found] = [(); 2].map(|()| ptx.label());
        let left = define!(ptx, Bank::B64, "mov.u64", "{count}");
        ptx.place(again);
        ptx.branch_if(left, "eq", 1, found);
        let half = define!(ptx, Bank::B64, "shr.u64", "{left}, 1");
        let middle = define!(ptx, Bank::B64, "mad.lo.u64", "{half}, {WORD}, {head}");
        let start = word(ptx, middle, HEAD);
        let is_past = define!(ptx, Bank::Predicate, "setp.ge.u64", "{position}, {start}");
        emit!(ptx, "selp.b64 {head}, {middle}, {head}, {is_past}");
        emit!(ptx, "sub.u64 {left}, {left}, {half}");
        emit!(ptx, "bra {again}");
        ptx.place(found);
        let start = word(ptx, head, HEAD);
        emit!(ptx, "sub.u64 {position}, {position}, {start}");
    }
}

fn word(ptx: &mut Ptx, base: Register, offset: usize) -> Register {
    ptx.load(WORD, 1, base, offset)[0]
}

fn array_word(ptx: &mut Ptx, head: Register, index: Register) -> Register {
    let moved = define!(ptx, Bank::B64, "mad.lo.u64", "{index}, {WORD}, {head}");
    word(ptx, moved, HEAD)
}
