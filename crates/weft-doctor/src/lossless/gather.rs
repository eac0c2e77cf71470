//! Reads how a host's RoCE ports are set up, and how Weft marks its packets there.

use std::path::Path;

use netlink_sys::{Socket, SocketAddr, protocols::NETLINK_ROUTE};
use weft_counters::{ethtool, physical_interfaces};
use weft_settings::rdma::{Connect, Rdma as Settings};
use weft_transport::rdma::choice::{self, UsablePort};
use weft_verbs::inventory::{Inventory, Protocol};

use super::{Class, Flow, Qos, Trust, Vlan, netlink};
use crate::host::Tree;

/// What the kernel tells that is not in a file.
pub trait Kernel {
    /// The reply to one request.
    fn rtnetlink(&self, request: &[u8]) -> Option<Vec<u8>>;
    fn has_global_pause(&self, interface: &str) -> Option<bool>;
}

pub struct Linux;

impl Kernel for Linux {
    fn rtnetlink(&self, request: &[u8]) -> Option<Vec<u8>> {
        let socket = Socket::new(NETLINK_ROUTE).ok()?;
        socket.send_to(request, &SocketAddr::new(0, 0), 0).ok()?;
        // The reply is queued by the time that the request returns.
        socket.set_non_blocking(true).ok()?;
        Some(socket.recv_from_full().ok()?.0)
    }

    fn has_global_pause(&self, interface: &str) -> Option<bool> {
        ethtool::has_global_pause(interface).ok()
    }
}

/// One flow for each cable of each usable RoCE port. `inventory` is what the settings allow.
pub fn gather(
    root: &Path,
    kernel: &impl Kernel,
    inventory: &Inventory,
    settings: &Settings,
) -> Vec<Flow> {
    let rails = choice::rails_of(inventory);
    let flows = |usable: UsablePort| {
        let is_spare = !rails.iter().any(|rail| rail.position == usable.position);
        let (interface, class) = class_of(root, kernel, usable, settings)?;
        let flow = |interface: String| {
            let files = Tree::new(root).at("sys/class/net").at(&interface);
            Flow {
                port: format!("{} port {}", usable.device, usable.port.number),
                driver: files.at("device").driver(),
                is_spare,
                qos: qos_of(&files, kernel, &interface, class.is_roce_v1),
                class: class.clone(),
                interface,
            }
        };
        Some(Vec::from_iter(physical_interfaces(root, &interface).into_iter().map(flow)))
    };
    choice::usable_ports(inventory).into_iter().filter_map(flows).flatten().collect()
}

/// For the address that Weft tries first, with that address's interface. `None` unless the port is
/// that of a RoCE adapter.
fn class_of(
    root: &Path,
    kernel: &impl Kernel,
    UsablePort { device, port, .. }: UsablePort,
    settings: &Settings,
) -> Option<(String, Class)> {
    let address = port.addresses.iter().min_by_key(|address| choice::address_order(address))?;
    let folder = root.join("sys/class/infiniband").join(device);
    let files = Tree::new(&folder);
    // Only a software device names its parent.
    if !matches!(address.protocol, Protocol::RoceV1 | Protocol::RoceV2) || files.has("parent") {
        return None;
    }
    let interface =
        files.text(&format!("ports/{}/gid_attrs/ndevs/{}", port.number, address.index))?;
    let is_roce_v1 = address.protocol == Protocol::RoceV1;
    let forced = weft_verbs::global_traffic_class(&folder, port.number).filter(|_| !is_roce_v1);
    let asked = choice::traffic_class(settings, address.protocol, forced);
    let level = settings.rdma_service_level;
    let class = Class {
        traffic_class: forced.unwrap_or(asked),
        forced_by: forced
            .map(|_| format!("/sys/class/infiniband/{device}/tc/{}/traffic_class", port.number)),
        overridden: forced.filter(|&forced| forced != asked).map(|_| asked),
        service_level: (level != 0 || settings.rdma_connect != Connect::Rdmacm).then_some(level),
        is_roce_v1,
        vlan: netlink::vlan_egress_map(kernel, &interface)
            .map(|egress| Vlan { interface: interface.clone(), egress }),
    };
    Some((interface, class))
}

/// Only NVIDIA's own driver has the folders `ecn` and `qos`, and the latter only on kernels whose DCB
/// knows no DSCP.
fn qos_of(files: &Tree, kernel: &impl Kernel, interface: &str, is_roce_v1: bool) -> Qos {
    let mut qos = netlink::dcb(kernel, interface, is_roce_v1).unwrap_or_default();
    qos.pause = kernel.has_global_pause(interface);
    let is_on = |side, priority| files.number(&format!("ecn/roce_{side}/enable/{priority}"));
    let has_ecn = |&priority: &u8| ["np", "rp"].iter().all(|side| is_on(side, priority) == Some(1));
    qos.ecn = is_on(&"rp", 0).map(|_| (0..8).filter(has_ecn).collect());
    if files.text("qos/trust").as_deref() == Some("dscp") {
        let entry = |line: &str| {
            let mut numbers = line.split_whitespace().map(str::parse);
            Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
        };
        qos.trust = Some(Trust::Dscp);
        qos.dscp =
            files.text("qos/dscp2prio").unwrap_or_default().lines().filter_map(entry).collect();
    }
    qos
}
