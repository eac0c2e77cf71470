//! Reading and writing statuses (MPI 5.0, sections 3.2.5, 5.1.11 and 13.3).

use crate::prelude::*;

pub fn MPI_Get_count(status: StatusRef, datatype: Ref<Datatype>, count: Out<Count>) -> Result<()> {
    set_count(&count, datatype.count_in(status.bytes()))
}

pub fn MPI_Get_elements(
    status: StatusRef,
    datatype: Ref<Datatype>,
    count: Out<Count>,
) -> Result<()> {
    set_count(&count, datatype.elements_in(status.bytes()))
}

pub fn MPI_Get_elements_x(
    status: StatusRef,
    datatype: Ref<Datatype>,
    count: Out<LargeCount>,
) -> Result<()> {
    set_count(&count, datatype.elements_in(status.bytes()))
}

fn set_count<T: CInteger>(count: &Out<Integer<T>>, value: Option<usize>) -> Result<()> {
    value.map_or_else(|| count.set(MPI_UNDEFINED), |value| count.set_or_undefined(value))
}

pub fn MPI_Status_set_elements(
    status: OutStatus,
    datatype: Ref<Datatype>,
    count: Count,
) -> Result<()> {
    set_elements(status, &datatype, count)
}

pub fn MPI_Status_set_elements_x(
    status: OutStatus,
    datatype: Ref<Datatype>,
    count: LargeCount,
) -> Result<()> {
    set_elements(status, &datatype, count)
}

fn set_elements<T>(status: OutStatus, datatype: &Datatype, count: Integer<T>) -> Result<()> {
    let status = status.required()?;
    let bytes = datatype.bytes_in(count.count()?).filter(|&bytes| isize::try_from(bytes).is_ok());
    let reason = "but no message of this datatype has that many elements";
    status.set_outcome(
        bytes.ok_or_else(|| count.invalid(ErrorClass::Count, reason))?,
        status.is_cancelled(),
    );
    Ok(())
}

pub fn MPI_Test_cancelled(status: StatusRef, flag: Out<bool>) -> Result<()> {
    flag.set(status.is_cancelled())
}

pub fn MPI_Status_set_cancelled(status: OutStatus, flag: bool) -> Result<()> {
    status.required().map(|status| status.set_outcome(status.bytes(), flag))
}

pub fn MPI_Status_get_source(status: StatusRef, source: Out<Int>) -> Result<()> {
    source.set(status.field(MPI_F_SOURCE))
}

pub fn MPI_Status_get_tag(status: StatusRef, tag: Out<Int>) -> Result<()> {
    tag.set(status.field(MPI_F_TAG))
}

pub fn MPI_Status_get_error(status: StatusRef, error: Out<Int>) -> Result<()> {
    error.set(status.field(MPI_F_ERROR))
}

pub fn MPI_Status_set_source(status: OutStatus, source: Int) -> Result<()> {
    status.required().map(|status| status.set_field(MPI_F_SOURCE, source.int()))
}

pub fn MPI_Status_set_tag(status: OutStatus, tag: Int) -> Result<()> {
    status.required().map(|status| status.set_field(MPI_F_TAG, tag.int()))
}

pub fn MPI_Status_set_error(status: OutStatus, error: Int) -> Result<()> {
    status.required().map(|status| status.set_field(MPI_F_ERROR, error.int()))
}
