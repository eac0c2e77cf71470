//! Partitioned communication (MPI 5.0, chapter 4).

use weft_check::p2p::{self, Source};

use super::rank::{dest_in, source_in};
use super::request::act_on;
use crate::abi::Family;
use crate::prelude::*;
use crate::word::AsLong;

/// The count of `MPI_Psend_init` and `MPI_Precv_init`. MPI 4.0 made it an `MPI_Count`, which the
/// vendors keep. An erratum made it an `int` and added `_c` twins, which the standard ABI follows.
/// It travels in a register, of which an `int` fills only the lower half.
pub struct PartitionLength(LargeCount);

impl Param for PartitionLength {
    type Width = AsLong;

    fn declare(name: &str, _: Form) -> String {
        format!("int {name}")
    }

    unsafe fn convert(word: i64, arg: Arg) -> Result<Self> {
        let count = match arg.abi.family() {
            Family::Standard => (word as i32).into(),
            Family::Mpich | Family::OpenMpi => word,
        };
        Ok(Self(LargeCount::item(count, arg)))
    }
}

/// The number of partitions, and of elements in them all.
fn sizes(partitions: Int, count: LargeCount) -> Result<(usize, usize)> {
    let partitions = partitions.non_negative(ErrorClass::Arg)?;
    let total = count.count()?.checked_mul(partitions);
    let overflow =
        || count.invalid(ErrorClass::Count, &format!("too many for {partitions} partitions"));
    Ok((partitions, total.ok_or_else(overflow)?))
}

pub fn MPI_Psend_init(
    buf: SendBuffer,
    partitions: Int,
    count: PartitionLength,
    datatype: Handle<Datatype>,
    dest: Int,
    tag: Tag,
    comm: Ref<Comm>,
    info: Option<Ref<Info>>,
    request: Out<Request>,
) -> Result<()> {
    MPI_Psend_init_c(buf, partitions, count.0, datatype, dest, tag, comm, info, request)
}

pub fn MPI_Psend_init_c(
    buf: SendBuffer,
    partitions: Int,
    count: LargeCount,
    datatype: Handle<Datatype>,
    dest: Int,
    tag: Tag,
    comm: Ref<Comm>,
    _info: Option<Ref<Info>>,
    request: Out<Request>,
) -> Result<()> {
    let (partitions, total) = sizes(partitions, count)?;
    let (data, dest) = (buf.with(total, datatype.committed()?)?, dest_in(&comm, dest)?);
    // SAFETY: the program leaves each partition alone once it has marked it ready.
    request.set(unsafe { p2p::psend_init(&comm, data, partitions, dest, tag.get()?) })
}

pub fn MPI_Precv_init(
    buf: RecvBuffer,
    partitions: Int,
    count: PartitionLength,
    datatype: Handle<Datatype>,
    source: Int,
    tag: Tag,
    comm: Ref<Comm>,
    info: Option<Ref<Info>>,
    request: Out<Request>,
) -> Result<()> {
    MPI_Precv_init_c(buf, partitions, count.0, datatype, source, tag, comm, info, request)
}

pub fn MPI_Precv_init_c(
    buf: RecvBuffer,
    partitions: Int,
    count: LargeCount,
    datatype: Handle<Datatype>,
    source: Int,
    tag: Tag,
    comm: Ref<Comm>,
    _info: Option<Ref<Info>>,
    request: Out<Request>,
) -> Result<()> {
    let (partitions, total) = sizes(partitions, count)?;
    let (data, from) = (buf.with(total, datatype.committed()?)?, source_in(&comm, source)?);
    if from == Source::Any {
        return Err(error!(
            Rank,
            "source is MPI_ANY_SOURCE, which a partitioned receive cannot use"
        ));
    }
    // SAFETY: the program leaves each partition alone until it has arrived.
    request.set(unsafe { p2p::precv_init(&comm, data, partitions, from, tag.get()?) })
}

fn ready(request: RequestHandle, partitions: &mut dyn Iterator<Item = i64>) -> Result<(), Failure> {
    act_on(request, |process, request| p2p::pready(process, request, partitions))
}

pub fn MPI_Pready(partition: Int, request: RequestHandle) -> Result<(), Failure> {
    ready(request, &mut std::iter::once(partition.value()))
}

pub fn MPI_Pready_range(
    partition_low: Int,
    partition_high: Int,
    request: RequestHandle,
) -> Result<(), Failure> {
    ready(request, &mut (partition_low.value()..=partition_high.value()))
}

pub fn MPI_Pready_list(
    length: Int,
    array_of_partitions: Array<Int>,
    request: RequestHandle,
) -> Result<(), Failure> {
    ready(request, &mut array_of_partitions.values(length.count()?)?.into_iter())
}

pub fn MPI_Parrived(
    request: RequestHandle,
    partition: Int,
    flag: Out<bool>,
) -> Result<(), Failure> {
    let has_arrived = request.optional()?.is_none()
        || act_on(request, |process, request| p2p::parrived(process, request, partition.value()))?;
    Ok(flag.set(has_arrived)?)
}
