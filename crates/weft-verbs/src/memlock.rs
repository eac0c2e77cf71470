//! The limit on pinned memory.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, capabilities};

/// Raises the soft limit on locked memory to the hard one, and returns the bytes that this process
/// may pin. `None` means no limit.
pub fn raise_memlock_limit() -> Option<u64> {
    let hard = getrlimit(Resource::Memlock).maximum;
    // Where this is refused, the soft limit read below still holds.
    let _ = setrlimit(Resource::Memlock, Rlimit { current: hard, maximum: hard });
    let may_exceed = capabilities(None)
        .is_ok_and(|sets| sets.effective.contains(CapabilitySet::IPC_LOCK))
        && in_first_user_namespace();
    if may_exceed { None } else { getrlimit(Resource::Memlock).current }
}

/// The kernel ignores a capability held in any other, such as that of a rootless container.
fn in_first_user_namespace() -> bool {
    std::fs::read_to_string("/proc/self/uid_map")
        .map_or(true, |map| map.split_whitespace().eq(["0", "0", "4294967295"]))
}
