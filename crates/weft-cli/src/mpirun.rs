//! The command line of `mpirun`.
//!
//! Options are whole words after one dash or two (`-np`, `--np`), end at the program's name, and
//! begin again after a `:`. No argument library has that grammar.

mod flag;
pub mod mapping;
mod options;
mod output;
mod program_file;
mod tune_file;

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use weft_launch::{Allocation, HostList, Request};
use weft_pmi::Spawn;
use weft_settings::{NOTES_SHOWN, Settings};

use options::{Parsed, parse};

pub const HELP: &str = "\
Start an MPI job

Usage: mpirun [OPTIONS] PROGRAM [ARGUMENTS] [: [OPTIONS] PROGRAM [ARGUMENTS]]...

Options for one program:
  -np, -n N             Number of ranks [default: one for each slot]
  -host, -H LIST        Hosts, as a,b or a:2,b:2 [default: the batch job's, or this host]
  -hostfile, -f FILE    Hosts, one a line, as `a`, `a:2` or `a slots=2`
  -wdir DIRECTORY       Working directory [default: this one]
  -env NAME VALUE       Set a variable
  -envlist NAMES        Pass on only these variables, as A,B; or -envnone, or -envall

Options for the whole job:
  --app, -configfile FILE
                        Read the programs and their options from a file, one a line
  -x NAME[=VALUE]       Set a variable, or pass on its value here
  -genv NAME VALUE      Set a variable
  -genvlist NAMES       Pass on only these variables, as A,B; or -genvnone [default: -genvall]
  --set NAME=VALUE      Change a setting; `weft info` lists them
  --mca NAME VALUE      Give an Open MPI parameter
  -ppn, -N N            Give every host N slots
  --map-by WHAT[:PE=N]  Map ranks by slot, node, package, numa, or ppr:N:WHAT [default: slot]
  --rank-by WHAT        Number the ranks by slot, core, package or node [default: as mapped]
  --bind-to WHAT        hwthread, core, l3cache, numa, package or none [default: equal shares]
  --cpu-list LIST       Use only these cores of each host, as 0,4-7
  --rankfile FILE       Place each rank by a line such as `rank 0=a slot=0-3`
  --prefix DIRECTORY    Where other hosts have Weft [default: where it is here]
  -l, --tag-output      Put the rank before each line, as Hydra or as Open MPI does
  --timestamp-output    Put the time before each line
  --stdin RANK          The rank that reads standard input, or none [default: 0]
  --output-filename DIRECTORY[:nocopy]
                        Also write each rank's output to files of its own
  --timeout SECONDS     End the job after this long [default: $MPIEXEC_TIMEOUT]
  --with-ft ulfm        Let the other ranks go on when a rank or a host dies
  --check               Look for misuse of MPI, and name its ranks and source lines
  --report-bindings     Print the CPUs of each rank
  --report              Print the paths used, the time in MPI, and the bytes between ranks
  --trace FILE          Write a timeline of MPI calls, for Perfetto
  -h, --help            Print this help
  -V, --version         Print the version
";

pub fn run(arguments: Vec<OsString>) -> Result<u8> {
    let mut request = match parse(arguments)? {
        Parsed::Print(text) => {
            return Ok(std::io::stdout().write_all(text.as_bytes()).map(|()| 0)?);
        }
        Parsed::Run(request) => request,
    };
    // A bad setting is reported here once, instead of by every rank.
    let settings = Settings::from_variables(variables(&request))?;
    settings.notes.iter().for_each(|note| crate::say("note", note));
    request.environment.push((NOTES_SHOWN.into(), "1".into()));
    mapping::apply_settings(&settings, &mut request)?;
    request.report_paths |= settings.launch.report;
    request.is_fault_tolerant = settings.general.fault_tolerance;
    if let (None, Some(path)) = (&request.programs[0].hosts, hydra_hostfile()) {
        request.programs[0].hosts = Some(HostList::read(&path)?);
    }
    request.allocation = match Allocation::find(&|name| std::env::var(name).ok()) {
        // Such as a node file that only the first host of the batch job has.
        Err(_) if request.programs[0].hosts.is_some() => None,
        found => found?,
    };
    if let (None, None, Some(path)) =
        (&request.programs[0].hosts, &request.allocation, &settings.launch.default_hostfile)
    {
        request.programs[0].hosts = Some(HostList::read(path.as_ref())?);
    }
    mapping::apply_host_options(&mut request)?;
    Ok(weft_launch::run(&request, &settings.launch)?)
}

/// The variables that `mpirun` itself goes by, with the strongest last. Scripts for Intel MPI give
/// their pinning with `-env`, so the first program's count too, unless they are Weft's settings.
fn variables(request: &Request) -> impl Iterator<Item = (OsString, OsString)> {
    let of_program = request.programs.iter().take(1).flat_map(|program| &program.environment);
    let of_program = of_program.filter(|(name, _)| !name.as_bytes().starts_with(b"WEFT_"));
    std::env::vars_os().chain(request.environment.iter().chain(of_program).cloned())
}

/// Scripts for Hydra often name their hosts in no other way.
fn hydra_hostfile() -> Option<PathBuf> {
    let values = ["HYDRA_HOST_FILE", "I_MPI_HYDRA_HOST_FILE"].map(std::env::var_os);
    values.into_iter().flatten().find(|value| !value.is_empty()).map(PathBuf::from)
}

/// Runs the job that the MPI library has written to standard input.
pub fn run_spawned_job() -> Result<u8> {
    let spawn = Spawn::decode(&std::io::read_to_string(std::io::stdin())?);
    let request = Request::from_spawn(spawn.context("standard input does not describe a job")?)?;
    Ok(weft_launch::run(&request, &Settings::from_env()?.launch)?)
}
