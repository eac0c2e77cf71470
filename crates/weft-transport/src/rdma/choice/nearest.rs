//! Which of its host's ports a rank prefers.

use std::cmp::Reverse;

use weft_verbs::inventory::{Inventory, Protocol};

use super::{Host, UsablePort, address_order, sort_ports};

/// Whether a port is worth using beside a faster one. One of under half the speed would add little,
/// and is probably the management network.
pub fn is_rail_beside(megabits: u32, fastest: u32) -> bool {
    megabits.saturating_mul(2) >= fastest
}

/// The queue pairs that a pair of ranks stripes over on a port with so many cables. A bond hashes
/// each to one member, so it takes more than one for each to use them all.
pub fn queue_pairs(links: u8) -> usize {
    if links > 1 { 4 } else { 1 }
}

/// Lower is better. The first field says that the port has only unlikely addresses.
fn quality(usable: &UsablePort) -> Option<(bool, Reverse<u32>, Protocol)> {
    let (is_unlikely, protocol, _) = usable.port.addresses.iter().map(address_order).min()?;
    Some((is_unlikely, Reverse(usable.port.megabits), protocol))
}

/// The ports that carry a job's data while all is well, best first.
pub fn rails_of(inventory: &Inventory) -> Vec<UsablePort<'_>> {
    let (mut ports, _) = sort_ports(Host { name: "", inventory });
    ports.sort_by_key(quality);
    let is_unlikely = |port: &UsablePort| quality(port).map(|(is_unlikely, ..)| is_unlikely);
    if let Some(&best) = ports.first() {
        ports.retain(|it| {
            is_rail_beside(it.port.megabits, best.port.megabits)
                && is_unlikely(it) == is_unlikely(&best)
        });
    }
    ports
}

/// A rank's own port, and then another rail if the host has one.
///
/// Its own is the nearest of the best ports, and ranks with several such take them in turn by their
/// `index` on the host. Every rank also has the host's first rail, so that any two have one in common
/// even where each rail is a network of its own.
pub fn ports_of_rank(
    inventory: &Inventory,
    index: u32,
    mut distance: impl FnMut(&str) -> u32,
) -> Vec<UsablePort<'_>> {
    let ports = rails_of(inventory);
    let Some(&first) = ports.first() else { return ports };
    let equals = &ports[..ports.partition_point(|port| quality(port) == quality(&first))];
    let own = equals[nearest(equals, index, |port| distance(port.device))];
    let other = ports.iter().find(|port| port.position != own.position);
    [own].into_iter().chain(other.copied()).collect()
}

/// The position of the nearest of some `adapters`. Ranks take equally near ones in turn.
pub fn nearest<T>(adapters: &[T], index: u32, distance: impl FnMut(&T) -> u32) -> usize {
    if adapters.len() < 2 {
        return 0;
    }
    let distances: Vec<_> = adapters.iter().map(distance).collect();
    let is_nearest = |&position: &usize| Some(&distances[position]) == distances.iter().min();
    let nearest: Vec<_> = (0..adapters.len()).filter(is_nearest).collect();
    nearest[turn_of(index as usize, nearest.len())]
}

/// The sum of the index's digits in base `count`. Unlike a remainder it is also even over every
/// second or fourth rank, which is what a socket gets when ranks are dealt to the sockets in turn.
fn turn_of(index: usize, count: usize) -> usize {
    let shifted = std::iter::successors(Some(index), |&rest| {
        (rest >= count && count > 1).then(|| rest / count)
    });
    shifted.sum::<usize>() % count
}
