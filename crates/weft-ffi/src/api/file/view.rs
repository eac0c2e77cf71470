//! Views and file pointers (MPI 5.0, sections 14.3 and 14.4).

use weft_core::file::{File, Whence};

use super::datarep::representation;
use crate::api::datatype::unnamed::handle_of;
use crate::prelude::*;

fn origin(whence: Int) -> Result<Whence> {
    let choices = [
        (MPI_SEEK_SET, Whence::Start),
        (MPI_SEEK_CUR, Whence::Current),
        (MPI_SEEK_END, Whence::End),
    ];
    whence.choose(ErrorClass::Arg, &choices)
}

pub fn MPI_File_set_view(
    fh: Ref<File>,
    disp: Offset,
    etype: Handle<Datatype>,
    filetype: Handle<Datatype>,
    datarep: Text,
    info: Option<Ref<Info>>,
) -> Result<()> {
    let arguments = || {
        let displacement = match disp.is(MPI_DISPLACEMENT_CURRENT) {
            true => None,
            false => Some(disp.non_negative(ErrorClass::Arg)? as u64),
        };
        Ok((
            displacement,
            etype.committed()?,
            filetype.committed()?,
            representation(datarep.get()?)?,
        ))
    };
    fh.set_view(arguments(), &hints(info))
}

pub fn MPI_File_get_view(
    fh: Ref<File>,
    disp: Out<Offset>,
    etype: Out<Datatype>,
    filetype: Out<Datatype>,
    datarep: OutText,
) -> Result<()> {
    let view = fh.view();
    datarep.set(view.representation.name(), MPI_MAX_DATAREP_STRING)?;
    disp.set(view.displacement)?;
    etype.set(handle_of(&view.etype)?)?;
    filetype.set(handle_of(&view.filetype)?)
}

pub fn MPI_File_get_type_extent(
    fh: Ref<File>,
    datatype: Ref<Datatype>,
    extent: Out<Extent>,
) -> Result<()> {
    extent.set(fh.view().representation.in_file(&datatype)?.extent())
}

pub fn MPI_File_get_byte_offset(fh: Ref<File>, offset: Offset, disp: Out<Offset>) -> Result<()> {
    disp.set(fh.byte_offset(offset.non_negative(ErrorClass::Arg)? as u64)?)
}

pub fn MPI_File_seek(fh: Ref<File>, offset: Offset, whence: Int) -> Result<()> {
    fh.seek(offset.value(), origin(whence)?)
}

pub fn MPI_File_get_position(fh: Ref<File>, offset: Out<Offset>) -> Result<()> {
    offset.set(fh.position()?)
}

pub fn MPI_File_seek_shared(fh: Ref<File>, offset: Offset, whence: Int) -> Result<()> {
    fh.seek_shared(offset.value(), origin(whence))
}

pub fn MPI_File_get_position_shared(fh: Ref<File>, offset: Out<Offset>) -> Result<()> {
    offset.set(fh.shared_position()?)
}
