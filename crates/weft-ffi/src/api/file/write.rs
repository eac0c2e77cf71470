//! Writing files (MPI 5.0, section 14.4).

use weft_core::file::{Direction, File};

use super::transfer::{Transfer, end};
use crate::prelude::*;

pub fn MPI_File_write(
    fh: Ref<File>,
    buf: SendBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    status: OutStatus,
) -> Result<()> {
    Transfer::write(fh, buf, count, &datatype).run(status)
}

pub fn MPI_File_write_at(
    fh: Ref<File>,
    offset: Offset,
    buf: SendBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    status: OutStatus,
) -> Result<()> {
    Transfer::write(fh, buf, count, &datatype).at(offset).run(status)
}

pub fn MPI_File_write_shared(
    fh: Ref<File>,
    buf: SendBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    status: OutStatus,
) -> Result<()> {
    Transfer::write(fh, buf, count, &datatype).shared().run(status)
}

pub fn MPI_File_write_all(
    fh: Ref<File>,
    buf: SendBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    status: OutStatus,
) -> Result<()> {
    Transfer::write(fh, buf, count, &datatype).run_all(status)
}

pub fn MPI_File_write_at_all(
    fh: Ref<File>,
    offset: Offset,
    buf: SendBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    status: OutStatus,
) -> Result<()> {
    Transfer::write(fh, buf, count, &datatype).at(offset).run_all(status)
}

pub fn MPI_File_write_ordered(
    fh: Ref<File>,
    buf: SendBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    status: OutStatus,
) -> Result<()> {
    Transfer::write(fh, buf, count, &datatype).shared().run_all(status)
}

pub fn MPI_File_iwrite(
    fh: Ref<File>,
    buf: SendBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    request: Out<Request>,
) -> Result<()> {
    Transfer::write(fh, buf, count, &datatype).start(request)
}

pub fn MPI_File_iwrite_at(
    fh: Ref<File>,
    offset: Offset,
    buf: SendBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    request: Out<Request>,
) -> Result<()> {
    Transfer::write(fh, buf, count, &datatype).at(offset).start(request)
}

pub fn MPI_File_iwrite_shared(
    fh: Ref<File>,
    buf: SendBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    request: Out<Request>,
) -> Result<()> {
    Transfer::write(fh, buf, count, &datatype).shared().start(request)
}

pub fn MPI_File_iwrite_all(
    fh: Ref<File>,
    buf: SendBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    request: Out<Request>,
) -> Result<()> {
    Transfer::write(fh, buf, count, &datatype).start_all(request)
}

pub fn MPI_File_iwrite_at_all(
    fh: Ref<File>,
    offset: Offset,
    buf: SendBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    request: Out<Request>,
) -> Result<()> {
    Transfer::write(fh, buf, count, &datatype).at(offset).start_all(request)
}

pub fn MPI_File_write_all_begin(
    fh: Ref<File>,
    buf: SendBuffer,
    count: Count,
    datatype: Handle<Datatype>,
) -> Result<()> {
    Transfer::write(fh, buf, count, &datatype).begin()
}

pub fn MPI_File_write_at_all_begin(
    fh: Ref<File>,
    offset: Offset,
    buf: SendBuffer,
    count: Count,
    datatype: Handle<Datatype>,
) -> Result<()> {
    Transfer::write(fh, buf, count, &datatype).at(offset).begin()
}

pub fn MPI_File_write_ordered_begin(
    fh: Ref<File>,
    buf: SendBuffer,
    count: Count,
    datatype: Handle<Datatype>,
) -> Result<()> {
    Transfer::write(fh, buf, count, &datatype).shared().begin()
}

pub fn MPI_File_write_all_end(fh: Ref<File>, _buf: SendBuffer, status: OutStatus) -> Result<()> {
    end(fh, Direction::Write, status)
}

pub fn MPI_File_write_at_all_end(fh: Ref<File>, _buf: SendBuffer, status: OutStatus) -> Result<()> {
    end(fh, Direction::Write, status)
}

pub fn MPI_File_write_ordered_end(
    fh: Ref<File>,
    _buf: SendBuffer,
    status: OutStatus,
) -> Result<()> {
    end(fh, Direction::Write, status)
}
