//! Sizes, bounds, addresses, and the counts in a status (MPI 5.0, sections 5.1.5 to 5.1.11).

use crate::prelude::*;

pub fn MPI_Type_size(datatype: Ref<Datatype>, size: Out<Count>) -> Result<()> {
    size.set_or_undefined(datatype.size())
}

pub fn MPI_Type_size_x(datatype: Ref<Datatype>, size: Out<LargeCount>) -> Result<()> {
    size.set(datatype.size())
}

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

#[inline]
pub fn MPI_Get_count(status: StatusRef, datatype: Ref<Datatype>, count: Out<Count>) -> Result<()> {
    match datatype.count_in(status.bytes()) {
        Some(copies) => count.set_or_undefined(copies),
        None => count.set(MPI_UNDEFINED),
    }
}

pub fn MPI_Get_elements(
    status: StatusRef,
    datatype: Ref<Datatype>,
    count: Out<Count>,
) -> Result<()> {
    match datatype.elements_in(status.bytes()) {
        Some(elements) => count.set_or_undefined(elements),
        None => count.set(MPI_UNDEFINED),
    }
}

pub fn MPI_Get_elements_x(
    status: StatusRef,
    datatype: Ref<Datatype>,
    count: Out<LargeCount>,
) -> Result<()> {
    count.set(datatype.elements_in(status.bytes()))
}

fn bytes_in<T>(count: Integer<T>, datatype: &Datatype) -> Result<usize> {
    let bytes = datatype.bytes_in(count.count()?).filter(|&bytes| bytes <= isize::MAX as usize);
    bytes.ok_or_else(|| count.invalid(ErrorClass::Count, "which no message of this datatype has"))
}

pub fn MPI_Status_set_elements(
    status: OutStatus,
    datatype: Ref<Datatype>,
    count: Count,
) -> Result<()> {
    let status = status.required()?;
    status.set_outcome(bytes_in(count, &datatype)?, status.is_cancelled());
    Ok(())
}

pub fn MPI_Status_set_elements_x(
    status: OutStatus,
    datatype: Ref<Datatype>,
    count: LargeCount,
) -> Result<()> {
    let status = status.required()?;
    status.set_outcome(bytes_in(count, &datatype)?, status.is_cancelled());
    Ok(())
}
