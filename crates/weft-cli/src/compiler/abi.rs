//! `--abi`: builds with another MPI's headers, and links Weft's library for that MPI's ABI.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use weft_launch::Install;

use super::Language;

/// The C++ bindings left the standard in MPI 3.0, and Weft does not have them.
pub const WITHOUT_CXX_BINDINGS: [&str; 2] = ["-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX"];

pub struct VendorAbi {
    pub headers: Vec<PathBuf>,
    pub library_folder: PathBuf,
    /// As `-l` takes it.
    pub library: &'static str,
}

impl VendorAbi {
    /// `None` for the standard ABI. With no `headers`, pkg-config is asked for them.
    pub fn find(
        name: &str,
        mut headers: Vec<PathBuf>,
        language: Language,
        install: &Install,
    ) -> Result<Option<Self>> {
        let libraries = install.libraries();
        let (package, mark, library_folder, library) = match name {
            "standard" if headers.is_empty() => return Ok(None),
            "standard" => bail!("--abi-include needs --abi=openmpi or --abi=mpich"),
            "openmpi" => {
                let package = if language == Language::Fortran { "ompi-fort" } else { "ompi-c" };
                (package, "#define OPEN_MPI", libraries.open_mpi(), ":libmpi.so.40")
            }
            "mpich" => ("mpich", "#define MPICH_NAME", libraries.mpich(), ":libmpi.so.12"),
            _ => bail!("--abi takes standard, openmpi or mpich, not `{name}`"),
        };
        let advice = format!(
            "--abi={name} needs that MPI's headers; name their folder with --abi-include=FOLDER"
        );
        if headers.is_empty() {
            headers = ask_pkg_config(package, install).context(advice.clone())?;
        }
        // The compiler takes the first, and one of another ABI would give a program that crashes.
        let header = headers.iter().map(|folder| folder.join("mpi.h")).find(|path| path.exists());
        let header =
            header.with_context(|| format!("{advice}: there is no mpi.h in {headers:?}"))?;
        let text =
            std::fs::read(&header).with_context(|| format!("cannot read {}", header.display()))?;
        ensure!(
            String::from_utf8_lossy(&text).contains(mark),
            "{advice}: {} is another MPI's",
            header.display()
        );
        Ok(Some(Self { headers, library_folder, library }))
    }
}

fn ask_pkg_config(package: &str, install: &Install) -> Result<Vec<PathBuf>> {
    // Weft answers to Open MPI's names too, for the sake of Meson.
    let own = install.lib().join("pkgconfig").canonicalize().ok();
    let path = std::env::var_os("PKG_CONFIG_PATH").unwrap_or_default();
    let others = std::env::split_paths(&path).filter(|folder| folder.canonicalize().ok() != own);
    let path: OsString = std::env::join_paths(others)?;
    let mut command = Command::new("pkg-config");
    command.args(["--cflags-only-I", package]).env("PKG_CONFIG_PATH", path);
    let output = command
        .env("PKG_CONFIG_ALLOW_SYSTEM_CFLAGS", "1")
        .output()
        .context("cannot run pkg-config")?;
    ensure!(output.status.success(), "pkg-config does not know {package}");
    let words = shlex::split(&String::from_utf8_lossy(&output.stdout)).unwrap_or_default();
    Ok(words
        .iter()
        .filter_map(|word| word.strip_prefix("-I"))
        .map(|it| Path::new(it).to_owned())
        .collect())
}
