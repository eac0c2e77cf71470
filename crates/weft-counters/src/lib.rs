//! The counters of a host's RDMA ports that tell of loss, congestion and bad links. `mpirun --report`
//! and the doctor show how they grow.

pub mod ethtool;

mod counts;
mod names;
mod reading;
mod summary;

pub use counts::Counts;
pub use names::{Kind, kind};
pub use reading::{Reading, physical_interfaces};
pub use summary::Summary;
