//! Point-to-point communication on a communicator (MPI 5.0, chapters 3 and 4).
//!
//! The caller has checked ranks and tags. Every function here that takes a [`Buffer`] is unsafe
//! for the same reason: the memory must stay valid, and be left alone, until the operation ends.
//!
//! [`Buffer`]: crate::datatype::Buffer

mod exchange;
mod partitioned;
mod probe;
mod receive;
mod send;

pub use self::exchange::{isendrecv, isendrecv_replace, join, sendrecv, sendrecv_replace};
pub use self::partitioned::{LANE as PARTITIONED_LANE, parrived, pready, precv_init, psend_init};
pub use self::probe::{Probed, improbe, imrecv, iprobe, mprobe, mrecv, probe};
pub use self::receive::{Source, irecv, pattern, recv, recv_init};
pub use self::send::{Dest, Mode, flush_buffer, iflush_buffer, isend, send, send_init};
