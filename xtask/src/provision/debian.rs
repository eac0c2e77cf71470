//! Debian's binary packages, installed on the system or only unpacked, and its source packages.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Once;

use anyhow::{Context, Result, ensure};

use crate::job::Job;
use crate::places;

/// Installs whichever of the packages are missing.
pub fn install(packages: &[impl AsRef<str>]) -> Result<()> {
    let missing = missing(packages.iter().map(AsRef::as_ref).collect())?;
    if missing.is_empty() {
        return Ok(());
    }
    let names = missing.join(" ");
    ensure!(!places::is_bundle(), "needs {names}, and a bundle installs nothing");
    let apt_get = privileged_apt_get()
        .with_context(|| format!("needs root to run `apt-get install {names}`"))?;
    eprintln!("Installing Debian packages: {names}");
    update(&apt_get);
    apt_get.args(["install", "--no-install-recommends"]).args(missing).output().map(drop)
}

fn update(apt_get: &Job) {
    static UPDATE: Once = Once::new();
    // One unreachable source fails the update. Whether that matters shows in the download.
    UPDATE.call_once(|| drop(apt_get.clone().arg("update").run()));
}

/// The files of a binary package, without those of its dependencies.
pub fn unpack(package: &str) -> Result<PathBuf> {
    places::cached("debian", package, |scratch| {
        eprintln!("Unpacking Debian's {package}");
        privileged_apt_get().inspect(update);
        Job::new("apt-get").args(["download", package]).in_folder(scratch).output()?;
        extract(scratch)
    })
}

/// Like [`unpack`], for another processor, such as `arm64`.
pub fn unpack_foreign(package: &str, architecture: &str) -> Result<PathBuf> {
    places::cached("debian", &format!("{package}-{architecture}"), |scratch| {
        eprintln!("Unpacking Debian's {package} for {architecture}");
        let option = format!("APT::Architectures={architecture}");
        let arguments = ["-o", &option, "download", &format!("{package}:{architecture}")];
        with_own_indexes(&format!("deb [arch={architecture}]"), &arguments, scratch)?;
        extract(scratch)
    })
}

/// Unpacks the one archive in a folder.
fn extract(scratch: &Path) -> Result<PathBuf> {
    let (archives, files) = (places::entries(scratch)?, scratch.join("files"));
    Job::new("dpkg-deb").arg("--extract").args(archives).arg(&files).output()?;
    Ok(files)
}

/// Fetches the files of a source package into a folder.
pub fn download_source(package: &str, folder: &Path) -> Result<()> {
    with_own_indexes("deb-src", &["source", "--download-only", package], folder)
}

/// Runs apt-get in a folder. The system's apt is left as it is: its binary sources are listed again
/// as `kind`, with indexes of their own.
fn with_own_indexes(kind: &str, arguments: &[&str], folder: &Path) -> Result<()> {
    let format = format!("{kind} $(REPO_URI) $(RELEASE) main");
    let targets = Job::new("apt-get").args(["indextargets", "--format", &format]);
    let sources = targets.args(["Origin: Debian", "Component: main", "Identifier: Packages"]);
    let sources = sources.output()?;
    ensure!(!sources.is_empty(), "apt knows no Debian archive; run `apt-get update`");

    let state = tempfile::tempdir()?;
    let state = state.path();
    fs::write(state.join("sources.list"), sources)?;
    // A folder of their own, because an update removes every other file from it.
    let lists = state.join("lists");
    places::made(lists.join("partial"))?;
    let mut apt_get = Job::new("apt-get").in_folder(folder);
    for (option, path) in [
        ("Dir::Etc::SourceList", state.join("sources.list").as_path()),
        ("Dir::Etc::SourceParts", Path::new("/dev/null")),
        ("Dir::State::Lists", lists.as_path()),
        ("Dir::Cache", state),
    ] {
        apt_get = apt_get.arg("-o").arg(format!("{option}={}", path.display()));
    }
    apt_get.clone().arg("update").output()?;
    apt_get.args(arguments).output().map(drop)
}

fn missing(mut packages: Vec<&str>) -> Result<Vec<&str>> {
    if packages.is_empty() {
        return Ok(packages);
    }
    let query = Job::new("dpkg-query").args(["-W", "-f", "${Package} ${db:Status-Status}\\n"]);
    let answer = query.args(&packages).run()?;
    ensure!(answer.status <= 1, "needs a Debian system with {}", packages.join(" "));
    let installed: Vec<_> =
        answer.stdout.lines().filter_map(|line| line.strip_suffix(" installed")).collect();
    packages.retain(|package| !installed.contains(package));
    Ok(packages)
}

/// As root, or through a `sudo` that asks for no password.
fn privileged_apt_get() -> Option<Job> {
    let env = if rustix::process::geteuid().is_root() {
        Job::new("env")
    } else {
        let sudo = Job::new("sudo").arg("-n");
        sudo.clone().arg("true").output().ok()?;
        sudo.arg("env")
    };
    let apt_get = env.args(["DEBIAN_FRONTEND=noninteractive", "apt-get"]);
    Some(apt_get.args(["-qq", "-y", "-o", "DPkg::Lock::Timeout=300"]))
}
