//! A host's report, for a terminal.

use std::fmt;

use weft_pmi::printable;
use weft_transport::rdma::choice::port_obstacle;
use weft_verbs::inventory::{LinkLayer, Port, PortState, Protocol};

use super::fabric::Fabric;
use super::gpu::{Distance, Gpu};
use super::{Device, Opened, Report};
use crate::finding;
use crate::words::{list, size};

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "host       {}, Linux {}", self.host, self.kernel)?;
        if self.devices.is_empty() && self.fabric.is_empty() {
            writeln!(f, "devices    no RDMA device; jobs use shared memory and TCP")?;
        }
        let of_verbs = self.devices.iter().filter(|it| !self.fabric.has_efa(&it.adapter.name));
        { of_verbs }.try_for_each(|device| write_device(f, device))?;
        write_fabric(f, &self.fabric)?;
        for flow in &self.flow_control {
            writeln!(
                f,
                "RoCE       {} on {}: {}",
                flow.port,
                printable(&flow.interface),
                flow.summary()
            )?;
            writeln!(f, "           {}", printable(&flow.setup()))?;
        }
        self.gpus.iter().try_for_each(|gpu| write_gpu(f, gpu))?;
        let memlock = self.memlock.map_or("unlimited".to_owned(), size);
        let files = self.open_files.map_or("unlimited".to_owned(), |files| files.to_string());
        writeln!(f, "limits     locked memory {memlock}, open files {files}")?;
        for library in &self.libraries {
            match &library.error {
                None => {
                    let path = library.path.as_ref().unwrap_or(&library.name);
                    writeln!(f, "library    {}", printable(path))?
                }
                Some(_) => writeln!(f, "library    {} cannot be loaded", library.name)?,
            }
        }
        let providers =
            if self.providers.is_empty() { "none".to_owned() } else { self.providers.join(" ") };
        writeln!(f, "providers  {providers}")?;
        finding::write_all(f, &self.findings)
    }
}

fn write_fabric(f: &mut fmt::Formatter, fabric: &Fabric) -> fmt::Result {
    for adapter in &fabric.adapters {
        let state = match (adapter.is_allowed, adapter.is_up) {
            (false, _) => "left out by WEFT_RDMA_DEVICE",
            (_, false) => "down",
            _ => "active",
        };
        write!(f, "fabric     {}, {}, {state}", printable(&adapter.name), adapter.kind)?;
        if adapter.is_up && adapter.megabits > 0 {
            write!(f, ", {} Gb/s", f64::from(adapter.megabits) / 1000.0)?;
        }
        writeln!(f)?;
    }
    let Some(release) = &fabric.release else { return Ok(()) };
    match fabric.provider.as_ref().filter(|_| fabric.is_used()) {
        Some(provider) => {
            writeln!(f, "libfabric  {release}, provider {provider}, on {}", list(&fabric.domains))
        }
        None => writeln!(f, "libfabric  {release}, unused"),
    }
}

fn write_gpu(f: &mut fmt::Formatter, gpu: &Gpu) -> fmt::Result {
    match &gpu.cuda {
        Some(cuda) => writeln!(f, "GPU        {}, {}, {}", gpu.slot, cuda.name, size(cuda.memory))?,
        None => writeln!(f, "GPU        {}, not available to this process", gpu.slot)?,
    }
    let way = match gpu.distance {
        None => return Ok(()),
        Some(Distance::Switch) => "on the same PCIe switch",
        Some(Distance::Processor) => "on the same NUMA node",
        Some(Distance::Interconnect) => "on another NUMA node",
    };
    writeln!(f, "  nearest  {}, {way}", list(&gpu.adapters))
}

fn write_device(f: &mut fmt::Formatter, device: &Device) -> fmt::Result {
    write!(f, "device     {}", device.adapter.name)?;
    for (label, value) in [("driver", &device.driver), ("firmware", &device.firmware)] {
        value.iter().try_for_each(|value| write!(f, ", {label} {value}"))?;
    }
    writeln!(f)?;
    if let Some(obstacle) = &device.adapter.obstacle {
        writeln!(f, "  unused   {}", obstacle.cause)?;
    }
    if let Some(opened) = &device.opened {
        write!(f, "  limits   {} requests a queue", opened.queue_depth)?;
        for (limit, noun) in [(opened.queue_pairs, "queue pairs"), (opened.regions, "regions")] {
            limit.iter().try_for_each(|limit| write!(f, ", {limit} {noun}"))?;
        }
        let no = if opened.has_shared_receives { "" } else { "no " };
        writeln!(f, ", {no}shared receive queues")?;
    }
    device.adapter.ports.iter().try_for_each(|port| write_port(f, port, device.opened.as_ref()))
}

fn write_port(f: &mut fmt::Formatter, port: &Port, opened: Option<&Opened>) -> fmt::Result {
    let link = match port.link {
        LinkLayer::InfiniBand => "InfiniBand",
        LinkLayer::Ethernet => "Ethernet",
        LinkLayer::Other => "unknown link",
    };
    write!(f, "  port {:<3} {link}", port.number)?;
    match port_obstacle(port) {
        Some(obstacle) => write!(f, ", unused: {}", obstacle.cause)?,
        None => write!(f, ", active")?,
    }
    if port.state == PortState::Active && port.megabits > 0 {
        write!(f, ", {} Gb/s", f64::from(port.megabits) / 1000.0)?;
    }
    if let Some(open) =
        opened.and_then(|all| all.ports.iter().find(|open| open.number == port.number))
    {
        write!(f, ", MTU {}", open.mtu)?;
        if port.link == LinkLayer::InfiniBand {
            let header = if open.needs_route_header { ", needs a global route header" } else { "" };
            write!(f, ", LID {}{header}", open.lid)?;
        }
        if open.message_bytes > 0 {
            write!(f, ", requests up to {}", size(open.message_bytes.into()))?;
        }
    }
    writeln!(f)?;
    for address in &port.addresses {
        match address.protocol {
            Protocol::Iwarp => writeln!(f, "           address {}, iWARP", address.ip())?,
            protocol => {
                writeln!(f, "           GID {} {}, {protocol}", address.index, address.ip())?
            }
        }
    }
    if !port.partitions.is_empty() {
        writeln!(f, "           P_Keys {}", port.partition_keys())?;
    }
    Ok(())
}
