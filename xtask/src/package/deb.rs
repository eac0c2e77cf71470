//! The `.deb`. The tree has a folder of its own, and the usual names are Debian's alternatives.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::stage::{Contents, Entry, Stage, relative};
use super::template::{VERSION, template};
use crate::job::Job;

const PREFIX: &str = "usr/lib/weft";

pub fn make(contents: &Contents, stage: &Stage, out: &Path) -> Result<PathBuf> {
    Job::new("dpkg-deb").arg("--version").output().context("a .deb needs dpkg-deb")?;
    let architecture = contents.architecture.debian_name();
    stage.add_to_system(contents, PREFIX)?;
    let mut bytes = 0;
    for (name, entry) in &contents.entries {
        if let Entry::File(file) = entry {
            bytes += file.metadata()?.len();
        }
        if name.starts_with("bin/mpi") {
            let link = format!("usr/{name}.weft");
            stage.link(&link, relative(&link, PREFIX, name))?;
        }
        // The alternatives' names end in .gz.
        if let Some(page) = name.strip_prefix("share/man/man1/mpi") {
            let page = format!("usr/share/man/man1/mpi{}", page.replace(".1", ".weft.1"));
            stage.copy(&page, &stage.root().join(PREFIX).join(name))?;
            Job::new("gzip").arg("-9n").arg(stage.root().join(page)).output()?;
        }
    }
    stage.link("usr/share/doc/weft", "../../lib/weft/share/doc/weft")?;

    let size = (bytes / 1024).to_string();
    let own = [("ARCHITECTURE", architecture), ("SIZE", &size)];
    for name in ["control", "postinst", "prerm"] {
        stage
            .write(&format!("DEBIAN/{name}"), template(&format!("deb/{name}"), contents, &own)?)?;
    }
    let file = out.join(format!("weft_{VERSION}_{architecture}.deb"));
    let build = Job::new("dpkg-deb").args(["--root-owner-group", "-Zgzip", "-z6", "--build"]);
    build.arg(stage.root()).arg(&file).output()?;
    Ok(file)
}
