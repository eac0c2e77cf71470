//! The adapters that are used through libfabric, and what happens when they are opened.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};
use weft_fabric::{Endpoint, Environment, Error, Kind, Library};
use weft_settings::Settings;
use weft_transport::net::Reach;
use weft_transport::{Wish, may_pin_across_forks};

use super::tree::Tree;
use crate::words::list;

/// Enough for any provider to open an endpoint.
const MESSAGE_BYTES: usize = 4096;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Fabric {
    pub adapters: Vec<Adapter>,
    /// libfabric's release, if it was needed and could be loaded.
    pub release: Option<String>,
    /// The one that jobs take, if any.
    pub provider: Option<String>,
    /// Its domains that opened, or that lack only the credentials which a job brings.
    pub domains: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Adapter {
    pub name: String,
    /// `EFA`, `Slingshot` or `Omni-Path`.
    pub kind: String,
    pub is_up: bool,
    /// By `WEFT_RDMA_DEVICE`.
    pub is_allowed: bool,
    /// 0 if it is unknown.
    pub megabits: u32,
    /// Of Slingshot's network interface.
    pub mtu: Option<u32>,
}

/// What the checks need beyond the report.
#[derive(Default)]
pub(super) struct Trial {
    pub failures: Vec<Failure>,
    /// The names of the variables that are set, without those that say no.
    pub variables: BTreeSet<String>,
    /// `FI_EFA_FORK_SAFE` says no.
    pub refuses_fork_support: bool,
    /// The kernel is too old for the transport to register the program's memory.
    pub copies_for_forks: bool,
}

pub(super) enum Failure {
    /// `WEFT_OFI_PROVIDER` leaves out the adapters' own.
    RuledOut,
    Library(Error),
    /// With the providers that were asked for.
    NoOffer(String),
    Domain {
        name: String,
        error: Error,
    },
}

impl Fabric {
    /// What files alone tell.
    pub(super) fn new(root: &Path, settings: &Settings) -> Self {
        let adapter = |device: weft_fabric::Device| {
            let (files, kind) = (Tree::new(&device.folder), device.kind);
            let interfaces = files.at("device/net");
            let interface = interfaces.names().first().map(|name| interfaces.at(name));
            let interface = interface.filter(|_| kind == Kind::Slingshot);
            let of_interface = |file| interface.as_ref()?.number(file);
            let gigabits = files.text("ports/1/rate");
            let gigabits = gigabits.and_then(|rate| rate.split(' ').next()?.parse::<f64>().ok());
            let megabits = of_interface("speed").or(gigabits.map(|rate| (1000.0 * rate) as u64));
            Adapter {
                is_allowed: settings.rdma.rdma_device.allows(&device.name, 1),
                // Reading it fails while the interface is down.
                is_up: device.is_up && (interface.is_none() || of_interface("carrier") == Some(1)),
                megabits: megabits.unwrap_or(0) as u32,
                mtu: of_interface("mtu").map(|mtu| mtu as u32),
                name: device.name,
                kind: kind.to_string(),
            }
        };
        Self {
            adapters: weft_fabric::devices(root).into_iter().map(adapter).collect(),
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.adapters.is_empty() && self.release.is_none()
    }

    pub(crate) fn is_used(&self) -> bool {
        !self.domains.is_empty()
    }

    /// Those that the transport would try.
    pub(crate) fn ready(&self) -> impl Iterator<Item = &Adapter> {
        self.adapters.iter().filter(|adapter| adapter.is_up && adapter.is_allowed)
    }

    /// Such a device is in the kernel's RDMA stack, and has nothing for verbs.
    pub(super) fn has_efa(&self, name: &str) -> bool {
        self.adapters.iter().any(|adapter| adapter.name == name && adapter.is(Kind::Efa))
    }

    /// Whether jobs take an adapter of this kind.
    pub(crate) fn uses(&self, kind: Kind) -> bool {
        self.is_used() && self.ready().any(|adapter| adapter.is(kind))
    }

    /// Opens each domain for a moment. Call it before any thread is started.
    pub(super) fn try_out(&mut self, settings: &Settings) -> Trial {
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            let is_no = ["0", "no", "off", "false"].iter().any(|no| value.eq_ignore_ascii_case(no));
            name.into_string().ok().filter(|_| !is_no)
        });
        let mut trial = Trial { variables: variables.collect(), ..Trial::default() };
        trial.refuses_fork_support = std::env::var_os("FI_EFA_FORK_SAFE").is_some()
            && !trial.variables.contains("FI_EFA_FORK_SAFE");
        let transports = settings.general.transports;
        if transports.ofi || transports.rdma && self.ready().next().is_some() {
            trial.failures = self.open_domains(settings).unwrap_or_else(|failure| vec![failure]);
            trial.copies_for_forks = !may_pin_across_forks();
        }
        trial
    }

    /// Goes through the providers as a rank does, but tries every domain of the one that works.
    fn open_domains(&mut self, settings: &Settings) -> Result<Vec<Failure>, Failure> {
        let wish = Wish::of_this_host(settings).ok_or(Failure::RuledOut)?;
        weft_verbs::raise_memlock_limit();
        // SAFETY: the doctor has started no thread.
        let environment = unsafe { Environment::enter(std::process::id().into()) };
        let library = Library::load(&environment).map_err(Failure::Library)?;
        let (major, minor) = library.version();
        self.release = Some(format!("{major}.{minor}"));
        let mut failures = Vec::new();
        let named = wish.providers.iter().map(|name| Some(name.as_str()));
        for provider in named.chain(wish.providers.is_empty().then_some(None)) {
            let mut offers = library.offers(provider, false).unwrap_or_default();
            wish.arrange(&mut offers, settings, 0, Reach::Anywhere);
            let earlier = failures.len();
            for offer in offers {
                let failure = Endpoint::open(&offer, MESSAGE_BYTES).err();
                let failure =
                    failure.map(|error| Failure::Domain { name: offer.domain.clone(), error });
                if failure.as_ref().is_none_or(Failure::lacks_credentials)
                    && !self.domains.contains(&offer.domain)
                {
                    self.provider = Some(offer.provider);
                    self.domains.push(offer.domain);
                }
                failures.extend(failure);
            }
            if self.is_used() {
                return Ok(failures.split_off(earlier));
            }
        }
        let asked = if wish.providers.is_empty() {
            "any network".to_owned()
        } else {
            list(&wish.providers)
        };
        if failures.is_empty() { Err(Failure::NoOffer(asked)) } else { Ok(failures) }
    }
}

impl Adapter {
    pub(crate) fn is(&self, kind: Kind) -> bool {
        self.kind == kind.to_string()
    }
}

impl Failure {
    /// cxi's answer to a process that has no service.
    pub fn lacks_credentials(&self) -> bool {
        matches!(self, Self::Domain { name, error: Error::Call { call: "fi_domain", code: libc::ENOSYS } } if name.starts_with("cxi"))
    }
}
