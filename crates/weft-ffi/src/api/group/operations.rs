//! Asking about groups, making them and freeing them.

use weft_core::group::{Comparison, RankRange};

use crate::prelude::*;

pointer_param!(Ranges, "int {}[][3]");

impl Ranges {
    fn read(&self, n: Int) -> Result<&[RankRange]> {
        match n.non_negative(ErrorClass::Arg)? {
            0 => Ok(&[]),
            // SAFETY: MPI defines `ranges` as `n` triples of `int`. It is not null, and is read
            // only during the call.
            len => Ok(unsafe { std::slice::from_raw_parts(self.non_null()?.cast(), len) }),
        }
    }
}

pub fn constant_for(comparison: Comparison) -> Constant {
    match comparison {
        Comparison::Identical => MPI_IDENT,
        Comparison::Congruent => MPI_CONGRUENT,
        Comparison::Similar => MPI_SIMILAR,
        Comparison::Unequal => MPI_UNEQUAL,
    }
}

pub fn MPI_Group_size(group: Ref<Group>, size: Out<Int>) -> Result<()> {
    size.set(group.size())
}

pub fn MPI_Group_rank(group: Ref<Group>, rank: Out<Int>) -> Result<()> {
    rank.set(group.rank_of(process()?.me()))
}

pub fn MPI_Group_translate_ranks(
    group1: Ref<Group>,
    n: Int,
    ranks1: Array<Int>,
    group2: Ref<Group>,
    ranks2: OutArray<Int>,
) -> Result<()> {
    (0..n.non_negative(ErrorClass::Arg)?).try_for_each(|index| match ranks1.at(index)? {
        rank if rank.is(MPI_PROC_NULL) => ranks2.set(index, MPI_PROC_NULL),
        rank => {
            let rank = rank.below(group1.size(), ErrorClass::Rank)?;
            ranks2.set(index, group1.translate(rank, &group2))
        }
    })
}

pub fn MPI_Group_compare(group1: Ref<Group>, group2: Ref<Group>, result: Out<Int>) -> Result<()> {
    result.set(constant_for(group1.compare(&group2)))
}

pub fn MPI_Group_union(group1: Ref<Group>, group2: Ref<Group>, newgroup: Out<Group>) -> Result<()> {
    newgroup.set(group1.union(&group2))
}

pub fn MPI_Group_intersection(
    group1: Ref<Group>,
    group2: Ref<Group>,
    newgroup: Out<Group>,
) -> Result<()> {
    newgroup.set(group1.intersection(&group2))
}

pub fn MPI_Group_difference(
    group1: Ref<Group>,
    group2: Ref<Group>,
    newgroup: Out<Group>,
) -> Result<()> {
    newgroup.set(group1.difference(&group2))
}

pub fn MPI_Group_incl(
    group: Ref<Group>,
    n: Int,
    ranks: Array<Int>,
    newgroup: Out<Group>,
) -> Result<()> {
    let len = n.below(group.size() + 1, ErrorClass::Arg)?;
    newgroup.set(group.include(&ranks.ints(len)?)?)
}

pub fn MPI_Group_excl(
    group: Ref<Group>,
    n: Int,
    ranks: Array<Int>,
    newgroup: Out<Group>,
) -> Result<()> {
    let len = n.below(group.size() + 1, ErrorClass::Arg)?;
    newgroup.set(group.exclude(&ranks.ints(len)?)?)
}

pub fn MPI_Group_range_incl(
    group: Ref<Group>,
    n: Int,
    ranges: Ranges,
    newgroup: Out<Group>,
) -> Result<()> {
    newgroup.set(group.include_ranges(ranges.read(n)?)?)
}

pub fn MPI_Group_range_excl(
    group: Ref<Group>,
    n: Int,
    ranges: Ranges,
    newgroup: Out<Group>,
) -> Result<()> {
    newgroup.set(group.exclude_ranges(ranges.read(n)?)?)
}

pub fn MPI_Group_free(group: InOut<Group>) -> Result<()> {
    // Any constructor may return this one, and programs free whatever they are given.
    if group.get().is(MPI_GROUP_EMPTY) {
        return group.set(Id::<Group>::NULL);
    }
    group.free().map(drop)
}
