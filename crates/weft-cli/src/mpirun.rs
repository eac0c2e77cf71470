//! The command line of `mpirun`.
//!
//! Options are whole words after one dash or two (`-np`, `--np`), end at the program's name, and
//! begin again after a `:`. No argument library has that grammar.

pub mod mapping;
mod program_file;

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use weft_launch::{Allocation, HostList, Label, MAX_RANKS, Passed, Program, Request};
use weft_pmi::Spawn;
use weft_settings::{Flags, NOTES_SHOWN, Settings, nearest};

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
  --rank-by WHAT        Number the ranks by slot, core or node [default: as mapped]
  --bind-to WHAT        hwthread, core, l3cache, numa, package or none [default: equal shares]
  --prefix DIRECTORY    Where other hosts have Weft [default: where it is here]
  -l, --tag-output      Put the rank before each line, as Hydra or as Open MPI does
  --output-filename DIRECTORY[:nocopy]
                        Also write each rank's output to files of its own
  --timeout SECONDS     End the job after this long [default: $MPIEXEC_TIMEOUT]
  --report-bindings     Print the CPUs of each rank
  --report              Print the paths used, the time in MPI, and the bytes between ranks
  --trace FILE          Write a timeline of MPI calls, for Perfetto
  -h, --help            Print this help
  -V, --version         Print the version
";

/// What a mistyped option is compared with.
const NAMES: &str = "np host hosts hostfile machinefile wdir env genv set mca ppn npernode map-by \
    bind-to prefix tag-output prepend-rank output-filename timeout report-bindings report trace \
    oversubscribe allow-run-as-root help version rank-by app configfile launcher display-map \
    envlist envnone envall genvlist genvnone genvall";

/// The options that overrule `WEFT_MAP_BY`.
const MAPPING_NAMES: &str = "map-by byslot bycore bysocket bynode rr ppn N npernode perhost pernode \
    npersocket cpus-per-proc cpus-per-rank";

pub fn run(arguments: Vec<OsString>) -> Result<u8> {
    let mut request = match parse(arguments)? {
        Parsed::Print(text) => {
            return Ok(std::io::stdout().write_all(text.as_bytes()).map(|()| 0)?);
        }
        Parsed::Run(request) => request,
    };
    // A bad setting is reported here once, instead of by every rank.
    let settings =
        Settings::from_variables(std::env::vars_os().chain(request.environment.clone()))?;
    settings.notes.iter().for_each(|note| crate::say("note", note));
    request.environment.push((NOTES_SHOWN.into(), "1".into()));
    mapping::apply_settings(&settings, &mut request)?;
    request.report_paths |= settings.launch.report;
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
    Ok(weft_launch::run(&request, &settings.launch)?)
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

enum Parsed {
    Print(String),
    Run(Box<Request>),
}

type Words = std::vec::IntoIter<OsString>;

fn parse(arguments: Vec<OsString>) -> Result<Parsed> {
    let (mut request, mut settings) = (Request::default(), Flags::default());
    if let Some(value) = std::env::var_os("MPIEXEC_TIMEOUT").filter(|value| !value.is_empty()) {
        request.timeout = time_limit("MPIEXEC_TIMEOUT", &value)?;
    }
    let mut groups: VecDeque<_> = arguments.split(|word| word == ":").map(Vec::from).collect();
    let mut has_read_file = false;
    while let Some(group) = groups.pop_front() {
        let mut words: Words = group.into_iter();
        let (mut program, mut hostfile) = (Program::default(), None);
        let name = loop {
            let Some(word) = words.next() else { break None };
            match word.as_bytes() {
                b"--" => break words.next(),
                b"-h" | b"-help" | b"--help" => return Ok(Parsed::Print(HELP.to_owned())),
                b"-V" | b"-version" | b"--version" => {
                    return Ok(Parsed::Print(format!(
                        "mpirun (Weft) {}\n",
                        env!("CARGO_PKG_VERSION")
                    )));
                }
                [b'-', ..] => match Flag::new(&word, &mut words) {
                    mut flag if matches!(flag.name(), "app" | "configfile") => {
                        ensure!(!has_read_file, "give one --app or -configfile, not several");
                        has_read_file = true;
                        let mut lines = program_file::read(&flag.path()?)?;
                        words = words.chain(lines.remove(0)).collect::<Vec<_>>().into_iter();
                        groups = lines.into_iter().chain(groups).collect();
                    }
                    mut flag if matches!(flag.name(), "hostfile" | "machinefile" | "f") => {
                        ensure!(hostfile.is_none(), "give a program one -hostfile, not several");
                        hostfile = Some(HostList::read(&flag.path()?)?);
                    }
                    flag => flag.apply(&mut request, &mut program, &mut settings)?,
                },
                _ => break Some(word),
            }
        };
        let name = name.filter(|name| !name.is_empty());
        program.name =
            name.context("there is no program to run; try `mpirun -np 2 ./program`, or --help")?;
        program.arguments = words.collect();
        ensure!(
            program.hosts.is_none() || hostfile.is_none(),
            "give a program -host or -hostfile, not both"
        );
        program.hosts = program.hosts.or(hostfile);
        request.programs.push(program);
    }
    request.environment.extend(settings.variables());
    Ok(Parsed::Run(Box::new(request)))
}

/// An option, with the words that its values come from.
struct Flag<'a> {
    spelling: String,
    /// The value in `--name=value`.
    attached: Option<OsString>,
    words: &'a mut Words,
}

