//! Sizes, bounds and addresses (MPI 5.0, sections 5.1.5 to 5.1.8).

use crate::prelude::*;

#[inline(always)]
pub fn MPI_Type_size(datatype: Ref<Datatype>, size: Out<Count>) -> Result<()> {
    size.set_or_undefined(datatype.size())
}

pub fn MPI_Type_size_x(datatype: Ref<Datatype>, size: Out<LargeCount>) -> Result<()> {
    size.set(datatype.size())
}

#[inline(always)]
pub fn MPI_Type_get_extent(
    datatype: Ref<Datatype>,
    lb: Out<Extent>,
    extent: Out<Extent>,
) -> Result<()> {
    lb.set(datatype.lower_bound())?;
    extent.set(datatype.extent())
}

pub fn MPI_Type_get_extent_x(
    datatype: Ref<Datatype>,
    lb: Out<LargeCount>,
    extent: Out<LargeCount>,
) -> Result<()> {
    lb.set(datatype.lower_bound())?;
    extent.set(datatype.extent())
}

pub fn MPI_Type_get_true_extent(
    datatype: Ref<Datatype>,
    true_lb: Out<Extent>,
    true_extent: Out<Extent>,
) -> Result<()> {
    true_lb.set(datatype.true_lower_bound())?;
    true_extent.set(datatype.true_extent())
}

pub fn MPI_Type_get_true_extent_x(
    datatype: Ref<Datatype>,
    true_lb: Out<LargeCount>,
    true_extent: Out<LargeCount>,
) -> Result<()> {
    true_lb.set(datatype.true_lower_bound())?;
    true_extent.set(datatype.true_extent())
}

pub fn MPI_Get_address(location: SendBuffer, address: Out<Aint>) -> Result<()> {
    address.set(location.address as isize)
}

pub fn MPI_Aint_add(base: Aint, disp: Aint) -> isize {
    base.value().wrapping_add(disp.value()) as isize
}

pub fn MPI_Aint_diff(addr1: Aint, addr2: Aint) -> isize {
    addr1.value().wrapping_sub(addr2.value()) as isize
}
