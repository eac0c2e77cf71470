//! For tests: type maps written out in full, as the standard defines them, and random datatypes.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::constructor::{Constructor, DarrayDimension, Distribution, Order, SubarrayDimension};
use super::handle::Datatype;
use super::predefined::{Class, Predefined};

/// The same cases on every run, unless `PROPTEST_RNG_SEED` names others.
pub fn seeded() -> Config {
    let config = Config::default();
    let rng_seed = match config.rng_seed {
        RngSeed::Random => RngSeed::Fixed(1),
        fixed => fixed,
    };
    Config { rng_seed, failure_persistence: None, ..config }
}

#[derive(Clone, Debug, Default)]
pub struct TypeMap {
    pub entries: Vec<(Predefined, isize)>,
    pub lower_bound: isize,
    pub upper_bound: isize,
    marked: bool,
}

impl TypeMap {
    pub fn of(datatype: &Datatype) -> Self {
        let Some(constructor) = datatype.constructor() else {
            return Self::named(datatype.named().unwrap());
        };
        let olds: Vec<_> = constructor.old_types().iter().map(Self::of).collect();
        let blocks = |blocks: Vec<(usize, isize)>, unit: isize| {
            Self::join(blocks.iter().flat_map(|&(length, at)| olds[0].block(length, at * unit)))
        };
        let strided =
            |count, length, stride| (0..count as isize).map(move |i| (length, i * stride));
        let listed =
            |lengths: &[usize], at: &[isize]| std::iter::zip(lengths.to_vec(), at.to_vec());
        let extent = olds.first().map_or(0, Self::extent);
        match constructor.clone() {
            Constructor::Dup { .. } => olds[0].clone(),
            Constructor::Contiguous { count, .. } => blocks(vec![(count, 0)], 1),
            Constructor::Vector { count, length, stride, .. } => {
                blocks(strided(count, length, stride).collect(), extent)
            }
            Constructor::Hvector { count, length, stride, .. } => {
                blocks(strided(count, length, stride).collect(), 1)
            }
            Constructor::Indexed { lengths, displacements, .. } => {
                blocks(listed(&lengths, &displacements).collect(), extent)
            }
            Constructor::Hindexed { lengths, displacements, .. } => {
                blocks(listed(&lengths, &displacements).collect(), 1)
            }
            Constructor::IndexedBlock { length, displacements, .. } => {
                blocks(displacements.iter().map(|&at| (length, at)).collect(), extent)
            }
            Constructor::HindexedBlock { length, displacements, .. } => {
                blocks(displacements.iter().map(|&at| (length, at)).collect(), 1)
            }
            Constructor::Struct { lengths, displacements, .. } => {
                let fields = listed(&lengths, &displacements).zip(&olds);
                Self::join(fields.flat_map(|((length, at), old)| old.block(length, at))).padded()
            }
            Constructor::Subarray { dimensions, order, .. } => {
                let sizes: Vec<_> = dimensions.iter().map(|dimension| dimension.size).collect();
                olds[0].array(&sizes, order, |axis, index| {
                    let SubarrayDimension { start, subsize, .. } = dimensions[axis];
                    (start..start + subsize).contains(&index)
                })
            }
            Constructor::Darray { rank, dimensions, order, .. } => {
                let sizes: Vec<_> = dimensions.iter().map(|dimension| dimension.size).collect();
                olds[0].array(&sizes, order, |axis, index| {
                    let DarrayDimension { size, distribution, processes } = dimensions[axis];
                    let later: usize = dimensions[axis + 1..].iter().map(|d| d.processes).product();
                    let owner = match distribution {
                        Distribution::Block(block) => {
                            index / block.unwrap_or(size.div_ceil(processes))
                        }
                        Distribution::Cyclic(block) => index / block.unwrap_or(1) % processes,
                        Distribution::Whole(_) => 0,
                    };
                    owner == rank / later % processes
                })
            }
            Constructor::Resized { lower_bound, extent, .. } => Self {
                lower_bound,
                upper_bound: lower_bound + extent,
                marked: true,
                ..olds[0].clone()
            },
            other => panic!("no reference for {other:?}"),
        }
    }

    pub fn extent(&self) -> isize {
        self.upper_bound - self.lower_bound
    }

    /// The offset of every byte of `count` copies, in packed order.
    pub fn bytes(&self, count: usize) -> Vec<isize> {
        let entries = Self::join(self.block(count, 0)).entries;
        entries.iter().flat_map(|&(named, at)| at..at + named.size() as isize).collect()
    }

    fn named(named: Predefined) -> Self {
        let Class::Pair(value, index) = named.class() else {
            let upper_bound = named.size() as isize;
            return Self { entries: vec![(named, 0)], upper_bound, ..Self::default() };
        };
        let at = value.size().max(index.size()) as isize;
        Self::join([(&Self::named(value), 0), (&Self::named(index), at)].into_iter()).padded()
    }

    fn block(&self, length: usize, at: isize) -> impl Iterator<Item = (&Self, isize)> {
        (0..length as isize).map(move |index| (self, at + index * self.extent()))
    }

