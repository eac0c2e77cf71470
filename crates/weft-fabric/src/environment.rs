//! The variables that libfabric reads as it starts. It has no other way to be told these things.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use crate::devices::{Kind, devices};

/// Sets those that the user has not, and undoes that when it is dropped.
pub struct Environment {
    /// With their earlier values.
    changed: Vec<(&'static str, Option<OsString>)>,
}

impl Environment {
    /// `job` is equal in all processes that are to reach each other.
    ///
    /// # Safety
    /// No other thread uses the environment during this call, nor while the result is dropped.
    pub unsafe fn enter(job: u64) -> Self {
        // Providers make keys of different parts of it, so every part varies.
        let digits = format!("{job:016x}{:016x}", job.rotate_left(29));
        let uuid = [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-");
        let mut defaults = vec![
            ("FI_OPX_UUID", &*digits),
            ("FI_PSM2_UUID", &uuid),
            ("FI_PSM3_UUID", &uuid),
            // Libraries that libfabric links would take over the signals of a crash.
            ("IPATH_NO_BACKTRACE", "1"),
            ("HFI_NO_BACKTRACE", "1"),
            // Weft has its own, and efa has no wait descriptor with it.
            ("FI_EFA_ENABLE_SHM_TRANSFER", "0"),
            // By default cxi aborts when the adapter has no room for more unexpected messages.
            ("FI_CXI_RX_MATCH_MODE", "hybrid"),
        ];
        // Without it efa aborts at a fork, on a kernel that needs it. Huge pages rule it out.
        if ["FI_EFA_USE_HUGE_PAGE", "RDMAV_HUGEPAGES_SAFE"].map(env::var_os) == [None, None] {
            defaults.push(("FI_EFA_FORK_SAFE", "1"));
        }
        // A monitor may patch the allocator. But opx fails without one, and cxi ignores our
        // registrations of local buffers, and would map each message anew.
        if devices(Path::new("/")).iter().all(|device| device.kind == Kind::Efa) {
            defaults.push(("FI_MR_CACHE_MONITOR", "disabled"));
        }
        defaults.retain(|(name, _)| env::var_os(name).is_none());
        let mut changed = vec![("FI_PROVIDER", env::var_os("FI_PROVIDER"))];
        changed.extend(defaults.iter().map(|&(name, _)| (name, None)));
        // SAFETY: no other thread uses the environment.
        unsafe {
            // The caller names the provider, and may have been told of another.
            env::remove_var("FI_PROVIDER");
            defaults.into_iter().for_each(|(name, value)| env::set_var(name, value));
        }
        Self { changed }
    }
}

impl Drop for Environment {
    fn drop(&mut self) {
        for (name, earlier) in self.changed.drain(..) {
            // SAFETY: the caller of `enter` keeps other threads from the environment.
            unsafe {
                match earlier {
                    Some(value) => env::set_var(name, value),
                    None => env::remove_var(name),
                }
            }
        }
    }
}
