//! `weft status`: what the ranks of running jobs are doing.

use std::io::Write;

use anyhow::{Result, ensure};

#[derive(clap::Args)]
pub struct Options {
    /// The process id of an mpirun or of a monitor [default: all of yours on this host]
    pid: Option<u32>,
    /// Also show the ranks' stacks, with like ranks merged
    #[arg(long)]
    stacks: bool,
}

pub fn run(options: &Options) -> Result<u8> {
    let statuses = weft_launch::statuses(options.pid, options.stacks)?;
    ensure!(
        !statuses.is_empty(),
        "no job of yours is running on this host\n  \
         fix      run this on a host of the job; under Slurm: srun --jobid=JOB --overlap -N1 -n1 weft status"
    );
    std::io::stdout().write_all(statuses.join("\n").as_bytes())?;
    Ok(0)
}
