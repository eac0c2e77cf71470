//! Settings that are wrong, or that rule out what the host has.

use weft_transport::rdma::choice::why_unusable;

use super::{Check, Facts};
use crate::finding::{Finding, Level};

pub const CHECKS: &[Check] = &[invalid, ignored, ruled_out, nothing_left];

fn invalid(facts: &Facts) -> Vec<Finding> {
    let finding = |error: &String| {
        Finding::new(
            Level::Fault,
            "invalid-setting",
            "a setting is not valid, so no job will start",
        )
        .seen(error)
        .fix("correct it or unset it; `weft info` describes every setting")
    };
    facts.settings_error.iter().map(finding).collect()
}

fn ignored(facts: &Facts) -> Vec<Finding> {
    let finding = |note: &String| {
        Finding::new(Level::Note, "ignored-setting", "a setting has no effect").seen(note)
    };
    facts.settings.notes.iter().map(finding).collect()
}

fn ruled_out(facts: &Facts) -> Vec<Finding> {
    let fabric = &facts.report.fabric;
    let mut reasons = match why_unusable(&facts.found) {
        None => why_unusable(&facts.report.inventory()).unwrap_or_default(),
        Some(_) => Vec::new(),
    };
    if reasons.is_empty() && facts.usable_ports().next().is_none() {
        let left_out = fabric.adapters.iter().filter(|it| it.is_up && !it.is_allowed);
        reasons.extend(left_out.map(|it| format!("WEFT_RDMA_DEVICE leaves out {}", it.name)));
    }
    if reasons.is_empty() || fabric.ready().next().is_some() {
        return Vec::new();
    }
    vec![
        Finding::new(
            facts.level_of_loss(),
            "ruled-out",
            "the settings rule out every working port",
        )
        .seen_all(reasons)
        .fix("correct or unset the setting; Weft chooses device, GID and partition by itself"),
    ]
}

fn nothing_left(facts: &Facts) -> Vec<Finding> {
    let transports = facts.settings.general.transports;
    if facts.has_devices() || !transports.rdma || transports.tcp {
        return Vec::new();
    }
    vec![
        Finding::new(Level::Fault, "no-transport", "this host cannot reach another")
            .seen("the settings allow RDMA but not TCP, and there is no RDMA device")
            .fix("add tcp to WEFT_TRANSPORTS, or load the adapter's driver"),
    ]
}