impl<'a> Flag<'a> {
    fn new(word: &OsStr, words: &'a mut Words) -> Self {
        let (spelling, attached) = split_assignment(word);
        Self { spelling: spelling.display().to_string(), attached, words }
    }

    fn name(&self) -> &str {
        self.spelling.strip_prefix("--").unwrap_or(&self.spelling[1..])
    }

    fn apply(
        mut self,
        request: &mut Request,
        program: &mut Program,
        settings: &mut Flags,
    ) -> Result<()> {
        let (spelling, name) = (self.spelling.clone(), self.name().to_owned());
        request.has_mapping |= MAPPING_NAMES.split_whitespace().any(|mapping| mapping == name);
        match name.as_str() {
            "np" | "n" | "c" => program.ranks = Some(self.count()?),
            "host" | "hosts" | "H" => {
                let more = HostList::parse(&self.text()?)?;
                program.hosts =
                    program.hosts.as_ref().map(|it| it.followed_by(&more)).or(Some(more));
            }
            "wdir" | "wd" => program.directory = Some(self.value()?),
            "env" => program.environment.push(self.variable()?),
            "genv" => request.environment.push(self.variable()?),
            "envall" | "envnone" | "envlist" => {
                self.passed(program.passed.get_or_insert_default())?
            }
            "genvall" | "genvnone" | "genvlist" => self.passed(&mut request.passed)?,
            "x" => {
                let (name, value) = split_assignment(&self.value()?);
                ensure!(!name.is_empty(), "-x needs NAME or NAME=VALUE");
                // Scripts pass on variables that may be unset, and those stay unset.
                let value = value.or_else(|| std::env::var_os(&name));
                request.environment.extend(value.map(|value| (name, value)));
            }
            "set" => settings.set(&self.text()?)?,
            "mca" | "gmca" | "omca" | "prtemca" | "pmixmca" => {
                settings.mca(&self.text()?, &self.text()?)
            }
            "launcher-exec" | "bootstrap-exec" => {
                settings.set(&format!("remote-shell={}", self.text()?))?
            }
            "launcher" | "bootstrap" => match &*self.text()? {
                kind @ ("ssh" | "slurm") => request.avoids_srun = kind == "ssh",
                other => bail!(
                    "{spelling} takes ssh or slurm, not `{other}`; -launcher-exec names any other \
                     command that starts a program on a host"
                ),
            },
            "iface" => settings.set(&format!("tcp-interface={}", self.text()?))?,
            "ppn" | "N" | "npernode" | "perhost" => request.ranks_per_host = Some(self.count()?),
            "pernode" => request.ranks_per_host = Some(1),
            "npersocket" => mapping::map_by(&format!("ppr:{}:package", self.count()?), request)?,
            "bynode" | "rr" => request.round_robin = true,
            "cpus-per-proc" | "cpus-per-rank" => request.binding.width = Some(self.count()?),
            "use-hwthread-cpus" => request.binding.counts_threads = true,
            "map-by" => mapping::map_by(&self.text()?, request)?,
            "byslot" | "bycore" | "bysocket" => mapping::map_by(&name["by".len()..], request)?,
            "rank-by" => mapping::rank_by(&self.text()?, request)?,
            "bind-to" => mapping::bind_to(&self.text()?, request)?,
            "bind-to-core" | "bind-to-socket" | "bind-to-none" => {
                mapping::bind_to(&name["bind-to-".len()..], request)?
            }
            "prefix" => request.prefix = Some(std::path::absolute(self.path()?)?),
            "l" | "prepend-rank" => request.output.label = Some(Label::Rank),
            "tag-output" => request.output.label = Some(Label::JobRankAndStream),
            "output-filename" => {
                let value = self.path()?.into_os_string();
                let alone = value.as_bytes().strip_suffix(b":nocopy").map(OsStr::from_bytes);
                request.output.only_in_folder = alone.is_some();
                request.output.folder = Some(alone.unwrap_or(&value).into());
            }
            "trace" => request.output.trace = Some(self.path()?),
            "timeout" => request.timeout = time_limit(&spelling, &self.value()?)?,
            "report-bindings" | "display-map" | "display-allocation" | "print-rank-map" => {
                request.report_bindings = true
            }
            "report" => request.report_paths = true,
            // Weft does these without being asked.
            "oversubscribe" | "allow-run-as-root" | "q" | "quiet" => {}
            "rmk" => drop(self.value()?),
            name => match nearest(name, NAMES.split_whitespace()) {
                Some(meant) => {
                    let dashes = &spelling[..spelling.len() - name.len()];
                    bail!("there is no option {spelling}; did you mean {dashes}{meant}?")
                }
                None => bail!("there is no option {spelling}; `mpirun --help` lists them"),
            },
        }
        ensure!(self.attached.is_none(), "{spelling} takes no value");
        Ok(())
    }

