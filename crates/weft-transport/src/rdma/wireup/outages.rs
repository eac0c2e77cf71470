//! The paths that a pair of ranks has lost, and the warning for each change.

use weft_diagnostic::{PathChange, Port, Warning, outage_suffix};
use weft_verbs::inventory::{Inventory, PortState};

use super::path::{Hosts, port_of};
use crate::link::{Events, LinkFailure};
use crate::rdma::messages::PathConfig;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Unreported,
    Reported,
    Over,
}

struct PathOutage {
    config: PathConfig,
    hosts: Hosts,
    symptom: String,
    /// The port that was down when the outage began, with its host.
    down_port: Option<Port>,
    count: u32,
    stage: Stage,
}

/// The latest outage of each pair of ports that has had one.
#[derive(Default)]
pub struct Outages(Vec<PathOutage>);

impl Outages {
    /// Does nothing if the path is already down.
    pub fn begin(&mut self, config: &PathConfig, symptom: String, hosts: &Hosts) {
        if self.lost().any(|lost| lost.has_same_ports(config)) {
            return;
        }
        let earlier = self.0.extract_if(.., |outage| outage.config.has_same_ports(config)).last();
        self.0.push(PathOutage {
            config: config.clone(),
            hosts: hosts.clone(),
            symptom,
            down_port: None,
            count: earlier.map_or(1, |earlier| earlier.count + 1),
            stage: Stage::Unreported,
        });
    }

    pub fn lost(&self) -> impl Iterator<Item = &PathConfig> {
        self.0.iter().filter(|outage| outage.stage != Stage::Over).map(|outage| &outage.config)
    }

    /// The lowest failure count among the paths that are down. `None` if all are up.
    pub fn least_count(&self) -> Option<u32> {
        self.0.iter().filter(|outage| outage.stage != Stage::Over).map(|outage| outage.count).min()
    }

    /// Finds the port, if any, that is down in each new outage.
    pub fn explain(&mut self, hosts: &Hosts, inventories: [&Inventory; 2]) {
        for outage in self.0.iter_mut().filter(|outage| outage.stage == Stage::Unreported) {
            outage.down_port = (0..2).find_map(|side| {
                let end = &outage.config.ends[side];
                let port = port_of(end, inventories[side]);
                port.is_none_or(|port| port.state != PortState::Active)
                    .then(|| hosts.port(&outage.config, side))
            });
        }
    }

    /// Reports the new outages, now that another rail is known to work.
    pub fn report_failovers(&mut self, events: &mut impl Events) {
        for outage in self.0.iter_mut().filter(|outage| outage.stage == Stage::Unreported) {
            outage.stage = Stage::Reported;
            events.warning(match outage.down_port.clone() {
                Some(port) => Warning::Port { port, is_up: false, outage: outage.count },
                None => outage.warning(PathChange::FailedOver { symptom: outage.symptom.clone() }),
            });
        }
    }

    /// Counts the new outages as reported, and returns the reason that there is no path.
    pub fn report_no_path(&mut self, named: &PathConfig) -> Option<LinkFailure> {
        for outage in self.0.iter_mut().filter(|outage| outage.stage == Stage::Unreported) {
            outage.stage = Stage::Reported;
        }
        let outage = self.0.iter().find(|outage| outage.config.has_same_ports(named))?;
        let cause = match &outage.down_port {
            Some(port) => format!("{port} is down"),
            None => outage.symptom.clone(),
        };
        let (path, number) = (outage.hosts.describe(&outage.config), outage_suffix(outage.count));
        let reason = format!("the path from {path} failed: {cause}; no other works{number}").into();
        // One pair may lose different paths in the same way, and each is to be reported.
        let ports = if outage.down_port.is_some() { String::new() } else { outage.config.ports() };
        let cause = format!("{ports} {cause}{number}");
        Some(LinkFailure { reason, cause, is_unexpected: true, is_transient: true })
    }

    /// Records that a path works. False if it was not down.
    pub fn end(&mut self, config: &PathConfig, events: &mut impl Events) -> bool {
        let unreported = self.0.iter().filter(|outage| outage.stage == Stage::Unreported).count();
        let Some(outage) = self.find_lost(config) else { return false };
        match (outage.stage, outage.down_port.clone()) {
            (Stage::Reported, Some(port)) => {
                events.warning(Warning::Port { port, is_up: true, outage: outage.count })
            }
            (Stage::Reported, None) => events.warning(outage.warning(PathChange::Restored)),
            _ if unreported == 1 => events
                .warning(outage.warning(PathChange::Flapped { symptom: outage.symptom.clone() })),
            _ => {}
        }
        outage.stage = Stage::Over;
        true
    }

    /// Stops waiting for a path whose ports a better one has taken.
    pub fn discard(&mut self, config: &PathConfig) {
        if let Some(outage) = self.find_lost(config) {
            outage.stage = Stage::Over;
        }
    }

    fn find_lost(&mut self, config: &PathConfig) -> Option<&mut PathOutage> {
        let mut lost = self.0.iter_mut().filter(|outage| outage.stage != Stage::Over);
        lost.find(|outage| outage.config.has_same_ports(config))
    }
}

impl PathOutage {
    fn warning(&self, change: PathChange) -> Warning {
        self.hosts.warning(&self.config, change, self.count)
    }
}
