//! The limit that a control group puts on the number of processes and threads.

use std::fs::read_to_string;
use std::path::Path;

/// A line that names the `pids.max` with the least room, of this process's group and those above.
pub fn task_limit() -> Option<String> {
    let memberships = read_to_string("/proc/self/cgroup").ok()?;
    let groups = memberships.lines().filter_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        // Version 2 lists no controllers, and has one tree for all.
        let counts_tasks = controllers.split(',').any(|name| name == "pids" || name.is_empty());
        counts_tasks.then(|| format!("/sys/fs/cgroup/{controllers}{path}"))
    });
    let groups: Vec<_> = groups.collect();
    let limits = groups.iter().flat_map(|group| Path::new(group).ancestors()).filter_map(|group| {
        let number = |file| read_to_string(group.join(file)).ok()?.trim().parse::<u64>().ok();
        let most = number("pids.max")?;
        Some((most.saturating_sub(number("pids.current")?), most, group))
    });
    let (_, most, group) = limits.min()?;
    let file = group.components().as_path().join("pids.max");
    Some(format!("\n  limit    {} allows {most} processes and threads", file.display()))
}