    fn value(&mut self) -> Result<OsString> {
        let value = self.attached.take().or_else(|| self.words.next());
        value.with_context(|| format!("{} needs a value", self.spelling))
    }

    fn text(&mut self) -> Result<String> {
        Ok(self.value()?.to_string_lossy().into_owned())
    }

    fn path(&mut self) -> Result<PathBuf> {
        let value = self.value()?;
        ensure!(!value.is_empty(), "{} needs a path", self.spelling);
        Ok(value.into())
    }

    fn count(&mut self) -> Result<u32> {
        let value = self.value()?;
        let count = value.to_str().and_then(|text| text.trim().parse().ok());
        count.filter(|count| (1..=MAX_RANKS).contains(count)).with_context(|| {
            format!(
                "{} takes a number from 1 to {MAX_RANKS}, not `{}`",
                self.spelling,
                value.display()
            )
        })
    }

    /// Lists add up. Otherwise the last of these options counts.
    fn passed(&mut self, passed: &mut Passed) -> Result<()> {
        let mut names = match std::mem::take(passed) {
            Passed::Only(names) => names,
            Passed::All => Vec::new(),
        };
        if self.name().ends_with("none") {
            *passed = Passed::Only(Vec::new());
        } else if self.name().ends_with("list") {
            let list = self.text()?;
            ensure!(!list.contains('='), "{} takes names, as in A,B, not `{list}`", self.spelling);
            names.extend(list.split(',').map(|name| name.trim().into()));
            *passed = Passed::Only(names);
        }
        Ok(())
    }

    /// Reads `NAME VALUE` or `NAME=VALUE`.
    fn variable(&mut self) -> Result<(OsString, OsString)> {
        let (name, value) = split_assignment(&self.value()?);
        ensure!(!name.is_empty(), "{} needs a name and a value", self.spelling);
        Ok((name, value.map_or_else(|| self.value(), Ok)?))
    }
}

/// Zero or less means no limit, as it does to other launchers.
fn time_limit(source: &str, value: &OsStr) -> Result<Option<Duration>> {
    let seconds: Option<i32> = value.to_str().and_then(|text| text.trim().parse().ok());
    let seconds = seconds
        .with_context(|| format!("{source} takes whole seconds, not `{}`", value.display()))?;
    Ok((seconds > 0).then(|| Duration::from_secs(seconds as u64)))
}

