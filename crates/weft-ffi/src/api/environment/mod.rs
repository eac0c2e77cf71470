//! Start-up, shutdown and enquiries.

pub mod abi;
pub mod enquiry;
pub mod handle_integers;
pub mod lifecycle;
pub mod memory;
pub mod threads;