    fn join<'a>(copies: impl Iterator<Item = (&'a Self, isize)>) -> Self {
        let copies: Vec<_> = copies.collect();
        let marked = copies.iter().any(|(old, _)| old.marked);
        let bounding = || {
            copies
                .iter()
                .filter(|(old, _)| if marked { old.marked } else { !old.entries.is_empty() })
        };
        let shifted =
            |&(old, by): &(&'a Self, isize)| old.entries.iter().map(move |e| (e.0, e.1 + by));
        Self {
            entries: copies.iter().flat_map(shifted).collect(),
            lower_bound: bounding().map(|(old, at)| old.lower_bound + at).min().unwrap_or(0),
            upper_bound: bounding().map(|(old, at)| old.upper_bound + at).max().unwrap_or(0),
            marked,
        }
    }

    fn padded(mut self) -> Self {
        let alignment = self.entries.iter().map(|entry| entry.0.alignment()).max().unwrap_or(1);
        while !self.marked && self.extent() % alignment as isize != 0 {
            self.upper_bound += 1;
        }
        self
    }

    fn array(&self, sizes: &[usize], order: Order, chosen: impl Fn(usize, usize) -> bool) -> Self {
        let total: usize = sizes.iter().product();
        let cells = self.block(total, 0).enumerate().filter(|&(cell, _)| {
            (0..sizes.len()).all(|axis| {
                let faster = if order == Order::C { &sizes[axis + 1..] } else { &sizes[..axis] };
                chosen(axis, cell / faster.iter().product::<usize>() % sizes[axis])
            })
        });
        let entries = Self::join(cells.map(|(_, cell)| cell)).entries;
        Self { entries, lower_bound: 0, upper_bound: total as isize * self.extent(), marked: true }
    }
}

/// A datatype that prints how it was made, for the report of a failing case.
#[derive(Clone)]
pub struct Sample(pub Datatype);

impl std::fmt::Debug for Sample {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Some(constructor) = self.0.constructor() else {
            return self.0.fmt(formatter);
        };
        let olds: Vec<_> = constructor.old_types().iter().cloned().map(Sample).collect();
        write!(formatter, "{constructor:?} of {olds:?}")
    }
}

/// Nested types over `leaves`, from every constructor, with overlaps and negative strides.
pub fn any_datatype(leaves: &'static [Predefined]) -> impl Strategy<Value = Sample> {
    let leaf = proptest::sample::select(leaves).prop_map(|leaf| Datatype::predefined(leaf).clone());
    let nested = leaf.prop_recursive(3, 64, 2, |old| {
        let blocks = vec((0..4usize, -12..24isize, old.clone()), 0..11);
        let numbers = (0..12, 0..5usize, 0..4usize, -6..9isize, any::<bool>());
        let axes = vec((1..6usize, 0..6usize, 0..6usize, 1..4usize), 1..4);
        (numbers, blocks, axes, old).prop_map(|(numbers, blocks, axes, old)| {
            let made = Datatype::new(constructor(numbers, blocks, axes, old.clone())).unwrap();
            if made.size() > 4000 || made.true_extent().max(made.extent().abs()) > 50_000 {
                old
            } else {
                made
            }
        })
    });
    nested.prop_map(Sample)
}

fn constructor(
    (which, count, length, stride, flag): (i32, usize, usize, isize, bool),
    blocks: Vec<(usize, isize, Datatype)>,
    axes: Vec<(usize, usize, usize, usize)>,
    old: Datatype,
) -> Constructor<Datatype> {
    let (lengths, displacements, types): (Vec<_>, Vec<_>, Vec<_>) = blocks.into_iter().collect();
    let order = if flag { Order::C } else { Order::Fortran };
    match which {
        0 => Constructor::Dup { old },
        1 => Constructor::Contiguous { count, old },
        2 => Constructor::Vector { count, length, stride, old },
        3 => Constructor::Hvector { count, length, stride: stride * 3, old },
        4 => Constructor::Indexed { lengths, displacements, old },
        5 => Constructor::Hindexed { lengths, displacements, old },
        6 => Constructor::IndexedBlock { length, displacements, old },
        7 => Constructor::HindexedBlock { length, displacements, old },
        8 => Constructor::Struct { lengths, displacements, types },
        9 => Constructor::Resized { lower_bound: count as isize - 2, extent: stride * 4, old },
        10 => {
            let dimension = |&(size, subsize, start, _): &(usize, usize, usize, usize)| {
                let subsize = subsize.min(size);
                SubarrayDimension { size, subsize, start: start.min(size - subsize) }
            };
            Constructor::Subarray { dimensions: axes.iter().map(dimension).collect(), order, old }
        }
        _ => {
            let dimension = |&(size, kind, block, processes): &(usize, usize, usize, usize)| {
                let distribution = match kind {
                    0 => Distribution::Whole(None),
                    1 => Distribution::Block(None),
                    2 => Distribution::Block(Some(size.div_ceil(processes) + block)),
                    3 => Distribution::Cyclic(None),
                    _ => Distribution::Cyclic(Some(block % 3 + 1)),
                };
                DarrayDimension { size, distribution, processes }
            };
            let size = axes.iter().map(|axis| axis.3).product();
            let dimensions = axes.iter().map(dimension).collect();
            Constructor::Darray { size, rank: (count * 4 + length) % size, dimensions, order, old }
        }
    }
}
