//! Stands in for [`weft_core::p2p`], whose documentation and rules of safety hold here.

#![allow(clippy::missing_safety_doc, reason = "each function has the contract of its namesake")]
#![allow(unsafe_op_in_unsafe_fn, reason = "and passes it on")]

mod exchange;
mod probe;
mod receive;
mod send;

use weft_core::Result;
use weft_core::comm::Comm;
use weft_core::datatype::Buffer;
use weft_core::p2p as core;
pub use weft_core::p2p::{Dest, Mode, Source, iprobe, parrived, pready, probe};
use weft_core::process::{Completion, Request};

pub use self::probe::{Probed, improbe, imrecv, mprobe, mrecv};
pub(crate) use self::send::Announced;

/// A buffer, the other rank, and the tag.
type Outgoing<'a> = (Buffer<'a>, Dest, i32);
type Incoming<'a> = (Buffer<'a>, Source, Option<i32>);

macro_rules! stand_in {
    ($($module:ident::$name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        #[inline(always)]
        pub unsafe fn $name(comm: &Comm, $($argument: $type),*) -> $result {
            if crate::is_on() {
                std::hint::cold_path();
                return $module::$name(comm, $($argument),*);
            }
            core::$name(comm, $($argument),*)
        }
    )*};
}

stand_in! {
    send::send(data: Buffer, dest: Dest, tag: i32, mode: Mode) -> Result<()>;
    send::isend(data: Buffer, dest: Dest, tag: i32, mode: Mode) -> Result<Request>;
    send::send_init(data: Buffer, dest: Dest, tag: i32, mode: Mode) -> Request;
    send::psend_init(data: Buffer, partitions: usize, dest: Dest, tag: i32) -> Request;
    receive::recv(data: Buffer, source: Source, tag: Option<i32>) -> Completion;
    receive::irecv(data: Buffer, source: Source, tag: Option<i32>) -> Request;
    receive::recv_init(data: Buffer, source: Source, tag: Option<i32>) -> Request;
    receive::precv_init(data: Buffer, partitions: usize, source: Source, tag: i32) -> Request;
    exchange::sendrecv(outgoing: Outgoing, incoming: Incoming) -> Completion;
    exchange::isendrecv(outgoing: Outgoing, incoming: Incoming) -> Request;
    exchange::sendrecv_replace(data: Buffer, to: (Dest, i32), from: (Source, Option<i32>)) -> Completion;
    exchange::isendrecv_replace(data: Buffer, to: (Dest, i32), from: (Source, Option<i32>)) -> Request;
}
