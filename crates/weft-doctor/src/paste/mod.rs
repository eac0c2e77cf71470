//! Reads what people paste into a help request: device listings, and the errors of MPI and NCCL.
//!
//! All of it is pure. [`text`] undoes what mail and web pages do to a log, [`listing`] reads the
//! devices, [`history`] keeps the newest of them, and each of the [`rules`] names a cause and the signs that point to it.

mod history;
mod interfaces;
mod listing;
mod rules;
mod software;
mod status;
mod text;
mod thread;

use std::fmt;

use serde::Serialize;

use crate::finding::{self, Finding};
use crate::words::list;
use history::Mended;
use interfaces::Interfaces;
use listing::Listing;
pub use listing::{Device, LinkLayer, Port, State};
pub use software::Software;
use text::Text;
pub use text::{MAX_BYTES, Refusal};

const MAX_DEVICES_SHOWN: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Explanation {
    /// False if the report holds neither a known error nor a listing.
    pub recognised: bool,
    pub software: Vec<Software>,
    pub devices: Vec<Device>,
    /// What `ethtool -S` and `mlnx_qos` were run on.
    pub interfaces: Vec<String>,
    /// The worst first, and then the surest.
    pub findings: Vec<Finding>,
}

/// What the rules look at.
struct Paste {
    text: Text,
    listings: Vec<Listing>,
    mended: Vec<Mended>,
    /// Of failed completions, each with its evidence.
    statuses: Vec<(u32, String)>,
    software: Vec<Software>,
}

pub fn explain(bytes: &[u8]) -> Result<Explanation, Refusal> {
    let text = Text::decode(bytes)?;
    let (listings, mended) = history::settle(listing::read(&text));
    let (statuses, software) = (status::read(&text), Software::find(&text));
    let interfaces = Interfaces::read(&text, &software);
    let paste = Paste { text, listings, mended, statuses, software };
    let findings = rules::apply(&paste, interfaces.findings());
    let interfaces = interfaces.describe();
    let mut devices: Vec<Device> = Vec::new();
    for device in paste.devices() {
        if !devices.iter().any(|known| known.to_string() == device.to_string()) {
            devices.push(device.clone());
        }
    }
    let recognised = !(findings.is_empty() && devices.is_empty() && interfaces.is_empty());
    Ok(Explanation { recognised, software: paste.software, devices, interfaces, findings })
}

impl Paste {
    fn devices(&self) -> impl Iterator<Item = &Device> {
        self.listings.iter().flat_map(|listing| &listing.devices)
    }

    fn ports(&self) -> impl Iterator<Item = (&Device, &Port)> {
        self.listings.iter().flat_map(listing::ports)
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if !self.recognised {
            return writeln!(
                f,
                "nothing recognised: there is no device listing here, and no RDMA error that the \
                 doctor knows\nIt reads the output of `ibv_devinfo -v`, `ibstat`, `rdma link`, \
                 `ethtool -S` and `mlnx_qos`, and the errors of Open MPI, MVAPICH, MPICH, UCX and \
                 NCCL.\nGive the job's output from its first error \
                 on, with the listing of each host."
            );
        }
        let names: Vec<_> = self.software.iter().map(|software| software.name()).collect();
        writeln!(
            f,
            "software  {}",
            if names.is_empty() { "not named".into() } else { list(&names) }
        )?;
        for device in self.devices.iter().take(MAX_DEVICES_SHOWN) {
            writeln!(f, "device    {device}")?;
        }
        if self.devices.len() > MAX_DEVICES_SHOWN {
            writeln!(f, "device    and {} more", self.devices.len() - MAX_DEVICES_SHOWN)?;
        }
        for interface in self.interfaces.iter().take(MAX_DEVICES_SHOWN) {
            writeln!(f, "interface {interface}")?;
        }
        finding::write_all(f, &self.findings)?;
        if !self.findings.iter().any(Finding::is_fault) {
            writeln!(
                f,
                "An error that is not quoted above was not recognised. `weft doctor --hosts` tries the real paths."
            )?;
        }
        Ok(())
    }
}
