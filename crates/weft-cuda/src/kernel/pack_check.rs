//! Compares a packing kernel with the host, on a layout that takes each of its branches.

use zerocopy::IntoBytes;

use super::modules::{Refusal, try_on};
use super::{LEVELS, Level, Node, Packing, Part, Placed, Table, VECTOR};
use crate::Gpu;
use crate::driver::Function;

/// A layout with every level and every kind of node, which also lists where its words lie.
struct Sample {
    table: Table,
    root: Node,
    levels: [Level; LEVELS],
    offsets: Vec<isize>,
}

impl Sample {
    fn new(width: usize) -> Self {
        let bytes = |words: isize| words * width as isize;
        let copies = |offsets: &[isize], places: &[isize]| -> Vec<isize> {
            places.iter().flat_map(|place| offsets.iter().map(move |it| it + place)).collect()
        };
        let part = |words: usize, at, inner| Part { size: words * width, offset: bytes(at), inner };
        let mut table = Table::default();
        let runs = table.list(&[(1, 4), (2, 0), (1, 3)].map(|(len, at)| part(len, at, Node::RUN)));
        let repeat = table.repeat(4 * width, bytes(-6), runs);
        let sequence = table.list(&[part(1, 6, Node::RUN), part(8, 0, repeat)]);
        let places = [14, -14, 0].map(bytes);
        let root = table.scatter(9 * width, places.into_iter(), sequence);
        let mut offsets = copies(&[6, 4, 0, 1, 3, -2, -6, -5, -3].map(bytes), &places);
        let mut levels = [Level::default(); LEVELS];
        for (level, stride) in levels.iter_mut().rev().zip([42, -84, 168, -336].map(bytes)) {
            *level = Level { size: offsets.len() * width, stride };
            offsets = copies(&offsets, &[0, stride]);
        }
        Self { table, root, levels, offsets }
    }
}

/// Packs and unpacks all but the ends of the sample.
pub(super) fn check(gpu: &'static Gpu, function: Function, width: usize) -> Result<bool, Refusal> {
    let Sample { table, root, levels, offsets } = Sample::new(width);
    let offsets = &offsets[1..offsets.len() - 1];
    let reach = offsets.iter().map(|it| it.unsigned_abs() + width).max().unwrap_or(0);
    let mut memory = table.words.as_bytes().to_vec();
    let (origin, len) = ((memory.len() + reach).next_multiple_of(VECTOR), offsets.len() * width);
    let packed = origin + reach;
    let mut random = fastrand::Rng::with_seed(1);
    for packs in [true, false] {
        memory.resize(packed + len + width, 0);
        random.fill(&mut memory[table.words.as_bytes().len()..]);
        let mut expected = memory.clone();
        for (tight, &offset) in (packed..).step_by(width).zip(offsets) {
            let loose = origin.wrapping_add_signed(offset);
            let (from, to) = if packs { (loose, tight) } else { (tight, loose) };
            expected.copy_within(from..from + width, to);
        }
        let prepare = |start| {
            let inner = Placed { address: start, root, ..Placed::RUN };
            let packing =
                Packing { origin: start + origin as u64, levels, inner, offset: width, len };
            packing.launch(gpu, function, width, start + packed as u64, packs)
        };
        // SAFETY: the memory holds the table, `reach` bytes on each side of the origin, and the range.
        unsafe { try_on(gpu, &mut memory, prepare) }?;
        if memory != expected {
            return Ok(false);
        }
    }
    Ok(true)
}
