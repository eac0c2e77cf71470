//! The `.rpm`. As with Red Hat's own MPIs, a module puts the usual names on `PATH`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::stage::{Contents, Stage, relative};
use super::template::{VERSION, template};
use crate::install::layout::MODULE_FILE;
use crate::job::Job;
use crate::provision::debian;

const PREFIX: &str = "usr/lib64/weft";

pub fn make(contents: &Contents, stage: &Stage, out: &Path) -> Result<PathBuf> {
    if Job::new("rpmbuild").arg("--version").output().is_err() {
        debian::install(&["rpm"]).context("an .rpm needs rpmbuild")?;
    }
    let architecture = contents.architecture.name();
    stage.add_to_system(contents, PREFIX)?;
    // Before version 8, Red Hat's modules are in /etc.
    for folder in ["etc/modulefiles", "usr/share/modulefiles"] {
        let link = format!("{folder}/mpi/weft-{architecture}");
        stage.link(&link, relative(&link, PREFIX, MODULE_FILE))?;
    }

    let name = format!("weft-{VERSION}-1.{architecture}.rpm");
    let work = Stage::new()?;
    work.write("weft.spec", template("weft.spec", contents, &[])?)?;
    let mut build =
        Job::new("rpmbuild").args(["-bb", "--target", &format!("{architecture}-linux")]);
    for (name, value) in [
        ("stage", stage.root()),
        ("_topdir", work.root()),
        ("_dbpath", work.root()),
        ("_rpmdir", out),
        ("_build_name_fmt", Path::new(&name)),
    ] {
        build = build.arg("--define").arg(format!("{name} {}", value.display()));
    }
    build.arg(work.root().join("weft.spec")).output()?;
    Ok(out.join(name))
}
