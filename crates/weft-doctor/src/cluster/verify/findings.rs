//! What the paths' results mean. No I/O.

use super::{Outcome, Path, Verification, Way, plan};
use crate::finding::{Finding, Level};
use crate::words::figure;

/// A slot or a cable of half the width must show, and headers cost under a tenth.
const LEAST_SHARE: f64 = 0.6;

pub fn wrong_data() -> Finding {
    Finding::new(Level::Fault, "wrong-data", "data arrived wrong")
        .cause("a fault in an adapter, its firmware or driver, a host's memory, or Weft. Jobs on this path cannot be trusted")
        .fix("see whether the fault follows one host or port. If it does not, report it with the output of `weft doctor --verify --json`")
}

pub fn of(all: &Verification) -> Vec<Finding> {
    all.paths.iter().filter_map(|path| of_path(all, path)).chain(unpaired_ports(all)).collect()
}

fn of_path(all: &Verification, path: &Path) -> Option<Finding> {
    let name = all.name_of(path);
    let is_loopback = path.route.hosts[0] == path.route.hosts[1] && !path.route.rails.is_empty();
    let finding = match path.result {
        Outcome::WrongData => {
            wrong_data().seen_all(path.wrong.iter().map(|line| format!("{name}: {line}")))
        }
        Outcome::Failed if is_loopback => {
            Finding::new(Level::Warning, "no-loopback", "a job fails through an adapter's loopback")
                .seen(name)
                .cause("some adapters cannot send to themselves, and jobs do not need that")
                .fix("verify the adapter with a second host, named with --hosts")
        }
        Outcome::Failed => Finding::new(Level::Fault, "path-failed", "a job fails on a path")
            .seen(name)
            .fix("mend what the job's error names. A job that may choose takes another path, which can hide this"),
        Outcome::NotTaken => {
            Finding::new(Level::Warning, "path-not-taken", "a path was not verified, because its job took another")
                .seen(format!("{name}: it took {}", path.taken))
                .fix("check the hosts' locked memory, and the other results for the same ports")
        }
        Outcome::Passed => return slow(all, path).or_else(|| warned(name, path)),
    };
    Some(finding.seen_all(path.messages.clone()))
}

/// A processor limits TCP, several rails and a software device before their links do.
fn slow(all: &Verification, path: &Path) -> Option<Finding> {
    let (share, speed) = path.share_of_link.zip(path.megabytes_per_second)?;
    let is_software = |(&host, port): (&usize, &String)| {
        let devices = all.hosts[host].report.iter().flat_map(|report| &report.devices);
        let mut ours = devices.filter(|it| Some(&*it.adapter.name) == port.split(':').next());
        ours.any(|device| device.is_software)
    };
    let is_judged = matches!(path.route.way, Way::Connection | Way::ZeroCopy)
        && !path.route.hosts.iter().zip(&path.route.rails[0]).any(is_software);
    (is_judged && share < LEAST_SHARE).then(|| {
        Finding::new(Level::Warning, "path-slow", "a path has much less than its link's speed")
            .seen(format!("{}: {} MB/s, {:.0}% of the link", all.name_of(path), figure(speed), 100.0 * share))
            .fix("verify again on idle hosts; then check the PCIe slots, the MTU, the limit on locked memory and the counters that grew")
    })
}

fn warned(name: String, path: &Path) -> Option<Finding> {
    path.messages.iter().any(|line| line.starts_with("warning")).then(|| {
        Finding::new(Level::Warning, "path-warned", "a path works, but its job warns")
            .seen(name)
            .seen_all(path.messages.clone())
    })
}

fn unpaired_ports(all: &Verification) -> impl Iterator<Item = Finding> {
    all.hosts.iter().enumerate().flat_map(move |(number, host)| {
        let is_verified = move |port: &String| {
            let mut ends = all.paths.iter().flat_map(|Path { route, .. }| {
                route.rails.iter().flat_map(|rail| route.hosts.iter().zip(rail))
            });
            ends.any(|end| end == (&number, port))
        };
        plan::ports_of(host).into_iter().filter(move |port| !is_verified(port)).map(|port| {
            Finding::new(Level::Fault, "port-not-verified", "a port has no RDMA path to its host's partner")
                .seen(format!("{} {port}", host.name))
                .fix("`weft doctor --hosts A,B` says why two hosts' ports form no path. Leave a port out with WEFT_RDMA_DEVICE")
        })
    })
}
