//! Making and freeing communicators.

use std::sync::Arc;

use weft_core::comm::SplitType;
use weft_core::process::{BufferOwner, Status};

use super::handle::{SELF, remember_handler};
use crate::abi::Family;
use crate::api::attribute::comm::cache;
use crate::api::attribute::keyval::Cache;
use crate::prelude::*;

/// Gives a new communicator a handle and its parent's error handler.
pub fn deliver(parent: Ref<Comm>, made: Option<Arc<Comm>>, out: &Out<Comm>) -> Result<()> {
    let id = made.map_or(Ok(Id::NULL), Id::register)?;
    errhandler::inherit(parent.id(), id);
    out.set(id)
}

/// The same for a constructor that has no parent, and is told the handler.
pub(super) fn deliver_with(
    handler: Ref<Errhandler>,
    make: impl FnOnce() -> Result<Option<Arc<Comm>>>,
    out: Out<Comm>,
) -> Result<()> {
    handler.check_for(<Comm as Kind>::CLASS)?;
    let Some(made) = make()? else { return out.set(Id::<Comm>::NULL) };
    let id = Id::<Comm>::register(made)?;
    errhandler::assign(id, &handler)?;
    out.set(id)
}

pub(super) fn string_tag(stringtag: &Text) -> Result<&[u8]> {
    let (tag, limit) =
        (stringtag.bytes()?, MPI_MAX_STRINGTAG_LEN.value(stringtag.arg.abi) as usize);
    if tag.len() > limit {
        return Err(error!(Arg, "stringtag has {} characters, but the most is {limit}", tag.len()));
    }
    Ok(tag)
}

/// Delivers a duplicate with its copies of the attributes, or `MPI_COMM_NULL` if a callback fails.
pub fn deliver_duplicate(comm: Ref<Comm>, duplicate: Arc<Comm>, out: &Out<Comm>) -> Result<()> {
    let id = Id::<Comm>::register(duplicate.clone())?;
    errhandler::inherit(comm.id(), id);
    let copied = cache(&comm).copy_to(&Cache::new(id, duplicate.attributes()));
    if copied.is_err() {
        id.release();
        out.set(Id::<Comm>::NULL)?;
    }
    copied.and_then(|()| out.set(id))
}

pub fn MPI_Comm_dup(comm: Ref<Comm>, newcomm: Out<Comm>) -> Result<()> {
    MPI_Comm_dup_with_info(comm, None, newcomm)
}

pub fn MPI_Comm_dup_with_info(
    comm: Ref<Comm>,
    info: Option<Ref<Info>>,
    newcomm: Out<Comm>,
) -> Result<()> {
    deliver_duplicate(comm, comm.dup(&hints(info))?, &newcomm)
}

pub fn MPI_Comm_idup(comm: Ref<Comm>, newcomm: Out<Comm>, request: Out<Request>) -> Result<()> {
    MPI_Comm_idup_with_info(comm, None, newcomm, request)
}

pub fn MPI_Comm_idup_with_info(
    comm: Ref<Comm>,
    info: Option<Ref<Info>>,
    newcomm: Out<Comm>,
    request: Out<Request>,
) -> Result<()> {
    let (process, (duplicate, ready)) = (comm.process(), comm.idup(&hints(info)));
    let started = process
        .requests
        .spawn(comm.team().context(), async { ready.await.map(|()| Status::EMPTY) });
    match deliver_duplicate(comm, duplicate, &newcomm) {
        Ok(()) => request.set(started),
        // The other members still need this one to pass the context on.
        Err(error) => process.requests.free(started).and(Err(error)),
    }
}

pub fn MPI_Comm_create(comm: Ref<Comm>, group: Ref<Group>, newcomm: Out<Comm>) -> Result<()> {
    deliver(comm, comm.create(&group)?, &newcomm)
}

