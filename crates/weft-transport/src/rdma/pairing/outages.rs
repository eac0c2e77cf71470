//! The paths that a pair has lost, and the line that reports each change.
//!
//! The launcher shows equal lines once. So a line holds nothing that differs between the ranks of
//! two hosts. One about a port that is down does not name the other host, and the rest are marked
//! for merging with those of other hosts. A path's second outage is numbered, or it would be taken
//! for the first.

use weft_verbs::inventory::{Inventory, PortState};

use super::path::{Hosts, port_of};
use crate::link::{Events, Failure};
use crate::rdma::messages::Trial;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Unreported,
    Reported,
    Over,
}

struct Outage {
    trial: Trial,
    hosts: Hosts,
    symptom: String,
    /// The port that was down when the outage began, with its host.
    down_port: Option<String>,
    count: u32,
    stage: Stage,
}

/// The latest outage of each pair of ports that has had one.
#[derive(Default)]
pub struct Outages(Vec<Outage>);

impl Outages {
    /// Does nothing if the path is lost already.
    pub fn begin(&mut self, trial: &Trial, symptom: String, hosts: &Hosts) {
        if self.lost().any(|lost| lost.has_same_ports(trial)) {
            return;
        }
        let earlier = self.0.extract_if(.., |outage| outage.trial.has_same_ports(trial)).last();
        self.0.push(Outage {
            trial: trial.clone(),
            hosts: hosts.clone(),
            symptom,
            down_port: None,
            count: earlier.map_or(1, |earlier| earlier.count + 1),
            stage: Stage::Unreported,
        });
    }

    pub fn lost(&self) -> impl Iterator<Item = &Trial> {
        self.0.iter().filter(|outage| outage.stage != Stage::Over).map(|outage| &outage.trial)
    }

    /// How often the steadiest of the lost paths has failed. `None` if none is lost.
    pub fn least_count(&self) -> Option<u32> {
        self.0.iter().filter(|outage| outage.stage != Stage::Over).map(|outage| outage.count).min()
    }

    /// Looks for the port that is behind each new outage.
    pub fn explain(&mut self, hosts: &Hosts, inventories: [&Inventory; 2]) {
        for outage in self.0.iter_mut().filter(|outage| outage.stage == Stage::Unreported) {
            outage.down_port = (0..2).find_map(|side| {
                let end = &outage.trial.ends[side];
                let port = port_of(end, inventories[side]);
                port.is_none_or(|port| port.state != PortState::Active)
                    .then(|| format!("{} {} port {}", hosts.names[side], end.device, end.port))
            });
        }
    }

    /// Reports the new outages, now that another rail is known to work.
    pub fn report_detours(&mut self, events: &mut impl Events) {
        for outage in self.0.iter_mut().filter(|outage| outage.stage == Stage::Unreported) {
            outage.stage = Stage::Reported;
            let detour = format!("its traffic moves to another rail{}", outage.number());
            events.warning(match &outage.down_port {
                Some(port) => format!("{port} is down; {detour}"),
                None => outage.about_path(&format!("failed: {}; {detour}", outage.symptom)),
            });
        }
    }

    /// Counts the new outages as reported, and returns the reason that there is no path.
    pub fn report_isolation(&mut self, first_lane: &Trial) -> Option<Failure> {
        for outage in self.0.iter_mut().filter(|outage| outage.stage == Stage::Unreported) {
            outage.stage = Stage::Reported;
        }
        let outage = self.0.iter().find(|outage| outage.trial.has_same_ports(first_lane))?;
        let cause = match &outage.down_port {
            Some(port) => format!("{port} is down"),
            None => outage.symptom.clone(),
        };
        let (path, number) = (outage.hosts.describe(&outage.trial), outage.number());
        let reason = format!("the path from {path} failed: {cause}; no other works{number}");
        // One pair may lose different paths in the same way, and each loss is news.
        let ports = if outage.down_port.is_some() { String::new() } else { outage.trial.ports() };
        let cause = format!("{ports} {cause}{number}");
        Some(Failure { reason, cause, surprising: true, is_transient: true })
    }

    /// Takes the news that a path works. False if it was not lost.
    pub fn end(&mut self, trial: &Trial, events: &mut impl Events) -> bool {
        let unreported = self.0.iter().filter(|outage| outage.stage == Stage::Unreported).count();
        let Some(outage) = self.find_lost(trial) else { return false };
        let (symptom, number) = (&outage.symptom, outage.number());
        match (outage.stage, &outage.down_port) {
            (Stage::Reported, Some(port)) => {
                events.warning(format!("{port} is up, and in use again{number}"))
            }
            (Stage::Reported, None) => {
                events.warning(outage.about_path(&format!("is in use again{number}")))
            }
            _ if unreported == 1 => events.warning(outage.about_path(&format!(
                "failed, and works again: {symptom}{number}\n  \
                 cause    the link flapped, or the network loses packets under load\n  \
                 fix      check the cable; on Ethernet, turn on PFC or ECN in the switches, and \
                 set WEFT_RDMA_TRAFFIC_CLASS to the class that they keep lossless"
            ))),
            _ => {}
        }
        outage.stage = Stage::Over;
        true
    }

    /// Stops waiting for a path whose ports a better one has taken.
    pub fn dismiss(&mut self, trial: &Trial) {
        if let Some(outage) = self.find_lost(trial) {
            outage.stage = Stage::Over;
        }
    }

    fn find_lost(&mut self, trial: &Trial) -> Option<&mut Outage> {
        let mut lost = self.0.iter_mut().filter(|outage| outage.stage != Stage::Over);
        lost.find(|outage| outage.trial.has_same_ports(trial))
    }
}

impl Outage {
    fn number(&self) -> String {
        if self.count == 1 { String::new() } else { format!(" (outage {})", self.count) }
    }

    fn about_path(&self, change: &str) -> String {
        self.hosts.warning(&self.trial, change)
    }
}
