//! Drivers, providers and device nodes, and what a device said when it was tried.

use weft_settings::rdma::Connect;
use weft_verbs::inventory::{Adapter, Protocol};

use super::{Check, Facts};
use crate::finding::{Finding, Level};
use crate::host::facts::Site;
use crate::host::{Device, Failure};
use crate::words::count;

pub const CHECKS: &[Check] = &[
    undriven,
    paravirtual,
    unusable,
    failed_trial,
    few_contexts,
    no_shared_receives,
    no_rdma_cm,
    narrow_slot,
];

/// Hardware that the kernel's RDMA stack does not know. An Ethernet card may be meant only as
/// that, so it gets a note.
fn undriven(facts: &Facts) -> Vec<Finding> {
    let bus = facts.root.at("sys/bus/pci/devices");
    if !facts.found.devices.is_empty() {
        return Vec::new();
    }
    let finding = |slot: String| {
        let card = bus.at(&slot);
        let driver = card.driver();
        let (level, module) = match (card.number("class")? >> 8, driver.as_deref()) {
            (_, Some("vfio-pci" | "pci-stub")) => return None,
            (0x0207 | 0x0208 | 0x0c06, Some("mlx4_core")) => (facts.level_of_loss(), "mlx4_ib"),
            (0x0207 | 0x0208 | 0x0c06, _) if card.number("vendor") == Some(0x8086) => {
                (facts.level_of_loss(), "hfi1")
            }
            (0x0207 | 0x0c06, _) => (facts.level_of_loss(), "mlx5_ib"),
            (_, Some("mlx5_core")) => (Level::Note, "mlx5_ib"),
            (_, Some("mlx4_core")) => (Level::Note, "mlx4_ib"),
            (_, Some("qede")) => (Level::Note, "qedr"),
            (_, Some("bnxt_en")) => (Level::Note, "bnxt_re"),
            (_, Some("ice")) => (Level::Note, "irdma"),
            (_, Some("cxgb4")) => (Level::Note, "iw_cxgb4"),
            _ => return None,
        };
        Some(
            Finding::new(level, "no-rdma-driver", "a card that can do RDMA shows no RDMA device")
                .seen(format!("PCI device {slot}, with driver {}", driver.as_deref().unwrap_or("none")))
                .cause("its RDMA driver is not loaded or has failed, or this container was not given the device")
                .fix(format!("run `modprobe {module}` and see `dmesg`; rdma-core loads it at boot")),
        )
    };
    bus.names().into_iter().filter_map(finding).collect()
}

fn paravirtual(facts: &Facts) -> Vec<Finding> {
    let net = facts.root.at("sys/class/net");
    let is_vmxnet = |name: &String| {
        facts.found.devices.is_empty()
            && net.at(name).at("device").driver().as_deref() == Some("vmxnet3")
    };
    let finding = |name| {
        Finding::new(Level::Note, "no-rdma-adapter", "this virtual machine's adapter has no RDMA")
            .seen(format!("{name} is a VMXNET3"))
            .fix("for RDMA, add a PVRDMA adapter and load vmw_pvrdma, or pass through an SR-IOV function")
    };
    net.names().into_iter().filter(is_vmxnet).map(finding).collect()
}

fn unusable(facts: &Facts) -> Vec<Finding> {
    let finding = |adapter: &Adapter| {
        let obstacle = adapter.obstacle.as_ref()?;
        Some(
            Finding::new(
                facts.level_of_loss(),
                "device-unusable",
                "the kernel has a device that programs cannot use",
            )
            .seen(format!("{}: {}", adapter.name, obstacle.cause))
            .fix(&obstacle.fix),
        )
    };
    facts.found.devices.iter().filter_map(finding).collect()
}

fn failed_trial(facts: &Facts) -> Vec<Finding> {
    let finding = |device: &Device| {
        let failure = device.failure.as_ref()?;
        let (id, summary, fix) =
            explain(failure, device.opened.is_some(), facts.report.memlock.is_some());
        let evidence = format!("{}: {failure}", device.adapter.name);
        Some(Finding::new(facts.level_of_loss(), id, summary).seen(evidence).fix(fix))
    };
    facts.report.devices.iter().filter_map(finding).collect()
}