pub fn MPI_Comm_create_group(
    comm: Ref<Comm>,
    group: Ref<Group>,
    tag: Tag,
    newcomm: Out<Comm>,
) -> Result<()> {
    deliver(comm, comm.create_group(&group, tag.get()?)?, &newcomm)
}

pub fn MPI_Comm_create_from_group(
    group: Ref<Group>,
    stringtag: Text,
    info: Option<Ref<Info>>,
    errhandler: Ref<Errhandler>,
    newcomm: Out<Comm>,
) -> Result<()> {
    let make = || Comm::from_group(process()?, &group, string_tag(&stringtag)?, &hints(info));
    deliver_with(errhandler, make, newcomm)
}

pub fn MPI_Comm_split(comm: Ref<Comm>, color: Int, key: Int, newcomm: Out<Comm>) -> Result<()> {
    let colour = (!color.is(MPI_UNDEFINED)).then(|| color.non_negative(ErrorClass::Arg));
    let colour = colour.transpose()?.map(|colour| colour as u32);
    deliver(comm, comm.split(colour, key.int())?, &newcomm)
}

/// The hardware that one of `OMPI_COMM_TYPE_HWTHREAD` to `OMPI_COMM_TYPE_HOST` stands for.
fn open_mpi_resource(split_type: Int) -> Option<&'static str> {
    const FROM_ONE: [&str; 9] =
        ["hwthread", "core", "l1cache", "l2cache", "l3cache", "socket", "numa", "host", "host"];
    let index = usize::try_from(split_type.value() - 1).ok()?;
    FROM_ONE.get(index).copied().filter(|_| split_type.arg.abi.family() == Family::OpenMpi)
}

pub fn MPI_Comm_split_type(
    comm: Ref<Comm>,
    split_type: Int,
    key: Int,
    info: Option<Ref<Info>>,
    newcomm: Out<Comm>,
) -> Result<()> {
    if let Some(resource) = open_mpi_resource(split_type) {
        let guide = [("mpi_hw_resource_type", resource)].into_iter().collect();
        let split = match comm.split_type(Some(SplitType::HardwareGuided), key.int(), &guide)? {
            // Open MPI leaves a rank that is not confined to one such resource on its own.
            None if !comm.is_inter() => SELF.get().map_or(Ok(None), |own| own.split(Some(0), 0))?,
            split => split,
        };
        return deliver(comm, split, &newcomm);
    }
    let kinds = [
        (MPI_COMM_TYPE_SHARED, Some(SplitType::Shared)),
        (MPI_COMM_TYPE_HW_GUIDED, Some(SplitType::HardwareGuided)),
        (MPI_COMM_TYPE_HW_UNGUIDED, Some(SplitType::HardwareUnguided)),
        (MPI_COMM_TYPE_RESOURCE_GUIDED, Some(SplitType::ResourceGuided)),
        (MPI_UNDEFINED, None),
    ];
    let kind = split_type.choose(ErrorClass::Arg, &kinds)?;
    let split = comm.split_type(kind, key.int(), &hints(info))?;
    if let (Some(SplitType::HardwareUnguided), Some(split), Some(info)) = (kind, &split, info) {
        // The standard has this one call write to its `info` argument.
        const KEY: &str = "mpi_hw_resource_type";
        info.lock().extend(split.info().get(KEY).map(|resource| (KEY, resource)));
    }
    deliver(comm, split, &newcomm)
}

pub fn MPI_Comm_free(comm: InOut<Comm>) -> Result<()> {
    cache(&comm.freeable()?).clear()?;
    release(comm)
}

/// Frees a communicator that has no attributes left.
pub fn release(comm: InOut<Comm>) -> Result<()> {
    let handler = errhandler::assigned(comm.get().id().code());
    let (process, freed) = (process()?, comm.free()?);
    if let Some(handler) = handler {
        remember_handler(freed.team().context(), handler);
    }
    process.buffers.detach(BufferOwner::Comm(freed.team().context()));
    if freed.spans_jobs() {
        drop(freed);
        process.peers.close_unused();
    }
    Ok(())
}
