//! Point-to-point communication (MPI 5.0, chapters 3 and 4).

pub mod buffered;
pub mod exchange;
pub mod generalized;
mod outcome;
pub mod partitioned;
pub(super) mod polled;
pub mod probe;
pub(super) mod rank;
pub mod receive;
pub mod request;
pub mod requests;
pub mod send;
pub mod status;
