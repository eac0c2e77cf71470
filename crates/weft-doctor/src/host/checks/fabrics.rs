//! EFA, Slingshot and Omni-Path: their drivers, libfabric, and what its provider said when it was tried.

use weft_fabric::{Error, Kind};

use super::limits::{MEMLOCK_FOR_MESSAGES, RAISE_MEMLOCK};
use super::{Check, Facts};
use crate::fabrics::{
    ADMIT_THE_GROUP, GET_CREDENTIALS, INSTALL_LIBFABRIC, NO_CREDENTIALS, SECURITY_GROUP,
};
use crate::finding::{Finding, Level};
use crate::host::fabric::{Adapter, Failure};
use crate::words::{list, size};

pub const CHECKS: &[Check] = &[undriven, down, failed_trial, unanswered, memlock, fork];

/// Such a card is never meant as a plain Ethernet one.
fn undriven(facts: &Facts) -> Vec<Finding> {
    let bus = facts.root.at("sys/bus/pci/devices");
    let finding = |slot: String| {
        let card = bus.at(&slot);
        let (kind, modules) = match (card.number("vendor")?, card.number("device")?) {
            (0x1d0f, 0xefa0..=0xefaf) => (Kind::Efa, "efa ib_uverbs"),
            (0x17db, 0x0501) | (0x1590, 0x0371) => (Kind::Slingshot, "cxi-user cxi-eth"),
            _ => return None,
        };
        let is_listed = facts.report.fabric.adapters.iter().any(|adapter| adapter.is(kind));
        (!is_listed && card.driver().as_deref() != Some("vfio-pci")).then(|| {
            Finding::new(facts.level_of_loss(), "no-rdma-driver", format!("the kernel lists no device for this host's {kind} adapter"))
                .seen(format!("PCI device {slot}"))
                .cause("its driver is not loaded or has failed, or this container was not given the device")
                .fix(format!("run `modprobe -a {modules}` and see `dmesg`"))
        })
    };
    bus.names().into_iter().filter_map(finding).collect()
}

/// Omni-Path's ports are judged with those of verbs.
fn down(facts: &Facts) -> Vec<Finding> {
    let is_down = |it: &&Adapter| !it.is_up && it.is_allowed && !it.is(Kind::OmniPath);
    let finding = |adapter: &Adapter| {
        Finding::new(facts.level_of_loss(), "port-down", "an adapter has no link")
            .seen(format!("{}, of {}", adapter.name, adapter.kind))
            .cause("its interface is down, or the adapter, its cable or the switch's port has failed")
            .fix("see `dmesg`. On Slingshot, `cxi_stat` shows the link, and `ip link set hsn0 up` brings it up")
    };
    facts.report.fabric.adapters.iter().filter(is_down).map(finding).collect()
}

fn failed_trial(facts: &Facts) -> Vec<Finding> {
    let fabric = &facts.report.fabric;
    let names = Vec::from_iter(fabric.ready().map(|adapter| &*adapter.name));
    let needed_by = match fabric.ready().next() {
        Some(first) => format!("{} needs it, on {}", first.kind, list(&names)),
        None => "WEFT_TRANSPORTS names ofi".to_owned(),
    };
    let level = facts.level_of_loss();
    let finding = |failure: &Failure| {
        match failure {
        Failure::RuledOut => Finding::new(level, "ruled-out", "the settings rule out this network's provider")
            .seen(&needed_by)
            .cause("WEFT_OFI_PROVIDER leaves it out, as FI_PROVIDER and other MPIs' variables can")
            .fix("correct or unset the setting; `weft info` shows where it comes from"),
        Failure::Library(error) => Finding::new(level, "no-libfabric", "libfabric cannot be loaded")
            .seen_all([error.to_string(), needed_by.clone()])
            .cause("it is not installed, or not in the loader's path. Jobs go on without it, and are slower")
            .fix(INSTALL_LIBFABRIC),
        Failure::NoOffer(providers) => {
            let release = fabric.release.as_deref().unwrap_or_default();
            Finding::new(level, "no-fabric-provider", "libfabric has no provider for this network")
                .seen_all([format!("libfabric {release} offers nothing for {providers}"), needed_by.clone()])
                .cause("this libfabric was built without it, as most distributions' are, or a setting rules it out. The provider also skips a device that it cannot open")
                .fix(format!("see `FI_LOG_LEVEL=warn fi_info -p NAME`, and WEFT_OFI_PROVIDER in `weft info`. For the vendor's library: {INSTALL_LIBFABRIC}"))
        }
        Failure::Domain { name, error } => {
            let finding = match error {
                _ if failure.lacks_credentials() => credentials(facts),
                Error::Call { code: libc::ENOMEM | libc::EPERM, .. } if facts.report.memlock.is_some() => {
                    Finding::new(level, "memlock", "the limit on locked memory leaves no room for an endpoint")
                        .cause("the provider pins its queues and buffers")
                        .fix(RAISE_MEMLOCK)
                }
                _ => Finding::new(level, "endpoint-not-opened", "libfabric's provider cannot open an adapter")
                    .cause("other processes hold all its contexts, this user may not open its device node, or the provider does not match the driver")
                    .fix("run the doctor again with FI_LOG_LEVEL=warn, and see `dmesg`"),
            };
            finding.seen(format!("{name}: {error}"))
        }
    }
    };
    facts.trial.failures.iter().map(finding).collect()
}

