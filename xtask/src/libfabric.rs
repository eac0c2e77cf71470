//! The libfabric, and the provider in it, that a job finds.

use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::{Result, anyhow};

use crate::job::Job;
use crate::provision::{conda, debian};
use crate::{mpi, places};

/// Keeps the providers that use sockets off the host's network.
const LOOPBACK_ONLY: [&str; 2] = ["FI_TCP_IFACE=lo", "FI_UDP_IFACE=lo"];
/// What Slurm gives a job step on Slingshot.
const CREDENTIALS: [&str; 3] =
    ["SLINGSHOT_VNIS=234", "SLINGSHOT_DEVICES=cxi0,cxi1,cxi2,cxi3", "SLINGSHOT_SVC_IDS=5,6,7,8"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Release {
    /// 1.17 on Debian 12, where `tcp` has reliable datagrams only under `ofi_rxm`.
    Debian,
    /// 2.x.
    CondaForge,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Provider {
    Tcp(Release),
    Rxd(Release),
    /// On Soft-RoCE, in the lab.
    Verbs,
    /// This and the next two are profiles of the strict provider, in tests/profiles/fabric.
    Efa,
    Cxi,
    Opx,
}

impl Provider {
    pub const ALL: [Provider; 8] = [
        Provider::Tcp(Release::Debian),
        Provider::Tcp(Release::CondaForge),
        Provider::Rxd(Release::Debian),
        Provider::Rxd(Release::CondaForge),
        Provider::Verbs,
        Provider::Efa,
        Provider::Cxi,
        Provider::Opx,
    ];

    pub fn route_name(self) -> &'static str {
        match self {
            Provider::Tcp(Release::Debian) => "ofi-tcp",
            Provider::Tcp(Release::CondaForge) => "ofi-tcp-2",
            Provider::Rxd(Release::Debian) => "ofi-rxd",
            Provider::Rxd(Release::CondaForge) => "ofi-rxd-2",
            Provider::Verbs => "ofi-verbs",
            Provider::Efa => "ofi-efa",
            Provider::Cxi => "ofi-cxi",
            Provider::Opx => "ofi-opx",
        }
    }

    /// Installs or builds it, and gives the variables that choose it, as `NAME=VALUE`.
    pub fn variables(self) -> Result<Vec<String>> {
        static STRICT: LazyLock<Result<PathBuf>> = LazyLock::new(build_strict);
        let (name, release) = match self {
            Provider::Tcp(release) => ("tcp", release),
            Provider::Rxd(release) => ("udp;ofi_rxd", release),
            Provider::Verbs => ("verbs;ofi_rxm", Release::Debian),
            Provider::Efa => ("efa", Release::Debian),
            Provider::Cxi => ("cxi", Release::Debian),
            Provider::Opx => ("opx", Release::Debian),
        };
        let mut variables = vec![format!("FI_PROVIDER={name}")];
        if self == Provider::Verbs {
            // ofi_rxm sizes a completion queue by this, and the default is too much for rxe.
            variables.push("FI_UNIVERSE_SIZE=8".to_owned());
        } else {
            variables.extend(LOOPBACK_ONLY.map(String::from));
        }
        match release {
            Release::Debian => debian::install(&["libfabric1"])?,
            Release::CondaForge => {
                variables.push(format!("LD_LIBRARY_PATH={}", conda_forge_folder()?.display()));
            }
        }
        if matches!(self, Provider::Efa | Provider::Cxi | Provider::Opx) {
            let folder = STRICT.as_ref().map_err(|error| anyhow!("{error:#}"))?;
            variables.push(format!("FI_PROVIDER_PATH={}", folder.display()));
            variables.push(format!("TEST_FABRIC={name}"));
        }
        if self == Provider::Cxi {
            variables.extend(CREDENTIALS.map(String::from));
        }
        Ok(variables)
    }
}

/// Where conda-forge's `libfabric.so.1` is.
pub fn conda_forge_folder() -> Result<PathBuf> {
    Ok(conda::Environment::named("libfabric")?.install("any")?.join("lib"))
}

fn build_strict() -> Result<PathBuf> {
    debian::install(&["libfabric-dev"])?;
    let folder = places::target("fabric")?;
    let (flags, last) = mpi::folder_arguments(&places::root().join("tests/profiles/fabric"))?;
    // Under another name at first, because the jobs of another run may be loading it.
    let scratch = tempfile::NamedTempFile::new_in(&folder)?.into_temp_path();
    let compile = Job::new("cc").args(flags).arg(last).args(["-lfabric", "-pthread", "-o"]);
    compile.arg(&scratch).output()?;
    scratch.persist(folder.join("libstrict-fi.so"))?;
    Ok(folder)
}
