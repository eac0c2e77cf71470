//! Which listings still hold, where a report shows one host at several times.

use super::listing::{Device, Listing, Port};
use super::thread::Age;

/// A port that was not active, and is in a newer listing.
pub struct Mended {
    /// Such as `mlx5_0 port 1`.
    pub port: String,
    /// That of the newer listing.
    pub since: Age,
}

/// Drops what a newer listing contradicts. Within one mail, the later listing is the newer.
pub fn settle(listings: Vec<Listing>) -> (Vec<Listing>, Vec<Mended>) {
    let mut newest_first: Vec<_> = listings.into_iter().enumerate().rev().collect();
    newest_first.sort_by_key(|(_, listing)| listing.age);
    let (mut current, mut mended): (Vec<(usize, Listing)>, _) = (Vec::new(), Vec::new());
    for (place, old) in newest_first {
        // Of several hosts with no GUIDs, one that is unchanged is taken for this one.
        let is_repeated = current.iter().any(|(_, new)| new.devices == old.devices);
        let newer = current.iter_mut().find(|(_, new)| !is_repeated && contradicts(new, &old));
        let Some((_, new)) = newer else {
            current.push((place, old));
            continue;
        };
        for device in old.devices {
            let Some(now) = new.devices.iter().find(|now| now.name == device.name) else {
                // It is the same host, so its other devices still count.
                new.devices.push(device);
                continue;
            };
            let healed =
                same_ports(now, &device).filter(|(is, was)| is.is_active() && !was.is_active());
            let name = |port: &Port| format!("{} port {}", device.name, port.number);
            mended.extend(healed.map(|(port, _)| Mended { port: name(port), since: new.age }));
        }
    }
    current.sort_by_key(|&(place, _)| place);
    (current.into_iter().map(|(_, listing)| listing).collect(), mended)
}

fn contradicts(new: &Listing, old: &Listing) -> bool {
    let is_same = |now: &Device, then: &Device| match (guid(now), guid(then)) {
        (Some(one), Some(other)) => one == other,
        // Hosts name their devices alike, so in one mail this is more likely another host.
        _ => new.age < old.age,
    };
    let differs = |(is, was): (&Port, &Port)| {
        is.state != was.state
            || is.mtu.zip(was.mtu).is_some_and(|(is, was)| is != was)
            || !(is.gids.is_empty() || was.gids.is_empty() || is.gids == was.gids)
    };
    let mut pairs =
        new.devices.iter().flat_map(|now| old.devices.iter().map(move |then| (now, then)));
    pairs.any(|(now, then)| {
        now.name == then.name && is_same(now, then) && same_ports(now, then).any(differs)
    })
}

/// A virtual function has zeros until it is given one.
fn guid(device: &Device) -> Option<&str> {
    device.guid.as_deref().filter(|guid| guid.contains(|digit| digit != '0'))
}

fn same_ports<'a>(
    one: &'a Device,
    other: &'a Device,
) -> impl Iterator<Item = (&'a Port, &'a Port)> {
    let twin =
        |port: &'a Port| Some((port, other.ports.iter().find(|its| its.number == port.number)?));
    one.ports.iter().filter_map(twin)
}