fn split_assignment(word: &OsStr) -> (OsString, Option<OsString>) {
    let mut parts = word
        .as_bytes()
        .splitn(2, |&byte| byte == b'=')
        .map(|part| OsStr::from_bytes(part).to_owned());
    (parts.next().unwrap_or_default(), parts.next())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(line: &str) -> Result<Request> {
        match parse(line.split_whitespace().map(OsString::from).collect())? {
            Parsed::Run(request) => Ok(*request),
            Parsed::Print(text) => bail!(text),
        }
    }

    #[test]
    fn options_end_at_the_program_and_begin_again_after_a_colon() {
        let request = request("--np=2 -x A=b=c one -np 7 --help : -n 3 -env B 1 -- -two").unwrap();
        let [one, two] = &request.programs[..] else { panic!("{request:?}") };
        assert_eq!((one.ranks, two.ranks), (Some(2), Some(3)));
        assert_eq!(one.arguments, ["-np", "7", "--help"]);
        assert_eq!(two.name, "-two");
        assert_eq!(request.environment, [("A".into(), "b=c".into())]);
        assert_eq!(two.environment, [("B".into(), "1".into())]);
    }

    #[test]
    fn options_overrule_the_settings_for_mapping_and_binding() {
        let placed = |map_by: &str, bind_to: &str, options: &str| {
            let values = [("WEFT_MAP_BY", map_by), ("WEFT_BIND_TO", bind_to)];
            let lookup = |name: &str| Some(values.iter().find(|it| it.0 == name)?.1.to_owned());
            let mut request = request(&format!("{options} a")).unwrap();
            mapping::apply_settings(&Settings::from_lookup(&lookup).unwrap(), &mut request)
                .unwrap();
            (request.round_robin, request.ranks_per_host, request.binding)
        };
        for (map_by, bind_to, options, same_as) in [
            ("ppr:2:numa:PE=4", "core", "", "--map-by ppr:2:numa:PE=4 --bind-to core"),
            ("numa", "", "--rank-by core", "--map-by numa --rank-by core"),
            ("node", "core:2", "--bind-to none", "--map-by node --bind-to none"),
            ("ppr:2:numa:PE=4", "numa", "-ppn 3", "-ppn 3 --bind-to numa"),
            ("node", "", "--map-by slot", ""),
            ("", "none", "--map-by slot:PE=8", "--map-by slot:PE=8"),
        ] {
            assert_eq!(placed(map_by, bind_to, options), placed("", "", same_as), "{same_as}");
        }
    }

    #[test]
    fn every_suggestion_is_an_option() {
        for name in NAMES.split_whitespace().chain(MAPPING_NAMES.split_whitespace()) {
            let outcome = request(&format!("-{name}")).unwrap_err().to_string();
            assert!(!outcome.contains("no option"), "{outcome}");
        }
    }

    #[test]
    fn mistakes_name_the_option_and_the_value() {
        for (line, message) in [
            ("", "there is no program"),
            ("-np 2 a :", "there is no program"),
            ("-np", "-np needs a value"),
            ("-np 0 a", "-np takes a number from 1 to 4194304, not `0`"),
            ("-n ./a", "not `./a`"),
            ("-nq 2 a", "there is no option -nq"),
            ("--hostfiel f a", "did you mean --hostfile?"),
            ("-bind_to core a", "did you mean -bind-to?"),
            ("- a", "there is no option -"),
            ("--report=yes a", "--report takes no value"),
            ("--bind-to moon a", "not `moon`"),
            ("-x =1 a", "-x needs NAME"),
            ("-genvlist A=1 a", "-genvlist takes names"),
            ("-f /dev/zero a", "larger than 64 MiB"),
            ("--app /dev/null", "names no program"),
            ("-launcher pigeon a", "-launcher-exec names any other"),
            ("--rank-by moon a", "not `moon`"),
        ] {
            let error = request(line).unwrap_err().to_string();
            assert!(error.contains(message), "{line}: {error}");
        }
    }
}
