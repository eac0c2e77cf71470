//! `weft status`: what the ranks of running jobs are doing.

use std::io::Write;

use anyhow::{Result, ensure};

#[derive(clap::Args)]
pub struct Options {
    /// The process id of an mpirun [default: all of yours on this host]
    pid: Option<u32>,
}

pub fn run(options: &Options) -> Result<u8> {
    let statuses = weft_launch::statuses(options.pid)?;
    ensure!(!statuses.is_empty(), "no mpirun of yours is running on this host");
    std::io::stdout().write_all(statuses.join("\n").as_bytes())?;
    Ok(0)
}
