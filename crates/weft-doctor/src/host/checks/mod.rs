//! The findings that a host can show by itself. Each check is a function in one of these tables.

mod devices;
mod fabrics;
mod gpus;
mod limits;
mod named;
mod network;
mod ports;
mod settings;

use super::Report;
use super::facts::Facts;
use crate::finding::{self, Finding};

/// A check names the device or port in its evidence, so that like findings can be joined.
type Check = fn(&Facts) -> Vec<Finding>;

const TABLES: [&[Check]; 8] = [
    settings::CHECKS,
    named::CHECKS,
    devices::CHECKS,
    ports::CHECKS,
    fabrics::CHECKS,
    network::CHECKS,
    limits::CHECKS,
    gpus::CHECKS,
];

pub fn judge(facts: Facts) -> Report {
    let findings = finding::merge(TABLES.into_iter().flatten().flat_map(|check| check(&facts)));
    Report { uses_rdma: facts.uses_rdma(), findings, ..facts.report }
}
