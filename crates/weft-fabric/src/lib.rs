//! libfabric loaded at run time, and the devices that need it.
//!
//! [`devices`] reads only sysfs. [`Library::offers`] lists the domains that could carry Weft's
//! traffic, and [`Endpoint::open`] opens one. Nothing here may be called from two threads at once.

mod devices;
mod endpoint;
mod environment;
mod error;
mod library;
mod objects;
mod region;
mod sys;

pub use devices::{Device, Kind, devices};
pub use endpoint::{Address, Completion, Context, Endpoint, Failure, Local, Remote};
pub use environment::Environment;
pub use error::{Error, Result};
pub use library::{Library, Offer};
pub use region::{Access, Domain, Region};

/// C expressions, each with the value that this crate assumes of libfabric's headers.
pub fn assumptions() -> Vec<(String, u64)> {
    let mut all = weft_binding::assumptions(sys::CONSTANTS, sys::structures());
    // These grow with new releases, and the caller allocates them.
    let ours = [
        ("fi_av_attr", size_of::<sys::fi_av_attr>()),
        ("fi_cq_attr", size_of::<sys::fi_cq_attr>()),
        ("fi_cq_err_entry", size_of::<sys::fi_cq_err_entry>()),
        ("fi_eq_attr", size_of::<sys::fi_eq_attr>()),
        ("fi_mr_attr", size_of::<sys::fi_mr_attr>()),
        ("fi_context2", size_of::<Context>()),
    ];
    all.extend(ours.map(|(name, size)| (format!("sizeof(struct {name}) <= {size}"), 1)));
    all
}
