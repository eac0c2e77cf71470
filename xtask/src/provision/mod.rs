//! Fetches other people's software from package registries. Nothing lands in the repository.

pub mod conda;
pub mod debian;
pub mod pypi;
pub mod rust;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::job::Job;
use crate::places;

/// Unpacks one folder of the archive in `scratch` whose file name contains `archive`, and gives
/// the place of the archive's top.
pub fn unpack(scratch: &Path, archive: &str, folder: &str) -> Result<PathBuf> {
    let is_it = |path: &PathBuf| {
        path.file_name().is_some_and(|name| name.to_string_lossy().contains(archive))
    };
    let archive = places::entries(scratch)?.into_iter().find(is_it).context("no archive came")?;
    let top = places::made(scratch.join("top"))?;
    let tar = Job::new("tar").args(["--strip-components=1", "--wildcards", "-xf"]).arg(archive);
    tar.arg(format!("*/{folder}")).in_folder(&top).output()?;
    Ok(top)
}
