//! Reading files (MPI 5.0, section 14.4).

use weft_core::file::{Direction, File};

use super::transfer::{Transfer, end};
use crate::prelude::*;

pub fn MPI_File_read(
    fh: Ref<File>,
    buf: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    status: OutStatus,
) -> Result<()> {
    Transfer::read(fh, buf, count, &datatype).run(status)
}

pub fn MPI_File_read_at(
    fh: Ref<File>,
    offset: Offset,
    buf: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    status: OutStatus,
) -> Result<()> {
    Transfer::read(fh, buf, count, &datatype).at(offset).run(status)
}

pub fn MPI_File_read_shared(
    fh: Ref<File>,
    buf: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    status: OutStatus,
) -> Result<()> {
    Transfer::read(fh, buf, count, &datatype).shared().run(status)
}

pub fn MPI_File_read_all(
    fh: Ref<File>,
    buf: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    status: OutStatus,
) -> Result<()> {
    Transfer::read(fh, buf, count, &datatype).run_all(status)
}

pub fn MPI_File_read_at_all(
    fh: Ref<File>,
    offset: Offset,
    buf: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    status: OutStatus,
) -> Result<()> {
    Transfer::read(fh, buf, count, &datatype).at(offset).run_all(status)
}

pub fn MPI_File_read_ordered(
    fh: Ref<File>,
    buf: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    status: OutStatus,
) -> Result<()> {
    Transfer::read(fh, buf, count, &datatype).shared().run_all(status)
}

pub fn MPI_File_iread(
    fh: Ref<File>,
    buf: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    request: Out<Request>,
) -> Result<()> {
    Transfer::read(fh, buf, count, &datatype).start(request)
}

pub fn MPI_File_iread_at(
    fh: Ref<File>,
    offset: Offset,
    buf: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    request: Out<Request>,
) -> Result<()> {
    Transfer::read(fh, buf, count, &datatype).at(offset).start(request)
}

pub fn MPI_File_iread_shared(
    fh: Ref<File>,
    buf: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    request: Out<Request>,
) -> Result<()> {
    Transfer::read(fh, buf, count, &datatype).shared().start(request)
}

pub fn MPI_File_iread_all(
    fh: Ref<File>,
    buf: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    request: Out<Request>,
) -> Result<()> {
    Transfer::read(fh, buf, count, &datatype).start_all(request)
}

pub fn MPI_File_iread_at_all(
    fh: Ref<File>,
    offset: Offset,
    buf: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    request: Out<Request>,
) -> Result<()> {
    Transfer::read(fh, buf, count, &datatype).at(offset).start_all(request)
}

pub fn MPI_File_read_all_begin(
    fh: Ref<File>,
    buf: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
) -> Result<()> {
    Transfer::read(fh, buf, count, &datatype).begin()
}

pub fn MPI_File_read_at_all_begin(
    fh: Ref<File>,
    offset: Offset,
    buf: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
) -> Result<()> {
    Transfer::read(fh, buf, count, &datatype).at(offset).begin()
}

pub fn MPI_File_read_ordered_begin(
    fh: Ref<File>,
    buf: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
) -> Result<()> {
    Transfer::read(fh, buf, count, &datatype).shared().begin()
}

pub fn MPI_File_read_all_end(fh: Ref<File>, _buf: RecvBuffer, status: OutStatus) -> Result<()> {
    end(fh, Direction::Read, status)
}

pub fn MPI_File_read_at_all_end(fh: Ref<File>, _buf: RecvBuffer, status: OutStatus) -> Result<()> {
    end(fh, Direction::Read, status)
}

pub fn MPI_File_read_ordered_end(fh: Ref<File>, _buf: RecvBuffer, status: OutStatus) -> Result<()> {
    end(fh, Direction::Read, status)
}
