//! Settings that name something which this host may lack.

use std::path::Path;

use rustix::fs::{Access, access};
use weft_settings::{Devices, Interfaces, Source, Value};
use weft_transport::rdma::choice::why_unusable;
use weft_verbs::inventory::{Inventory, LinkLayer};

use super::{Check, Facts};
use crate::finding::{Finding, Level};
use crate::words::{count, list, size};

pub const CHECKS: &[Check] =
    &[interfaces, devices, fabric, tcp_ports, programs, directories, resources];

/// A receive buffer, with its headers.
const BUFFER_BYTES: u64 = 8448;

/// `lack` completes "NAME=VALUE, and ...".
fn unmet(facts: &Facts, level: Level, name: &str, summary: &str, lack: &str) -> Finding {
    let setting = facts.settings.describe_one(name).expect("it is a setting");
    let origin = match &setting.source {
        Source::Variable(variable) if variable == name => String::new(),
        source => format!(" (from {source})"),
    };
    Finding::new(level, "unmet-setting", summary)
        .seen(format!("{name}={}{origin}, and {lack}", setting.value))
        .fix(
            "correct or unset it; where hosts differ, put it in each one's /etc/weft/settings.conf",
        )
}

fn interfaces(facts: &Facts) -> Vec<Finding> {
    let setting = &facts.settings.tcp.tcp_interface;
    let transports = facts.settings.general.transports;
    if setting.is_all() || !(transports.tcp || transports.rdma) {
        return Vec::new();
    }
    let mut present: Vec<_> = facts.interfaces.iter().map(|it| it.name.as_str()).collect();
    present.sort_unstable();
    present.dedup();
    let present = format!("the interfaces with an address are {}", list(&present));
    let is_absent =
        |item: &Interfaces| !facts.interfaces.iter().any(|it| item.allows(&it.name, it.ip));
    let absent: Vec<_> = setting.each_item().filter(is_absent).map(|item| item.show()).collect();
    let outward: Vec<_> = facts.tcp_interfaces().filter(|it| !it.ip.is_loopback()).collect();
    let (level, summary, lack) = if facts.tcp_interfaces().next().is_none() {
        (
            Level::Fault,
            "the settings allow no interface, so no job on several hosts will start",
            present,
        )
    } else if outward.is_empty() {
        // Naming it is the way to keep jobs to one host.
        let level =
            if setting.names_any() && absent.is_empty() { Level::Note } else { Level::Fault };
        (level, "the settings allow only loopback, which no other host can reach", present)
    } else if outward.iter().all(|it| it.is_down) {
        let lack = format!("{} has no link", outward[0].name);
        (Level::Fault, "every interface that the settings allow is down", lack)
    } else if setting.names_any() && !absent.is_empty() {
        let lack = format!("there is no {}; {present}", list(&absent));
        (Level::Warning, "a setting names an interface that this host lacks", lack)
    } else {
        return Vec::new();
    };
    vec![unmet(facts, level, "WEFT_TCP_INTERFACE", summary, &lack)]
}

/// Where the settings leave no working port of a host that has one, `ruled-out` says so.
fn has_port_left(facts: &Facts) -> bool {
    let has_port =
        |inventory: &Inventory| !inventory.devices.is_empty() && why_unusable(inventory).is_none();
    facts.settings.general.transports.rdma && has_port(&facts.report.inventory())
        || facts.report.fabric.is_used()
}

fn devices(facts: &Facts) -> Vec<Finding> {
    let setting = &facts.settings.rdma.rdma_device;
    let finding =
        |level, summary, lack: &str| unmet(facts, level, "WEFT_RDMA_DEVICE", summary, lack);
    if !setting.names_any() {
        return Vec::new();
    } else if !facts.has_devices() {
        let summary = "a setting names an RDMA device, and this host has none";
        return vec![finding(
            facts.level_of_loss(),
            summary,
            "/sys/class/infiniband lists no device",
        )];
    }
    let idle = |item: Devices| {
        let mut ports = facts.report.devices.iter().flat_map(|device| {
            device.adapter.ports.iter().map(move |port| (&device.adapter, port))
        });
        let is_named = ports.any(|(adapter, port)| item.allows(&adapter.name, port.number));
        let mut usable = facts.usable_ports();
        let works = usable.any(|site| item.allows(site.device, site.port.number))
            || facts.report.fabric.ready().any(|adapter| item.allows(&adapter.name, 1));
        (!works).then(|| match is_named {
            true => format!("{} has no usable port", item.show()),
            false => format!("there is no {}", item.show()),
        })
    };
    let summary = "a setting names an RDMA port that jobs will go without";
    let idle = setting.each_item().filter(|_| has_port_left(facts)).filter_map(idle);
    idle.map(|lack| finding(Level::Warning, summary, &lack)).collect()
}

