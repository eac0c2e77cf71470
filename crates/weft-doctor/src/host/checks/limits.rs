//! Limits that a job may meet. None matters on a host that uses no RDMA.

use super::{Check, Facts};
use crate::finding::{Finding, Level};
use crate::host::Device;
use crate::words::size;

pub const CHECKS: &[Check] = &[memlock, mappings, translation_tables, queue_pairs, fork];

pub const RAISE_MEMLOCK: &str = "set `* - memlock unlimited` in /etc/security/limits.conf, \
    LimitMEMLOCK=infinity in the batch daemon's systemd unit, or --ulimit memlock=-1 for a container";

/// Below this, the transport shrinks its buffers.
const MEMLOCK_FOR_BUFFERS: u64 = 8 << 20;
/// Below this, messages of common sizes are copied for lack of room to register them.
pub const MEMLOCK_FOR_MESSAGES: u64 = 256 << 20;

/// Linux's default.
const USUAL_MAPPINGS: u64 = 65_530;
/// Fewer do not cover the neighbours of a cell in three dimensions, and the partners in collectives.
const FEW_CONNECTIONS: usize = 40;

fn memlock(facts: &Facts) -> Vec<Finding> {
    let limit =
        facts.report.memlock.filter(|&limit| facts.uses_verbs() && limit < MEMLOCK_FOR_MESSAGES);
    let finding = |limit| {
        let (level, cause) = if limit < MEMLOCK_FOR_BUFFERS {
            (
                Level::Warning,
                format!(
                    "Weft's full buffers need {}. It shrinks them, and peers that find no room use TCP",
                    size(MEMLOCK_FOR_BUFFERS)
                ),
            )
        } else {
            (
                Level::Note,
                format!("messages beyond {} in all are copied, which is slower", size(limit / 2)),
            )
        };
        Finding::new(level, "memlock", "the limit on locked memory is low")
            .seen(format!("the hard limit is {}", size(limit)))
            .cause(cause)
            .fix(RAISE_MEMLOCK)
    };
    limit.into_iter().map(finding).collect()
}

fn mappings(facts: &Facts) -> Vec<Finding> {
    let limit = facts
        .root
        .number("proc/sys/vm/max_map_count")
        .filter(|&limit| facts.uses_verbs() && limit < USUAL_MAPPINGS);
    let finding = |limit| {
        Finding::new(Level::Warning, "few-mappings", "a process may have few memory mappings")
            .seen(format!("vm.max_map_count is {limit}"))
            .cause("queues and registrations take mappings, so a large job fails late with ENOMEM")
            .fix(format!("run `sysctl vm.max_map_count={USUAL_MAPPINGS}`, or more"))
    };
    limit.into_iter().map(finding).collect()
}

/// Only a vendor's mlx4 has `log_num_mtt`. With 0, and in Linux's own, the tables fit the memory.
fn translation_tables(facts: &Facts) -> Vec<Finding> {
    let finding = || {
        let module = facts.root.at("sys/module/mlx4_core/parameters");
        let tables = module.number("log_num_mtt").filter(|&log| facts.uses_verbs() && log > 0)?;
        let page = rustix::param::page_size() as u64;
        let most = page << (tables + module.number("log_mtts_per_seg")?).min(40);
        let memory =
            facts.root.text("proc/meminfo")?.split_whitespace().nth(1)?.parse::<u64>().ok()? << 10;
        (most < memory).then(|| {
            Finding::new(
                Level::Warning,
                "registration-limit",
                "the driver can register only part of the memory",
            )
            .seen(format!("mlx4_core's tables cover {} of {}", size(most), size(memory)))
            .cause("what cannot be registered is copied, which is slower")
            .fix("raise log_num_mtt in /etc/modprobe.d until the tables cover twice the memory")
        })
    };
    finding().into_iter().collect()
}

fn queue_pairs(facts: &Facts) -> Vec<Finding> {
    let finding = |device: &Device| {
        let limit = device.opened.as_ref()?.queue_pairs?;
        let share = limit as usize / 2 / facts.cores.max(1);
        (share < FEW_CONNECTIONS).then(|| {
            Finding::new(Level::Note, "few-queue-pairs", "a rank can keep few connections")
                .seen(format!("{} has {limit} queue pairs; with a rank on each CPU, each may take {share}", device.adapter.name))
                .cause("a rank's other peers use datagrams or take turns at a connection, which is slower")
                .fix("run fewer ranks with more threads, or raise the card's limit in its firmware settings")
        })
    };
    facts.report.devices.iter().filter_map(finding).collect()
}

fn fork(facts: &Facts) -> Vec<Finding> {
    let is_copying = match facts.report.fabric.is_used() {
        true => facts.trial.copies_for_forks,
        false => facts.uses_verbs() && !facts.is_fork_safe,
    };
    if !is_copying {
        return Vec::new();
    }
    vec![
        Finding::new(Level::Note, "fork", "large messages are copied, and take one rail")
            .seen("libibverbs does not confirm that the kernel copies pinned pages")
            .cause("registered pages would be missing from the child of a fork, so Weft registers none of the program's")
            .fix("use Linux 5.12 and rdma-core 35, or later"),
    ]
}
