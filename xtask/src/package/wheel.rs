//! The wheel, which puts the tree into the Python environment's own prefix. A wheel cannot hold
//! links, so each becomes a small file with the same effect.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::stage::{Contents, Entry, Stage, is_binary};
use super::template::{VERSION, template};
use crate::install::glibc::Version;
use crate::job::Job;
use crate::places;

const OTHER_NAME: &str = r#"#!/bin/bash
exec -a "$0" "$(dirname -- "$(readlink -f -- "$0")")/weft" "$@"
"#;

pub fn make(contents: &Contents, stage: &Stage, out: &Path) -> Result<PathBuf> {
    let stem = format!("weft_mpi-{VERSION}");
    let in_prefix = |name: &str| format!("{stem}.data/data/{name}");
    for (name, entry) in &contents.entries {
        if let Entry::File(file) = entry {
            stage.copy(&in_prefix(name), file)?;
        }
    }
    for (name, entry) in &contents.entries {
        let Entry::Link(target) = entry else { continue };
        let path = in_prefix(name);
        let file = stage.place(&path)?.with_file_name(target);
        if name.starts_with("bin/") {
            stage.write(&path, OTHER_NAME)?;
        } else if name == "lib/libmpi_abi.so" {
            stage.write(&path, format!("INPUT({})\n", target.display()))?;
        } else if is_binary(name) {
            forwarding_library(&contents.architecture.compiler()?, stage, &path, target)?;
        } else {
            stage.copy(&path, &file)?;
        }
    }
    // Without mpirun, mpi4py looks here. The loader takes the two for one, by their soname.
    let mpich = stage.root().join(in_prefix("lib/weft/mpich/libmpi.so.12"));
    stage.copy(&in_prefix("lib/libmpi.so.12"), &mpich)?;

    let Version(major, minor) = contents.glibc;
    let tag = format!("py3-none-manylinux_{major}_{minor}_{}", contents.architecture.name());
    for name in ["METADATA", "WHEEL"] {
        let text = template(&format!("wheel/{name}"), contents, &[("TAG", &tag)])?;
        stage.write(&format!("{stem}.dist-info/{name}"), text)?;
    }
    let file = out.join(format!("{stem}-{tag}.whl"));
    let backend = places::root().join("packaging/wheel/backend.py");
    Job::new("python3").arg(backend).arg(stage.root()).arg(&file).output()?;
    Ok(file)
}

/// An empty library that loads `target`, a path from its own folder. A copy would be a second MPI
/// in any program that lists both names.
fn forwarding_library(compiler: &str, stage: &Stage, name: &str, target: &Path) -> Result<()> {
    let path = stage.place(name)?;
    let link = |soname: &Path, output: &Path, needed: &Path| {
        Job::new(compiler)
            .args(["-shared", "-nostdlib", "-s", "-Wl,--no-as-needed"])
            .arg(format!("-Wl,-soname,{}", soname.display()))
            .arg(needed)
            .arg("-o")
            .arg(output)
            .output()
    };
    // The linker records a dependency's soname, and this one must be a path: no search may lead to
    // another MPI, or back to the forwarding library.
    let model = tempfile::NamedTempFile::new()?;
    link(&Path::new("$ORIGIN").join(target), model.path(), &path.with_file_name(target))?;
    link(path.file_name().unwrap_or_default().as_ref(), &path, model.path())?;
    stage.copy(name, &path)
}
