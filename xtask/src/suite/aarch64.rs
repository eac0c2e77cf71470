//! The C tests on a Weft for aarch64, with `mpirun` and every rank under QEMU's user mode.

use std::env;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::architecture::Architecture::{self, Aarch64};
use crate::install::Tree;
use crate::job::Job;
use crate::places;
use crate::provision::debian;

/// Puts compilers for aarch64 first in `PATH`, and gives the command under which the kernel starts
/// that processor's programs.
pub fn prepare(tree: &Tree) -> Result<Job> {
    ensure!(Architecture::HOST != Aarch64, "on this processor, run `cargo xtask test`");
    ensure!(tree.architecture()? == Aarch64, "{} is not for aarch64", tree.prefix.display());
    let script = places::root().join("tests/profiles/with_qemu.bash");
    let (compiler, folder) = (Aarch64.compiler()?, places::target("aarch64-compilers")?);
    Aarch64.qemu()?;
    let emulator = Job::new("bash").arg(script).assign([Aarch64.qemu_root()]);
    let libfabric = libfabric()?;
    let emulator = emulator.env("LD_LIBRARY_PATH", env::join_paths(&libfabric)?);
    emulator.clone().arg(tree.bin().join("weft")).arg("--version").output()?;

    // For `-lfabric`, as a linker script.
    fs::write(
        folder.join("libfabric.so"),
        format!("INPUT({})", libfabric[0].join("libfabric.so.1").display()),
    )?;
    write_script(&folder.join("cc"), Job::new(&compiler).arg("-L").arg(&folder), &[])?;
    let [headers, library] = ["libmpich-dev", "libmpich12"]
        .map(|package| debian::unpack_foreign(package, Aarch64.debian_name()));
    let include = headers?.join("usr/include/aarch64-linux-gnu/mpich");
    let library = library?.join("usr/lib/aarch64-linux-gnu/libmpich.so.12");
    // MPICH's own dependencies are not there, and Weft takes its place before it could need them.
    let last = [library, "-Wl,--allow-shlib-undefined".into()];
    write_script(&folder.join("mpicc.mpich"), Job::new(compiler).arg("-I").arg(include), &last)?;

    let inherited = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths([folder].into_iter().chain(env::split_paths(&inherited)))?;
    // SAFETY: no other thread is running.
    unsafe { env::set_var("PATH", path) };
    Ok(emulator)
}

/// The folders of Debian's libfabric, which is first, and of what it links.
fn libfabric() -> Result<Vec<PathBuf>> {
    let mut folders = Vec::new();
    for package in
        "libfabric1 ibverbs-providers libibverbs1 librdmacm1 libnl-3-200 libnl-route-3-200"
            .split(' ')
    {
        let root = debian::unpack_foreign(package, Aarch64.debian_name())?;
        folders.extend(["usr/lib", "lib"].map(|lib| root.join(lib).join("aarch64-linux-gnu")));
    }
    folders.retain(|folder| folder.is_dir());
    Ok(folders)
}

/// A script that runs `command` with its own arguments, and then `last`.
fn write_script(file: &Path, command: Job, last: &[PathBuf]) -> Result<()> {
    let last = shlex::try_join(last.iter().filter_map(|word| word.to_str()))?;
    fs::write(file, format!("#!/bin/sh\nexec {command} \"$@\" {last}\n"))?;
    Ok(fs::set_permissions(file, Permissions::from_mode(0o755))?)
}
