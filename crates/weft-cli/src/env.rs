//! `weft env`: what `mpirun` does for its ranks, as commands for a shell or for a module file.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use weft_launch::{Environment, Install, Redirection};

#[derive(clap::Args)]
pub struct Options {
    /// Print the commands of a module file, in Tcl
    #[arg(long)]
    module: bool,
}

pub fn run(options: &Options) -> Result<u8> {
    let install = Install::find().context("cannot find Weft's install tree")?;
    let script = if options.module { for_module(&install)? } else { for_shell(&install)? };
    std::io::stdout().write_all(&script)?;
    Ok(0)
}

/// The variables that have to change, with their new values.
fn changes(install: &Install, before: &Environment) -> Result<Environment> {
    let mut after = before.clone();
    let mut redirection = Redirection::new(install, &mut after).map_err(|why| anyhow!(why))?;
    redirection.search_weft_first();
    redirection.supply_missing_runtime();
    redirection.preload(&[]);
    redirection.prepend("PATH", &install.prefix().join("bin"));
    redirection.prepend("PKG_CONFIG_PATH", &install.lib().join("pkgconfig"));
    after.retain(|name, value| before.get(name) != Some(value));
    Ok(after)
}

fn for_shell(install: &Install) -> Result<Vec<u8>> {
    let mut script = Vec::new();
    for (name, value) in changes(install, &std::env::vars_os().collect())? {
        let value = shlex::bytes::try_quote(value.as_bytes())?;
        script.extend([b"export ", name.as_bytes(), b"=", &value, b"\n"].concat());
    }
    Ok(script)
}

/// A module is unloaded by running its commands in reverse, so they name Weft's own entries alone,
/// and are the same whether or not it is loaded.
fn for_module(install: &Install) -> Result<Vec<u8>> {
    let bin = install.prefix().join("bin");
    let path = std::env::var_os("PATH").unwrap_or_default();
    let path = std::env::join_paths(std::env::split_paths(&path).filter(|folder| *folder != bin))?;
    // These two bear on what is set: the first if it has Open MPI's tools, the second if it is the user's.
    let library = std::env::vars_os().find(|(name, value)| {
        name == "MPI4PY_LIBMPI" && !Path::new(value).starts_with(install.prefix())
    });
    let before = [("PATH".into(), path)].into_iter().chain(library).collect();
    let mut script = Vec::new();
    for (name, value) in changes(install, &before)? {
        let (command, value) = match name.as_bytes() {
            b"PATH" => ("prepend-path", bin.as_os_str()),
            b"LD_PRELOAD" => ("append-path", &*value),
            name if name.ends_with(b"_PATH") => ("prepend-path", &*value),
            _ => ("setenv", &*value),
        };
        script.extend([command.as_bytes(), name.as_bytes(), &tcl_word(value)].join(&b' '));
        script.push(b'\n');
    }
    Ok(script)
}

fn tcl_word(text: &OsStr) -> Vec<u8> {
    let escape =
        |&byte: &u8| br#"\"$[]{}"#.contains(&byte).then_some(b'\\').into_iter().chain([byte]);
    [b'"'].into_iter().chain(text.as_bytes().iter().flat_map(escape)).chain([b'"']).collect()
}
