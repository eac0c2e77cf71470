//! Start-up, shutdown and enquiries.

pub mod enquiry;
pub mod memory;
