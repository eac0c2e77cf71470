//! Lists this host's devices at start-up, and decides whether RDMA can be of use.

use std::time::Duration;

use weft_diagnostic::{Explanation, Label};
use weft_settings::{Settings, rdma};
use weft_verbs::Verbs;
use weft_verbs::inventory::{Inventory, LinkLayer, Port, PortState};

use super::choice;
use crate::link::LinkFailure;

/// A subnet manager that is running activates a new link within seconds.
const MANAGER_WAIT: Duration = Duration::from_secs(5);
const MANAGER_POLLS: u32 = 25;

/// The devices as they are now, less what the settings rule out.
pub fn take(verbs: &mut impl Verbs, settings: &rdma::Rdma, with_all_partitions: bool) -> Inventory {
    let is_whole = with_all_partitions || settings.rdma_pkey.is_some();
    choice::restrict(if is_whole { verbs.inventory() } else { verbs.brief_inventory() }, settings)
}

/// Whether a host's peers must list all their partitions to find one that they share with it.
pub fn is_partitioned(inventory: &Inventory) -> bool {
    ports(inventory)
        .any(|port| !port.partitions.is_empty() && !port.starts_with_default_partition())
}

/// The inventory at the start of a job. Fails if no port is usable and none could become so, or if
/// there is no TCP to carry the job until then.
pub fn first_inventory(
    verbs: &mut impl Verbs,
    settings: &Settings,
) -> Result<Inventory, LinkFailure> {
    let mut take = || take(verbs, &settings.rdma, false);
    let mut inventory = take();
    if inventory.devices.is_empty() {
        return Err(LinkFailure::new(
            "there is no RDMA device",
            settings.rdma.rdma_device.names_any(),
        ));
    }
    // A spare port with no subnet manager would delay every job, so this waits only if no port is
    // usable.
    for _ in 0..MANAGER_POLLS {
        if why_unusable(&inventory).is_none() || !ports(&inventory).any(awaits_manager) {
            break;
        }
        std::thread::sleep(MANAGER_WAIT / MANAGER_POLLS);
        inventory = take();
    }
    let may_wait = settings.general.transports.tcp
        && ports(&inventory).any(|port| port.link != LinkLayer::Other);
    match why_unusable(&inventory) {
        Some(reason) if !may_wait => Err(LinkFailure::new(reason, true)),
        _ => Ok(inventory),
    }
}

/// If no port is usable: a line for each obstacle, and then one for each different fix.
pub fn why_unusable(inventory: &Inventory) -> Option<Explanation> {
    let obstacles = choice::obstacles_if_unusable(inventory)?;
    let skipped = obstacles.iter().map(|(what, why)| format!("{what}: {}", why.cause));
    let mut fixes = Vec::new();
    for (_, why) in &obstacles {
        if !fixes.contains(&why.fix) {
            fixes.push(why.fix.clone());
        }
    }
    let unusable = Explanation::new("no port is usable");
    Some(unusable.with_each(Label::Skipped, skipped).with_each(Label::Fix, fixes))
}

/// The ports of the devices that this process could open.
fn ports(inventory: &Inventory) -> impl Iterator<Item = &Port> {
    let devices = inventory.devices.iter().filter(|device| device.obstacle.is_none());
    devices.flat_map(|device| &device.ports)
}

fn awaits_manager(port: &Port) -> bool {
    (port.link, port.state, &port.obstacle) == (LinkLayer::InfiniBand, PortState::Inactive, &None)
}
