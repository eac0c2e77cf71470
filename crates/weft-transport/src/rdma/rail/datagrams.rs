//! The datagram queue pairs of a rail, which share its completion queues.

use weft_settings::rdma::Rdma as Settings;
use weft_verbs::inventory::Adapter;
use weft_verbs::{Device, Service};

use super::Rail;
use crate::rdma::choice::{self, UsablePort};
use crate::rdma::datagram::{DatagramPort, DatagramQueue, PublishedPort};
use crate::rdma::queue_pairs::InlineLimit;
use crate::rdma::sizes::DatagramSizes;

impl<D: Device> Rail<D> {
    /// Makes and starts a queue pair on one of the device's ports. `None` if it refuses.
    pub fn add_datagram_port(
        &mut self,
        usable: &UsablePort,
        q_key: u32,
        settings: &Settings,
        memlock: Option<u64>,
    ) -> Option<&DatagramPort<D>> {
        let port_limits = self.port_limits(usable.port.number).ok()?;
        let (device, limits) = (&self.device, self.device.limits());
        let published = PublishedPort::new(usable, port_limits)?;
        let sizes =
            DatagramSizes::fitting(memlock, limits.queue_depth.min(limits.completion_entries / 4))?;
        let entries = sizes.send_depth + sizes.receives;
        let reserved = self.completions.reserve(device, entries).ok()?;
        let make = || {
            let depths = (sizes.send_depth, sizes.receives);
            let queues = (self.completions.queue(reserved), None);
            let pair =
                InlineLimit::default().create(device, Service::Datagram, depths, queues).ok()?;
            let (runtime, mtu) = (self.registrar.runtime.clone(), published.mtu as usize);
            let queue =
                DatagramQueue::new((device, runtime), pair, sizes, mtu, self.receive_access)
                    .ok()?;
            let mut port = DatagramPort::new(queue, published, q_key);
            port.update(device, Some((usable.port, port_limits)), settings);
            port.restart(device);
            port.queue.is_running.then_some(port)
        };
        let Some(port) = make() else {
            self.completions.unreserve((reserved, entries));
            return None;
        };
        self.datagram_ports.push(port);
        self.datagram_ports.last()
    }

    pub fn datagram_ports(&self) -> &[DatagramPort<D>] {
        &self.datagram_ports
    }

    #[inline]
    pub fn datagram_port(&mut self, number: u8) -> Option<(&D, &mut DatagramPort<D>)> {
        let port = self.datagram_ports.iter_mut().find(|it| it.published.port.number == number)?;
        (!self.has_failed).then_some((&self.device, port))
    }

    #[inline]
    pub fn peek_datagram_port(&self, number: u8) -> Option<&DatagramPort<D>> {
        self.datagram_ports.iter().find(|it| it.published.port.number == number && !self.has_failed)
    }

    /// Takes the state of the ports from the device's entry in a new inventory.
    pub fn update_datagram_ports(&mut self, adapter: Option<&Adapter>, settings: &Settings) {
        for port in &mut self.datagram_ports {
            let mut listed = adapter.into_iter().flat_map(|adapter| &adapter.ports);
            let listed = listed.find(|listed| listed.number == port.published.port.number);
            let usable = listed.filter(|listed| choice::port_obstacle(listed).is_none());
            let usable = usable.and_then(|it| Some((it, self.device.port_limits(it.number).ok()?)));
            port.update(&self.device, usable, settings);
        }
    }
}
