//! Packing and unpacking (MPI 5.0, sections 5.2 and 5.3). Packed data has no header.

use std::ffi::c_void;

use weft_core::datatype::{Buffer, HostCopy, Memory};

use crate::prelude::*;

pointer_param!(
    /// A [`Text`] that the standard declares as an array.
    TextArray,
    "const char {}[]"
);

/// The `len` bytes at `position` in a buffer of `size` bytes, and their end.
fn packed_range<T>(
    buffer: Result<*mut c_void>,
    size: Integer<T>,
    position: Integer<T>,
    len: usize,
) -> Result<(Memory, usize)> {
    let start = position.non_negative(ErrorClass::Arg)?;
    if size.non_negative(ErrorClass::Arg)? < start + len {
        let reason = format!("but {len} bytes are needed from position {start}");
        return Err(size.invalid(ErrorClass::Truncate, &reason));
    }
    if len == 0 {
        return Ok((Memory::EMPTY, start));
    }
    Ok((Memory::classify(buffer?.cast::<u8>().wrapping_add(start), len), start + len))
}

fn require_external32(datarep: Text) -> Result<()> {
    match datarep.get()? {
        "external32" => Ok(()),
        other => Err(error!(UnsupportedDatarep, "datarep is \"{other}\", not \"external32\"")),
    }
}

pub fn MPI_Pack(
    inbuf: SendBuffer,
    incount: Count,
    datatype: Handle<Datatype>,
    outbuf: Pointer,
    outsize: Count,
    position: InOut<Count>,
    comm: Handle<Comm>,
) -> Result<()> {
    comm.get()?;
    let data = inbuf.of(incount, &datatype)?;
    let (out, end) = packed_range(outbuf.non_null(), outsize, position.get(), data.len())?;
    // SAFETY: MPI requires valid, disjoint buffers, and `out` lies within `outsize`.
    unsafe { data.pack_into(0, out) };
    position.set(end)
}

pub fn MPI_Unpack(
    inbuf: SendBuffer,
    insize: Count,
    position: InOut<Count>,
    outbuf: RecvBuffer,
    outcount: Count,
    datatype: Handle<Datatype>,
    comm: Handle<Comm>,
) -> Result<()> {
    comm.get()?;
    let data = outbuf.of(outcount, &datatype)?;
    // Open MPI and MPICH both let a program unpack an empty message as if it were a full one.
    if insize.value() == 0 && position.get().value() == 0 {
        return Ok(());
    }
    let (packed, end) = packed_range(inbuf.non_null(), insize, position.get(), data.len())?;
    // SAFETY: MPI requires valid, disjoint buffers, and `packed` lies within `insize`.
    unsafe { data.unpack_from(0, packed) };
    position.set(end)
}

pub fn MPI_Pack_size(
    incount: Count,
    datatype: Ref<Datatype>,
    comm: Handle<Comm>,
    size: Out<Count>,
) -> Result<()> {
    comm.get()?;
    size.set_or_undefined(datatype.packed_len(incount.count()?)?)
}

fn host_memory(bytes: &HostCopy) -> Memory {
    Memory::host(bytes.origin(), bytes.get().len())
}

pub fn MPI_Pack_external(
    datarep: Text,
    inbuf: SendBuffer,
    incount: Count,
    datatype: Handle<Datatype>,
    outbuf: Pointer,
    outsize: Extent,
    position: InOut<Extent>,
) -> Result<()> {
    require_external32(datarep)?;
    let data = inbuf.of(incount, &datatype)?;
    let len = data.datatype().external_len(data.count())?;
    let (out, end) = packed_range(outbuf.non_null(), outsize, position.get(), len)?;
    // SAFETY: MPI requires valid, disjoint buffers, and `out` lies within `outsize`.
    unsafe {
        let copy = HostCopy::like(Buffer::from_memory(out))?;
        data.pack_external(host_memory(&copy).bytes_mut().expect("it is on the host"))?;
        copy.write_back();
    }
    position.set(end)
}

pub fn MPI_Unpack_external(
    datarep: TextArray,
    inbuf: SendBuffer,
    insize: Extent,
    position: InOut<Extent>,
    outbuf: RecvBuffer,
    outcount: Count,
    datatype: Handle<Datatype>,
) -> Result<()> {
    require_external32(Text { address: datarep.address, arg: datarep.arg })?;
    let data = outbuf.of(outcount, &datatype)?;
    let len = data.datatype().external_len(data.count())?;
    let (packed, end) = packed_range(inbuf.non_null(), insize, position.get(), len)?;
    // SAFETY: MPI requires valid, disjoint buffers, and `packed` lies within `insize`.
    unsafe {
        let copy = HostCopy::of(Buffer::from_memory(packed))?;
        data.unpack_external(host_memory(&copy).bytes().expect("it is on the host"))?;
    }
    position.set(end)
}

pub fn MPI_Pack_external_size(
    datarep: Text,
    incount: Count,
    datatype: Ref<Datatype>,
    size: Out<Extent>,
) -> Result<()> {
    require_external32(datarep)?;
    size.set(datatype.external_len(incount.count()?)?)
}
