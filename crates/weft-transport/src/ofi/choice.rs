//! Whether a rank uses libfabric, and which of its providers and domains.

use std::net::IpAddr;
use std::path::Path;

use weft_fabric::{Device, Offer};
use weft_settings::Settings;
use weft_verbs::Sysfs;

use crate::net::{Reach, interfaces, published_ips};
use crate::rdma::choice::nearest::nearest;

/// They reach no other host, or are only examples. They are used if they are asked for by name.
const UNSUITED: [&str; 3] = ["shm", "sm2", "sockets"];

/// What a rank asks of libfabric.
#[derive(Debug, PartialEq)]
pub struct Wish {
    /// Best first. With none, libfabric's own order decides.
    pub providers: Vec<String>,
    excluded: Vec<String>,
    /// All of the host's adapters that need libfabric.
    pub devices: Vec<Device>,
}

impl Wish {
    /// `None` if libfabric is not to be loaded.
    pub fn of_this_host(settings: &Settings) -> Option<Self> {
        Self::new(settings, weft_fabric::devices(Path::new("/")))
    }

    fn new(settings: &Settings, devices: Vec<Device>) -> Option<Self> {
        let (excludes, names) = settings.ofi.providers();
        let names: Vec<_> = names.into_iter().map(str::to_ascii_lowercase).collect();
        let usable = devices.iter().filter(|device| is_usable(device, settings));
        let mut native: Vec<_> =
            usable.flat_map(|it| it.kind.providers()).map(|&name| name.to_owned()).collect();
        native.retain(|name| !(excludes && names.contains(name)));
        let count = (1..native.len()).find(|&index| native[index] == native[0]);
        native.truncate(count.unwrap_or(native.len()));
        if native.is_empty() && !settings.general.transports.ofi {
            return None;
        }
        let (providers, excluded) = if excludes { (native, names) } else { (names, Vec::new()) };
        Some(Self { providers, excluded, devices })
    }

    /// Puts the offers of the first suitable provider in the order in which the rank with this `index`
    /// on its host tries them, and drops the rest.
    pub fn arrange(&self, offers: &mut Vec<Offer>, settings: &Settings, index: u32, reach: Reach) {
        offers.retain(|offer| {
            let is_excluded = |layer| {
                self.excluded.iter().any(|name| name == layer)
                    || (self.providers.is_empty() && UNSUITED.contains(&layer))
            };
            // efa-direct promises longer messages than it sends.
            offer.fabric != "efa-direct"
                && !offer.provider.split(';').any(is_excluded)
                && self.device_of(offer).is_none_or(|device| is_usable(device, settings))
        });
        let first = offers.first().map(|offer| offer.provider.clone());
        offers.retain(|offer| Some(&offer.provider) == first.as_ref());
        if offers.iter().all(|offer| offer.ip.is_some()) {
            let published = match reach {
                Reach::Loopback => Vec::new(),
                Reach::Anywhere => {
                    published_ips(&interfaces().unwrap_or_default(), &settings.tcp.tcp_interface)
                }
            };
            let is_local = |offer: &Offer| offer.ip.is_some_and(|ip| ip.is_loopback());
            if reach == Reach::Loopback && offers.iter().any(is_local) {
                offers.retain(is_local);
            } else if reach == Reach::Anywhere && !published.is_empty() {
                offers.retain(|offer| offer.ip.is_some_and(|ip| published.contains(&ip)));
            }
            let place = |ip: IpAddr| (published.iter().position(|&own| own == ip), ip.is_ipv6());
            return offers.sort_by_key(|offer| (!is_local(offer), offer.ip.map(place)));
        }
        let mut seen = Vec::new();
        offers.retain(|offer| {
            let is_new = !seen.contains(&offer.domain);
            seen.push(offer.domain.clone());
            is_new
        });
        // A provider whose domains are not named after adapters chooses among them itself.
        if offers.iter().all(|offer| self.device_of(offer).is_some()) {
            let sysfs = Sysfs::at(Path::new("/"), Vec::new());
            let own = nearest(offers, index, |offer| {
                self.device_of(offer).map_or(u32::MAX, |it| sysfs.distance_from_here(&it.folder))
            });
            offers.rotate_left(own);
        }
    }

    fn device_of(&self, offer: &Offer) -> Option<&Device> {
        let name = offer.domain.strip_suffix("-rdm").unwrap_or(&offer.domain);
        self.devices.iter().find(|device| device.name == name)
    }
}

fn is_usable(device: &Device, settings: &Settings) -> bool {
    device.is_up && settings.rdma.rdma_device.allows(&device.name, 1)
}

#[cfg(test)]
mod tests {
    use weft_fabric::Kind::{self, Efa, OmniPath};

    use super::*;

    /// The providers to ask, or `None` if libfabric is not loaded.
    fn providers(variables: &str, adapters: &[(Kind, bool)]) -> Option<String> {
        let pairs = variables.split(' ').filter_map(|variable| variable.split_once('='));
        let settings =
            Settings::from_variables(pairs.map(|(name, text)| (name.into(), text.into())));
        let devices = adapters.iter().enumerate().map(|(index, &(kind, is_up))| Device {
            name: format!("device{index}"),
            kind,
            folder: Default::default(),
            is_up,
        });
        Some(Wish::new(&settings.unwrap(), devices.collect())?.providers.join(" "))
    }

    #[test]
    fn only_an_adapter_that_needs_it_or_its_own_name_loads_libfabric() {
        for (variables, adapters, expected) in [
            ("", &[][..], None),
            ("FI_PROVIDER=verbs", &[], None),
            ("I_MPI_OFI_PROVIDER=efa", &[], None),
            ("", &[(OmniPath, false)], None),
            ("WEFT_RDMA_DEVICE=mlx5_0", &[(Efa, true)], None),
            ("FI_PROVIDER=^opx,psm2", &[(OmniPath, true)], None),
            ("", &[(Efa, true), (Efa, true)], Some("efa")),
            ("", &[(OmniPath, true), (OmniPath, true)], Some("opx psm2")),
            ("FI_PROVIDER=^opx", &[(OmniPath, true)], Some("psm2")),
            ("FI_PROVIDER=PSM3", &[(OmniPath, true)], Some("psm3")),
            ("WEFT_TRANSPORTS=ofi", &[], Some("")),
            ("OMPI_MCA_mtl=ofi FI_PROVIDER=tcp", &[(Efa, true)], Some("tcp")),
        ] {
            assert_eq!(providers(variables, adapters).as_deref(), expected, "{variables}");
        }
    }
}