/// A GID index means nothing without RoCE, nor a partition without InfiniBand.
fn fabric(facts: &Facts) -> Vec<Finding> {
    let rdma = &facts.settings.rdma;
    let finding = |(name, is_set, link, fabric): (&str, bool, LinkLayer, &str)| {
        let mut ports = facts.found.devices.iter().flat_map(|device| &device.ports);
        let summary = "a setting is for a fabric that this host is not on, and has no effect";
        (is_set && !ports.any(|port| port.link == link)).then(|| {
            unmet(facts, Level::Warning, name, summary, &format!("no port is on {fabric}"))
        })
    };
    let settings = [
        ("WEFT_RDMA_GID_INDEX", rdma.rdma_gid_index.is_some(), LinkLayer::Ethernet, "RoCE"),
        ("WEFT_RDMA_PKEY", rdma.rdma_pkey.is_some(), LinkLayer::InfiniBand, "InfiniBand"),
    ];
    settings.into_iter().filter_map(finding).collect()
}

fn tcp_ports(facts: &Facts) -> Vec<Finding> {
    let Some(ports) = facts.settings.tcp.tcp_ports else { return Vec::new() };
    let first = facts.root.number("proc/sys/net/ipv4/ip_unprivileged_port_start").unwrap_or(1024);
    let (level, summary, lack) = if u64::from(*ports.range().start()) < first {
        let lack = format!("only root may listen on ports below {first}");
        (Level::Fault, "ranks may not listen on the ports that a setting names", lack)
    } else if ports.range().len() < facts.cores {
        let lack = format!("this host has {}", count(facts.cores, "CPU"));
        (Level::Warning, "the range of TCP ports is too small for a rank on each CPU", lack)
    } else {
        return Vec::new();
    };
    vec![unmet(facts, level, "WEFT_TCP_PORTS", summary, &lack)]
}

/// A default that is missing is no finding, since compute nodes often have neither ssh nor compilers.
fn programs(facts: &Facts) -> Vec<Finding> {
    let launch = &facts.settings.launch;
    let finding = |(name, command, level): (&str, &String, Level)| {
        facts.settings.sources.get(name)?;
        let error = which::which(command.split_whitespace().next()?).err()?;
        let summary = "a setting names a program that this host lacks";
        Some(unmet(facts, level, name, summary, &format!("it cannot be run: {error}")))
    };
    let settings = [
        ("WEFT_REMOTE_SHELL", &launch.remote_shell, Level::Fault),
        ("WEFT_CC", &launch.cc, Level::Warning),
        ("WEFT_CXX", &launch.cxx, Level::Warning),
        ("WEFT_FC", &launch.fc, Level::Warning),
    ];
    settings.into_iter().filter_map(finding).collect()
}

fn directories(facts: &Facts) -> Vec<Finding> {
    let finding = |level, name, path: &Path, rights| {
        // The dot makes a plain file an error too.
        let error = std::io::Error::from(access(path.join("."), rights).err()?);
        let summary = "a setting names a directory that cannot be used here";
        Some(unmet(facts, level, name, summary, &format!("{} gives: {error}", path.display())))
    };
    let names = facts.settings.launch.name_directory.iter().filter_map(|path| {
        finding(Level::Fault, "WEFT_NAME_DIRECTORY", Path::new(path), Access::WRITE_OK)
    });
    let coherent = facts.settings.general.coherent_directories.iter();
    let coherent = coherent.flat_map(std::env::split_paths).filter_map(|path| {
        finding(Level::Warning, "WEFT_COHERENT_DIRECTORIES", &path, Access::EXISTS)
    });
    names.chain(coherent).collect()
}

/// Weft makes do with less, so these are only warnings.
fn resources(facts: &Facts) -> Vec<Finding> {
    let (general, rdma, report) = (&facts.settings.general, &facts.settings.rdma, &facts.report);
    let opened = report.devices.iter().filter_map(|device| device.opened.as_ref());
    let queue_pairs = opened.filter_map(|opened| opened.queue_pairs).map(u64::from).max();
    let files = report.open_files.map(|most| (most / 2, format!("a rank may open {most} files")));
    let pairs = queue_pairs.map(|most| (most, format!("the device has {most} queue pairs")));
    let buffers = report
        .memlock
        .filter(|_| facts.uses_rdma())
        .map(|most| (most / BUFFER_BYTES, format!("a rank may lock {} of memory", size(most))));
    let finding = |(name, asked, limit): (&str, Option<u32>, Option<(u64, String)>)| {
        let (most, lack) = limit?;
        let summary = "a setting asks for more than this host allows";
        (u64::from(asked?) > most).then(|| unmet(facts, Level::Warning, name, summary, &lack))
    };
    let settings = [
        ("WEFT_CONNECTIONS", general.connections, files),
        ("WEFT_CONNECTIONS", general.connections, pairs),
        ("WEFT_RDMA_SHARED_BUFFERS", rdma.rdma_shared_buffers, buffers.clone()),
        ("WEFT_RDMA_PEER_BUFFERS", rdma.rdma_peer_buffers, buffers),
    ];
    settings.into_iter().filter_map(finding).collect()
}
