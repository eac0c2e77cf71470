//! The priority that an adapter gives to Weft's packets, and whether that is lossless.

use super::{Flow, Trust};

/// What decides the priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Dscp,
    /// The entry for RoCE in DCB's application table.
    Application,
    ServiceLevel,
    /// The VLAN's map, from this priority of the kernel's.
    EgressMap(u8),
    /// The kernel's priority for the traffic class, as it is.
    TypeOfService,
    /// The port goes by VLAN tags, and the frames have none.
    Untagged,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    Pfc,
    GlobalPause,
    /// The port has PFC, but not for Weft's priority.
    OutsidePfc,
    /// The port has PFC for that priority, and the switch says that it has not.
    NotAtSwitch,
    None,
    Unknown,
}

impl Flow {
    pub(super) fn has_driver(&self, names: &[&str]) -> bool {
        self.driver.as_deref().is_some_and(|driver| names.contains(&driver))
    }

    /// `None` if too little is known of the port or its driver.
    pub(super) fn priority(&self) -> Option<(u8, Source)> {
        let Self { qos, class, .. } = self;
        let by_dscp = qos.trust? == Trust::Dscp && !class.is_roce_v1;
        let mapped = qos.dscp.get(&class.dscp()).filter(|_| by_dscp).map(|&it| (it, Source::Dscp));
        let by_type = (kernel_priority(class.traffic_class), Source::TypeOfService);
        let through_vlan = |(priority, source): (u8, Source)| match &class.vlan {
            Some(vlan) => {
                (vlan.egress.get(&priority.into()).map_or(0, |&it| it), Source::EgressMap(priority))
            }
            None => (priority, source),
        };
        let by_application = qos.roce_priority.map(|priority| (priority, Source::Application));
        match self.driver.as_deref().unwrap_or_default() {
            // The firmware's own map stands where the kernel has no entry.
            "mlx5_core" if by_dscp => mapped.or(Some((class.dscp() >> 3, Source::Dscp))),
            "mlx5_core" | "mlx4_core" | "qede" if class.vlan.is_none() => {
                Some((0, Source::Untagged))
            }
            "mlx5_core" | "mlx4_core" => Some(match class.service_level {
                Some(level) => (level & 7, Source::ServiceLevel),
                None => through_vlan(by_type),
            }),
            // irdma ignores the service level. The map that ice starts with depends on the card.
            "ice" if by_dscp => mapped.map(through_vlan),
            "ice" => Some(through_vlan(by_type)),
            "bnxt_en" => mapped.or(by_application),
            "qede" => by_application,
            _ => mapped,
        }
    }

    pub(super) fn protection(&self) -> Protection {
        let priority = self.priority().map(|(priority, _)| priority);
        match (self.qos.pfc.filter(|pfc| !pfc.is_empty()), priority) {
            // An adapter that has PFC on ignores its setting for global pause.
            (Some(_), None) => Protection::Unknown,
            (Some(pfc), Some(ours)) if !pfc.has(ours) => Protection::OutsidePfc,
            (Some(_), Some(ours)) if self.qos.switch_pfc.is_some_and(|its| !its.has(ours)) => {
                Protection::NotAtSwitch
            }
            (Some(_), Some(_)) => Protection::Pfc,
            (None, _) if self.qos.pause == Some(true) => Protection::GlobalPause,
            (None, _) if self.qos.pfc.is_some() => Protection::None,
            // A virtual function cannot see how its physical port is set up.
            (None, _) => Protection::Unknown,
        }
    }

    /// Such as `DSCP 26 in priority 3, lossless by PFC`.
    pub fn summary(&self) -> String {
        let mark = match self.class.is_roce_v1 {
            true => "RoCE v1".to_owned(),
            false => format!("DSCP {}", self.class.dscp()),
        };
        let priority = self.priority().map(|(priority, _)| format!(" in priority {priority}"));
        let protection = match self.protection() {
            Protection::Pfc => "lossless by PFC",
            Protection::GlobalPause => "lossless by global pause",
            Protection::OutsidePfc | Protection::NotAtSwitch | Protection::None => "lossy",
            Protection::Unknown => "not known to be lossless",
        };
        format!("{mark}{}, {protection}", priority.unwrap_or_default())
    }

    /// Such as `trust DSCP, PFC on for priority 3, global pause off`.
    pub fn setup(&self) -> String {
        let known = [
            self.qos
                .trust
                .map(|it| format!("trust {}", if it == Trust::Pcp { "PCP" } else { "DSCP" })),
            Some(self.qos.pfc.map_or("PFC not readable".to_owned(), |it| format!("PFC {it}"))),
            self.qos
                .pause
                .map(|is_on| format!("global pause {}", if is_on { "on" } else { "off" })),
            self.qos.ecn.map(|ecn| format!("ECN {ecn}")),
            self.class.vlan.as_ref().map(|vlan| format!("VLAN {}", vlan.interface)),
        ];
        known.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

/// Linux's `rt_tos2priority`, which goes by the old bits for delay and throughput, and not by DSCP.
fn kernel_priority(traffic_class: u8) -> u8 {
    [0, 2, 6, 4][usize::from(traffic_class >> 3 & 3)]
}
