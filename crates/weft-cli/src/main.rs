//! The `weft` program. Under the names `mpirun`, `mpiexec`, `mpicc`, `mpicxx` and
//! `mpifort` it is those tools.

mod bundle;
mod cache;
mod compiler;
mod doctor;
mod env;
mod fortran_modules;
mod info;
mod manual;
mod mpirun;
mod protocols;
mod status;

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser};

use bundle::BUNDLE;
use compiler::Language;

/// Weft, an MPI for shared memory, TCP and RDMA
#[derive(Parser)]
#[command(name = "weft", version)]
enum Tool {
    /// Start a job, as mpirun does
    Run(Verbatim),
    /// Show what each rank of a running job is doing
    Status(status::Options),
    /// Compile and link a C program, as mpicc does
    Cc(Verbatim),
    /// Compile and link a C++ program, as mpicxx does
    Cxx(Verbatim),
    /// Compile and link a Fortran program, as mpifort does
    Fort(Verbatim),
    /// Print the variables that put programs on Weft without mpirun: eval "$(weft env)"
    Env(env::Options),
    /// Find what is wrong with this host, with the paths between hosts, or in a pasted report
    Doctor(doctor::Options),
    /// List every setting, with its value and where that came from
    Info(info::Info),
    /// Write the man pages and shell completions of an install tree
    #[command(hide = true)]
    WriteManual { share: PathBuf },
}

/// Arguments in a grammar that is older than clap's, which the tool reads itself.
#[derive(Args)]
#[command(disable_help_flag = true)]
struct Verbatim {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

#[global_allocator]
static ALLOCATOR: weft_limits::Allocator = weft_limits::Allocator;

fn main() -> ExitCode {
    weft_limits::survive_file_size_limit();
    weft_limits::Allocator::name_limits_on_crash();
    let mut words = std::env::args_os();
    let name = words.next().unwrap_or_default();
    let arguments: Vec<OsString> = words.collect();
    if !BUNDLE.is_empty() {
        return exit_code(BUNDLE.run(&name, &arguments));
    }
    if arguments == [weft_launch::AGENT_FLAG] {
        // SAFETY: no thread has been started.
        return unsafe { weft_launch::serve_as_agent() }.into();
    }
    if arguments == [weft_launch::RELAY_FLAG] {
        return weft_launch::serve_as_relay().into();
    }
    if arguments == [weft_launch::STEP_FLAG] {
        return weft_launch::serve_in_step().into();
    }
    if arguments == [weft_launch::SIGNALS_FLAG] {
        return weft_launch::serve_signals().into();
    }
    if arguments.first().is_some_and(|flag| flag == weft_pmi::watch::MONITOR_FLAG) {
        // SAFETY: nothing has been opened.
        return unsafe { weft_launch::serve_as_monitor(&arguments[1..]) }.into();
    }
    if arguments == [weft_launch::STACKS_FLAG] {
        return exit_code(weft_launch::read_stacks().map(|()| 0).map_err(Into::into));
    }
    if arguments == [&*weft_pmi::watch::CRASH_FLAG.to_string_lossy()] {
        return exit_code(weft_launch::print_crash().map(|()| 0).map_err(Into::into));
    }
    if let [flag, binary, address] = &arguments[..]
        && flag == weft_pmi::watch::LINE_FLAG
    {
        return exit_code(
            weft_launch::print_line(binary.as_ref(), address).map(|()| 0).map_err(Into::into),
        );
    }
    if arguments == [weft_pmi::Spawn::FLAG] {
        return exit_code(mpirun::run_spawned_job());
    }
    // Distributions add a suffix to tell MPIs apart, as in `mpirun.weft` and `mpiexec.hydra`.
    let tool = match Path::new(&name).file_name().and_then(|name| name.to_str()?.split('.').next())
    {
        Some("mpirun" | "mpiexec") => Tool::Run(Verbatim { arguments }),
        Some("mpicc") => Tool::Cc(Verbatim { arguments }),
        Some("mpicxx" | "mpic++" | "mpiCC") => Tool::Cxx(Verbatim { arguments }),
        Some("mpifort" | "mpif90" | "mpif77") => Tool::Fort(Verbatim { arguments }),
        _ => Tool::parse(),
    };
    exit_code(match tool {
        Tool::Run(Verbatim { arguments }) => mpirun::run(arguments),
        Tool::Status(options) => status::run(&options),
        Tool::Cc(Verbatim { arguments }) => compiler::run(Language::C, arguments),
        Tool::Cxx(Verbatim { arguments }) => compiler::run(Language::Cxx, arguments),
        Tool::Doctor(options) => Ok(doctor::run(&options)),
        Tool::Fort(Verbatim { arguments }) => compiler::run(Language::Fortran, arguments),
        Tool::Env(options) => env::run(&options),
        Tool::Info(info) => info::run(info),
        Tool::WriteManual { share } => manual::write(Tool::command(), &share),
    })
}

fn exit_code(outcome: anyhow::Result<u8>) -> ExitCode {
    outcome.map(ExitCode::from).unwrap_or_else(|error| {
        let advice = error.root_cause().downcast_ref().map(weft_limits::advice).unwrap_or_default();
        say("error", &format!("{error:#}{advice}"));
        ExitCode::FAILURE
    })
}

/// Writes a message to standard error.
fn say(level: &str, message: &str) {
    let _ = writeln!(std::io::stderr(), "{level}: {}", weft_pmi::printable_message(message));
}
