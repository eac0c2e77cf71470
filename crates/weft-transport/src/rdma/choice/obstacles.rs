//! Why a port is no use: for its state, or because of a setting.

use weft_settings::Value;
use weft_settings::rdma::Rdma as Settings;
use weft_verbs::inventory::{Address, Inventory, LinkLayer, Obstacle, Port, PortState, Protocol};

const CHANGE_SETTING: &str = "change or unset the setting; `weft info` shows where it comes from";

pub fn port_obstacle(port: &Port) -> Option<Obstacle> {
    let (cause, fix) = match (port.link, port.state) {
        _ if port.obstacle.is_some() => return port.obstacle.clone(),
        (LinkLayer::Other, _) => (
            "it is neither InfiniBand nor Ethernet, and has no reliable connections",
            "EFA needs libfabric, which `weft doctor` checks. For another, such as usNIC, WEFT_TRANSPORTS=shm,tcp ends this warning",
        ),
        (_, PortState::Down) => (
            "the link is down",
            "check the cable and the switch's port, and that the interface is up",
        ),
        (LinkLayer::InfiniBand, PortState::Inactive) => (
            "the link is up but not active",
            "start a subnet manager; for a virtual function, give it a GUID and a link policy on \
             its host",
        ),
        (LinkLayer::Ethernet, PortState::Inactive) => (
            "the link is up but not active",
            "bring its interface up; in a virtual machine, check the hypervisor's RDMA set-up (on \
             ESXi, a VMkernel adapter and a firewall rule for PVRDMA)",
        ),
        _ if port.addresses.is_empty() => {
            ("it has no address", "give its interface one in this network namespace")
        }
        _ => return None,
    };
    Some(Obstacle::new(cause, fix))
}

/// Rules out what the settings forbid.
pub fn restrict(mut inventory: Inventory, settings: &Settings) -> Inventory {
    let allowed = &settings.rdma_device;
    let left_out = || {
        let cause = format!("WEFT_RDMA_DEVICE is {}", allowed.show());
        Some(Obstacle::new(cause, CHANGE_SETTING))
    };
    for device in &mut inventory.devices {
        if !allowed.is_all()
            && !device.ports.iter().any(|port| allowed.allows(&device.name, port.number))
        {
            device.obstacle = left_out();
        }
        for port in &mut device.ports {
            if !allowed.allows(&device.name, port.number) {
                port.obstacle = left_out();
            } else if port_obstacle(port).is_none() {
                port.obstacle = pin(port, settings).map(|why| Obstacle::new(why, CHANGE_SETTING));
            }
        }
    }
    inventory
}

/// Keeps only the GID and the partition that the settings name. If that leaves none, says so.
fn pin(port: &mut Port, settings: &Settings) -> Option<String> {
    if let Some(index) = settings.rdma_gid_index {
        let is_roce =
            |address: &Address| matches!(address.protocol, Protocol::RoceV1 | Protocol::RoceV2);
        let had: Vec<_> = port.addresses.iter().map(|address| address.index.to_string()).collect();
        port.addresses.retain(|address| !is_roce(address) || address.index == index);
        if port.addresses.is_empty() {
            let had = had.join(", ");
            return Some(format!("WEFT_RDMA_GID_INDEX is {index}, and its entries are {had}"));
        }
    }
    let key = settings.rdma_pkey.filter(|_| port.link == LinkLayer::InfiniBand)?;
    let had: Vec<_> = port.partitions.iter().map(|entry| format!("{:#06x}", entry.key)).collect();
    port.partitions.retain(|partition| partition.number() == key.0);
    let had = had.join(", ");
    (port.partitions.is_empty())
        .then(|| format!("WEFT_RDMA_PKEY is {}, and its P_Keys are {had}", key.show()))
}
