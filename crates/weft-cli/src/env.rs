//! `weft env`: what `mpirun` does for its ranks, as commands for a shell.

use std::io::Write;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, anyhow};
use weft_launch::{Environment, Install, Redirection};

pub fn run() -> Result<u8> {
    let install = Install::find().context("cannot find Weft's install tree")?;
    let before: Environment = std::env::vars_os().collect();
    let mut after = before.clone();
    let mut redirection = Redirection::new(&install, &mut after).map_err(|why| anyhow!(why))?;
    redirection.search_weft_first();
    redirection.supply_missing_runtime();
    redirection.preload(&[]);
    redirection.prepend("PATH", &install.prefix().join("bin"));
    redirection.prepend("PKG_CONFIG_PATH", &install.lib().join("pkgconfig"));

    let mut script = Vec::new();
    for (name, value) in after.iter().filter(|&(name, value)| before.get(name) != Some(value)) {
        let value = shlex::bytes::try_quote(value.as_bytes())?;
        script.extend([b"export ", name.as_bytes(), b"=", &value, b"\n"].concat());
    }
    std::io::stdout().write_all(&script)?;
    Ok(0)
}
