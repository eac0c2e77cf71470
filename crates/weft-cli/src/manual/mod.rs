//! Man pages and shell completions, made from the definitions of the arguments and settings.

mod completions;
mod help;
mod pages;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use clap::Command;

/// Files by their names under `share`.
type Files = Vec<(String, Vec<u8>)>;

pub fn write(weft: Command, share: &Path) -> Result<u8> {
    let mpirun = help::Help::parse(crate::mpirun::HELP);
    let weft = without_hidden(&weft);
    let files = [pages::all(weft.clone(), &mpirun)?, completions::all(weft, &mpirun)].concat();
    for (name, text) in files {
        let path = share.join(name);
        fs::create_dir_all(path.parent().unwrap_or(share))
            .and_then(|()| fs::write(&path, text))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(0)
}

/// clap's completions would offer hidden subcommands.
fn without_hidden(weft: &Command) -> Command {
    Command::new("weft")
        .about(weft.get_about().cloned().unwrap_or_default())
        .version(env!("CARGO_PKG_VERSION"))
        .disable_help_subcommand(true)
        .subcommands(weft.get_subcommands().filter(|tool| !tool.is_hide_set()).cloned())
}