fn explain(
    failure: &Failure,
    is_open: bool,
    has_memlock_limit: bool,
) -> (&'static str, &'static str, &'static str) {
    match (is_open, failure.errno) {
        // Drivers differ in the errno that they give for this.
        (false, errno)
            if failure.call == "ibv_open_device" && !NOT_FOR_LACK_OF_CONTEXTS.contains(&errno) =>
        {
            ("contexts-exhausted", "a device has no free context", MORE_CONTEXTS)
        }
        (false, _) => (
            "device-not-opened",
            "a device cannot be opened",
            "see `dmesg`; install the provider that matches the kernel's driver, and check that other processes have left it a context",
        ),
        (true, libc::EOPNOTSUPP | libc::ENOSYS) => (
            "no-reliable-connections",
            "a device has no reliable connections, which Weft needs",
            "use another device, or set WEFT_TRANSPORTS=shm,tcp",
        ),
        (true, libc::ENOMEM | libc::EPERM) if has_memlock_limit => (
            "memlock",
            "the limit on locked memory leaves no room for a connection",
            super::limits::RAISE_MEMLOCK,
        ),
        (true, _) => (
            "queue-refused",
            "a device refuses even the smallest connection",
            "see `dmesg`, and `rdma resource` for what other processes hold; check that provider, driver and firmware match",
        ),
    }
}

const NOT_FOR_LACK_OF_CONTEXTS: [i32; 6] =
    [libc::EACCES, libc::EPERM, libc::ENOENT, libc::ENODEV, libc::EIO, libc::EMFILE];

const MORE_CONTEXTS: &str = "run fewer ranks on this host, or enlarge the card's doorbell BAR in its \
    firmware settings; `rdma resource show ctx` lists who holds contexts";

fn few_contexts(facts: &Facts) -> Vec<Finding> {
    let finding = |device: &Device| {
        let free = device.opened.as_ref()?.free_contexts?;
        let level = if free < facts.cores { Level::Warning } else { Level::Note };
        let (contexts, cores) = (count(free, "context"), count(facts.cores, "CPU"));
        Some(
            Finding::new(
                level,
                "few-contexts",
                "a device has few contexts, and each rank needs one",
            )
            .seen(format!("{} gave {contexts}, on a host with {cores}", device.adapter.name))
            .cause(
                "the card's pool is small, or other processes hold it. Ranks that get none use TCP",
            )
            .fix(MORE_CONTEXTS),
        )
    };
    facts.report.devices.iter().filter_map(finding).collect()
}

fn no_shared_receives(facts: &Facts) -> Vec<Finding> {
    let lacks_them = |device: &&Device| {
        device.failure.is_none()
            && device.opened.as_ref().is_some_and(|opened| !opened.has_shared_receives)
    };
    let finding = |device: &Device| {
        Finding::new(
            Level::Note,
            "no-shared-receive-queue",
            "each peer gets its own receive buffers, which takes more memory",
        )
        .seen(format!("{} has no shared receive queues", device.adapter.name))
    };
    facts.report.devices.iter().filter(lacks_them).map(finding).collect()
}

/// On iWARP this is an obstacle of the device itself.
fn no_rdma_cm(facts: &Facts) -> Vec<Finding> {
    let mut addresses = facts.usable_ports().flat_map(|site| &site.port.addresses);
    if !addresses.any(|address| address.protocol != Protocol::Iwarp) {
        return Vec::new();
    }
    let node = (!facts.root.has("dev/infiniband/rdma_cm"))
        .then(|| "/dev/infiniband/rdma_cm is missing".to_owned());
    let libraries = facts.report.libraries.iter().filter_map(|library| library.error.clone());
    let (level, summary) = match facts.settings.rdma.rdma_connect {
        Connect::Rdmacm => {
            (Level::Warning, "WEFT_RDMA_CONNECT asks for rdma_cm, which is not available")
        }
        Connect::Exchange => {
            (Level::Note, "rdma_cm is not available, which matters only if a job asks for it")
        }
    };
    let finding = |evidence| {
        Finding::new(level, "no-rdma-cm", summary)
            .seen(evidence)
            .fix("run `modprobe rdma_ucm`, and install librdmacm1")
    };
    node.into_iter().chain(libraries).map(finding).collect()
}

/// Only where the slot, and not the link, sets the speed.
fn narrow_slot(facts: &Facts) -> Vec<Finding> {
    let finding = |site: Site| {
        let card = site.device_files.at("device");
        let lanes = card.number("current_link_width").filter(|&lanes| lanes > 0)?;
        let transfers: f64 = card.text("current_link_speed")?.split(' ').next()?.parse().ok()?;
        let megabits =
            transfers * 1000.0 * lanes as f64 * if transfers <= 5.0 { 0.8 } else { 0.98 };
        (megabits < 0.8 * f64::from(site.port.megabits)).then(|| {
            let link = site.port.megabits / 1000;
            Finding::new(Level::Warning, "narrow-slot", "a card's PCIe link is slower than its port")
                .seen(format!("{}: {lanes} lanes at {transfers} GT/s, for a {link} Gb/s link", site.name))
                .fix("seat the card again, or move it to a wider or faster slot; `lspci -vv` shows what both can do")
        })
    };
    facts.usable_ports().filter_map(finding).collect()
}
