//! Whether Slurm is ending the job, in which case the ranks may be checkpointing.
//!
//! Slurm signals only the program, whose handlers are its own, so its controller has to be asked.

use std::process::{Command, Stdio};

/// A shell function that succeeds from the moment of a `scancel` or of the time limit.
const IS_ENDING: &str =
    r#"is_ending() { squeue -h -j "${SLURM_JOB_ID:?}" -o %T | grep -q COMPLETING; }"#;

/// A shell for a `script` that calls `is_ending`. It has no variable that `squeue` takes for an option.
pub(crate) fn shell(script: &str) -> Command {
    let needed = ["PATH", "LD_LIBRARY_PATH", "SLURM_JOB_ID", "SLURM_CONF", "SLURM_CONF_SERVER"];
    let mut command = Command::new("/bin/sh");
    command.args(["-c", &format!("{IS_ENDING}\n{script}")]).env_clear().stderr(Stdio::null());
    command.envs(needed.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command
}

pub(crate) fn is_ending() -> bool {
    shell("is_ending").stdin(Stdio::null()).status().is_ok_and(|status| status.success())
}
