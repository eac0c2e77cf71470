//! Opening, closing and sizing files, their hints and their consistency (MPI 5.0, sections 14.2 and 14.6).

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use weft_core::file::{self, Access, File, Mode};

use crate::api::errors::handlers;
use crate::prelude::*;

const ACCESSES: [(Constant, Access); 3] = [
    (MPI_MODE_RDONLY, Access::ReadOnly),
    (MPI_MODE_WRONLY, Access::WriteOnly),
    (MPI_MODE_RDWR, Access::ReadWrite),
];

fn flags(mode: &mut Mode) -> [(Constant, &mut bool); 6] {
    [
        (MPI_MODE_CREATE, &mut mode.create),
        (MPI_MODE_EXCL, &mut mode.exclusive),
        (MPI_MODE_DELETE_ON_CLOSE, &mut mode.delete_on_close),
        (MPI_MODE_UNIQUE_OPEN, &mut mode.unique_open),
        (MPI_MODE_SEQUENTIAL, &mut mode.sequential),
        (MPI_MODE_APPEND, &mut mode.append),
    ]
}

fn bits_of(mut mode: Mode, abi: Abi) -> i32 {
    let accesses = ACCESSES.map(|(bit, access)| (bit, access == mode.access));
    let flags = flags(&mut mode).map(|(bit, set)| (bit, *set));
    accesses.iter().chain(&flags).filter(|(_, set)| *set).map(|(bit, _)| bit.value(abi)).sum()
}

fn mode_of(amode: Int) -> Result<Mode> {
    let given: Vec<_> = ACCESSES.iter().filter(|(bit, _)| amode.has(*bit)).collect();
    let [&(_, access)] = given[..] else {
        let reason =
            "but it needs exactly one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR";
        return Err(amode.invalid(ErrorClass::Amode, reason));
    };
    let mut mode = Mode::new(access);
    flags(&mut mode).into_iter().for_each(|(bit, set)| *set = amode.has(bit));
    if bits_of(mode, amode.arg.abi) != amode.int() {
        return Err(amode.invalid(ErrorClass::Amode, "which has bits that are no mode of a file"));
    }
    Ok(mode)
}

fn path(filename: &Text) -> Result<&Path> {
    Ok(Path::new(OsStr::from_bytes(filename.bytes()?)))
}

pub fn MPI_File_open(
    comm: Ref<Comm>,
    filename: Text,
    amode: Int,
    info: Option<Ref<Info>>,
    fh: Out<File>,
) -> Result<()> {
    fh.set(Id::NULL)?;
    let id = Id::register(File::open(&comm, path(&filename)?, mode_of(amode), &hints(info))?)?;
    errhandler::inherit(Id::<File>::NULL, id);
    fh.set(id)
}

/// The handle ends even if closing fails, but the failure still goes to the file's own handler.
pub fn MPI_File_close(fh: InOut<File>) -> Result<(), Failure> {
    let file = fh.freeable()?;
    let closed = file.close().map_err(|error| Failure::on(file.id(), error));
    fh.free()?;
    closed
}

pub fn MPI_File_delete(filename: Text, info: Handle<Info>) -> Result<()> {
    info.optional()?;
    file::delete(path(&filename)?)
}

fn file_size(size: Offset) -> Result<u64> {
    size.non_negative(ErrorClass::Arg).map(|size| size as u64)
}

pub fn MPI_File_set_size(fh: Ref<File>, size: Offset) -> Result<()> {
    fh.set_size(file_size(size))
}

pub fn MPI_File_preallocate(fh: Ref<File>, size: Offset) -> Result<()> {
    fh.preallocate(file_size(size))
}

pub fn MPI_File_get_size(fh: Ref<File>, size: Out<Offset>) -> Result<()> {
    size.set(fh.size()?)
}

pub fn MPI_File_get_group(fh: Ref<File>, group: Out<Group>) -> Result<()> {
    group.set(fh.team().local().clone())
}

pub fn MPI_File_get_amode(fh: Ref<File>, amode: Out<Int>, abi: Abi) -> Result<()> {
    amode.set(bits_of(fh.mode(), abi))
}

pub fn MPI_File_set_info(fh: Ref<File>, info: Option<Ref<Info>>) -> Result<()> {
    fh.set_info(&hints(info))
}

pub fn MPI_File_get_info(fh: Ref<File>, info_used: Out<Info>) -> Result<()> {
    info_used.set(Info::from(fh.info()))
}

pub fn MPI_File_set_atomicity(fh: Ref<File>, flag: bool) -> Result<()> {
    fh.set_atomic(flag)
}

pub fn MPI_File_get_atomicity(fh: Ref<File>, flag: Out<bool>) -> Result<()> {
    flag.set(fh.is_atomic())
}

pub fn MPI_File_sync(fh: Ref<File>) -> Result<()> {
    fh.sync()
}

/// `MPI_FILE_NULL` has a handler too: the default for new files, and for calls that have none.
fn handler_owner(file: Option<Ref<File>>) -> Id<File> {
    file.map_or(Id::NULL, |file| file.id())
}

pub fn MPI_File_set_errhandler(file: Option<Ref<File>>, errhandler: Ref<Errhandler>) -> Result<()> {
    errhandler::assign(handler_owner(file), &errhandler)
}

pub fn MPI_File_get_errhandler(file: Option<Ref<File>>, errhandler: Out<Errhandler>) -> Result<()> {
    errhandler.set(handlers::get(handler_owner(file)))
}

pub fn MPI_File_call_errhandler(fh: Option<Ref<File>>, errorcode: Int) -> Result<()> {
    handlers::call(handler_owner(fh), errorcode)
}
