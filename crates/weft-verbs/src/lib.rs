//! libibverbs and librdmacm loaded at run time, and the device inventory.
//!
//! The transport is written against [`Verbs`] and [`Device`]. [`System`] implements them with the
//! host's libraries; a simulator takes its place at compile time.

mod error;
mod memlock;
mod runtime;
mod seam;
mod sys;
mod sysfs;
mod system;

pub mod deferred;
pub mod inventory;

pub use error::{Error, Result};
pub use memlock::raise_memlock_limit;
pub use runtime::{HELPER_SPIN, Job, Monitor, Runtime};
pub use seam::{
    Access, AddressAttributes, Buffer, Completion, DatagramBinding, Device, DeviceLimits, Domain,
    Event, GRH_BYTES, Keys, Operation, PathAttributes, PendingHandle, PortLimits, QueuePairSizes,
    ReadDepths, Receive, Registration, RemoteQueuePair, SendRequest, Service, Status, Verbs,
};
pub use sysfs::{Subnet, Sysfs, global_traffic_class};
pub use system::{System, fork_is_safe};
