//! The CUDA driver that a job finds.

use std::env;
use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::{Result, anyhow};

use crate::job::Job;
use crate::{mpi, places};

#[derive(Clone, Copy, PartialEq)]
pub enum Driver {
    StandIn,
    Real,
}

impl Driver {
    /// As `NAME=VALUE`.
    pub fn variables(self) -> Result<Vec<String>> {
        static STAND_IN: LazyLock<Result<PathBuf>> = LazyLock::new(build_stand_in);
        let (settings, folders): (&[&str], _) = match self {
            Driver::StandIn => {
                let folder = STAND_IN.as_ref().map_err(|error| anyhow!("{error:#}"))?;
                // Weft looks for a driver only where NVIDIA's kernel module is.
                (&["TEST_GPU=stand-in", "WEFT_GPU=on"], Some(folder.display().to_string()))
            }
            // Containers get the host's driver this way.
            Driver::Real => (&["TEST_GPU=real"], env::var("LD_LIBRARY_PATH").ok()),
        };
        let search = folders.map(|folders| format!("LD_LIBRARY_PATH={folders}"));
        Ok(settings.iter().map(|&it| it.to_owned()).chain(search).collect())
    }
}

fn build_stand_in() -> Result<PathBuf> {
    let folder = places::target("cuda")?;
    let (flags, last) = mpi::folder_arguments(&places::root().join("tests/profiles/cuda"))?;
    let compile = Job::new("cc").args(flags).arg(last).args(["-pthread", "-lm", "-o"]);
    compile.arg(folder.join("libcuda.so.1")).output()?;
    Ok(folder)
}