/// Where the doctor runs, a job's step may still bring them.
fn credentials(facts: &Facts) -> Finding {
    if facts.trial.variables.contains("SLINGSHOT_VNIS") {
        return Finding::new(Level::Fault, "slingshot-credentials", "the credentials for Slingshot are not for this host")
            .cause("SLINGSHOT_VNIS is set, but SLINGSHOT_DEVICES and SLINGSHOT_SVC_IDS give this adapter no service")
            .fix("do not set or copy these variables: the batch system sets them for each host");
    }
    Finding::new(Level::Warning, "slingshot-credentials", crate::fabrics::NONE_HERE)
        .cause(NO_CREDENTIALS)
        .fix(GET_CREDENTIALS)
}

/// The group itself cannot be seen from an instance.
fn unanswered(facts: &Facts) -> Vec<Finding> {
    let finding = |adapter: &Adapter| {
        let counters = facts.device_files(&adapter.name).at("ports/1/hw_counters");
        let sent = counters.number("tx_pkts").filter(|&sent| sent > 0)?;
        (counters.number("rx_pkts")? == 0).then(|| {
            Finding::new(
                Level::Warning,
                "security-group",
                "an EFA adapter has sent packets and never received one",
            )
            .seen(format!("{}: tx_pkts is {sent}, and rx_pkts is 0", adapter.name))
            .cause(SECURITY_GROUP)
            .fix(ADMIT_THE_GROUP)
        })
    };
    facts.report.fabric.ready().filter(|it| it.is(Kind::Efa)).filter_map(finding).collect()
}

/// efa pins its pools only once it runs, and ends the process if it cannot.
fn memlock(facts: &Facts) -> Vec<Finding> {
    let pins = [Kind::Efa, Kind::OmniPath].into_iter().any(|kind| facts.report.fabric.uses(kind));
    let finding = |limit| {
        Finding::new(Level::Warning, "memlock", "the limit on locked memory is low")
            .seen(format!("the hard limit is {}", size(limit)))
            .cause("libfabric's provider pins pools of buffers, and EFA's ends the process when it cannot")
            .fix(RAISE_MEMLOCK)
    };
    let limit = facts.report.memlock.filter(|&limit| pins && limit < MEMLOCK_FOR_MESSAGES);
    limit.into_iter().map(finding).collect()
}

/// Weft asks efa for fork support, unless one of these stands in the way.
fn fork(facts: &Facts) -> Vec<Finding> {
    let huge_pages = ["FI_EFA_USE_HUGE_PAGE", "RDMAV_HUGEPAGES_SAFE"].into_iter();
    let obstacles = huge_pages
        .filter(|&name| facts.trial.variables.contains(name))
        .map(|name| format!("{name} is set"))
        .chain(facts.trial.refuses_fork_support.then(|| "FI_EFA_FORK_SAFE is off".to_owned()));
    let finding = |obstacle| {
        Finding::new(Level::Warning, "efa-fork", "EFA's provider will end a rank that calls fork")
            .seen(obstacle)
            .cause("the kernel or libibverbs does not keep registered pages across a fork, and the variable rules out the provider's own support. `system` and Python's subprocess can fork")
            .fix("unset it, or use Linux 5.13 and rdma-core 35, or later")
    };
    let is_at_risk = facts.report.fabric.uses(Kind::Efa) && !facts.is_fork_safe;
    obstacles.filter(|_| is_at_risk).map(finding).collect()
}
