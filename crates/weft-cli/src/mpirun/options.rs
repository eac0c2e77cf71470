//! Builds a request from the options, each as the table in [`weft_settings::foreign`] says.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, bail, ensure};
use weft_launch::{HostList, Input, MAX_RANKS, Program, Request};
use weft_settings::Flags;
use weft_settings::foreign::{Found, LAUNCH_VARIABLES, Treatment};

use super::flag::{Flag, Words, split_assignment};
use super::output::{self, Label};
use super::tune_file::Tuning;
use super::{HELP, mapping, program_file};

pub enum Parsed {
    Print(String),
    Run(Box<Request>),
}

#[derive(Default)]
struct Parser {
    request: Request,
    /// The program whose options are being read.
    program: Program,
    hostfile: Option<HostList>,
    /// Whether its `-host` gives numbers of slots.
    has_slots: bool,
    settings: Flags,
    /// Those of `--mca`.
    parameters: Vec<(String, String)>,
    tuning: Tuning,
    label: Label,
    /// The options that have been followed, by their first names.
    seen: Vec<&'static str>,
}

pub fn parse(arguments: Vec<OsString>) -> Result<Parsed> {
    let mut parser = Parser::default();
    let mut groups: VecDeque<_> = arguments.split(|word| word == ":").map(Vec::from).collect();
    let mut has_read_file = false;
    while let Some(group) = groups.pop_front() {
        let mut words: Words = group.into_iter();
        let name = loop {
            let Some(word) = words.next() else { break None };
            let mut flag = match word.as_bytes() {
                b"--" => break words.next(),
                [b'-', ..] => Flag::new(&word, &mut words)?,
                _ => break Some(word),
            };
            match flag.entry.name() {
                "h" => return Ok(Parsed::Print(HELP.to_owned())),
                "V" => {
                    let version = format!("mpirun (Weft) {}\n", env!("CARGO_PKG_VERSION"));
                    return Ok(Parsed::Print(version));
                }
                "app" => {
                    ensure!(!has_read_file, "give one --app or -configfile, not several");
                    has_read_file = true;
                    let mut lines = program_file::read(&flag.path()?)?;
                    words = words.chain(lines.remove(0)).collect::<Vec<_>>().into_iter();
                    groups = lines.into_iter().chain(groups).collect();
                }
                _ => parser.apply(flag)?,
            }
        };
        let name = name.filter(|name| !name.is_empty());
        let name =
            name.context("there is no program to run; try `mpirun -np 2 ./program`, or --help")?;
        parser.add_program(name, words.collect())?;
    }
    Ok(Parsed::Run(Box::new(parser.finish()?)))
}

/// The option that `template` stands for, and the words after it.
fn expand(template: &str, value: &OsStr) -> (OsString, Words) {
    let fill = |word: &str| word.split("{}").map(OsStr::new).collect::<Vec<_>>().join(value);
    let mut words = template.split(' ').map(fill).collect::<Vec<_>>().into_iter();
    (words.next().unwrap_or_default(), words)
}

/// Reads the `NAME[=VALUE]` of `-x`. Scripts pass on variables that may be unset, and those stay so.
fn exported(word: &OsStr) -> Result<Option<(OsString, OsString)>> {
    let (name, value) = split_assignment(word);
    ensure!(!name.is_empty(), "-x needs NAME or NAME=VALUE");
    Ok(value.or_else(|| std::env::var_os(&name)).map(|value| (name, value)))
}

impl Parser {
    fn add_program(&mut self, name: OsString, arguments: Vec<OsString>) -> Result<()> {
        let mut program = Program { name, arguments, ..std::mem::take(&mut self.program) };
        let has_slots = std::mem::take(&mut self.has_slots);
        program.hosts = match (program.hosts, self.hostfile.take()) {
            (Some(named), Some(file)) => Some(named.chosen_from(file, has_slots)?),
            (named, file) => named.or(file),
        };
        self.request.programs.push(program);
        Ok(())
    }

    fn finish(mut self) -> Result<Request> {
        // The command line overrides the files of `--tune`.
        let Tuning { parameters, variables } = std::mem::take(&mut self.tuning);
        let variables: Vec<_> =
            variables.iter().map(|word| exported(word)).collect::<Result<_>>()?;
        self.request.environment.splice(..0, variables.into_iter().flatten());
        for (name, value) in parameters.iter().chain(&self.parameters) {
            self.settings.mca(name, value);
        }
        let variables = super::variables(&self.request).chain(self.settings.clone().variables());
        for variable in Found::among(LAUNCH_VARIABLES, variables) {
            variable.note().into_iter().for_each(|note| crate::say("note", &note));
            self.follow_variable(&variable)?;
        }
        self.request.output.label = self.label.finish()?;
        self.request.environment.extend(self.settings.variables());
        Ok(self.request)
    }

    /// A variable that stands for an option counts only if the command line lacks that option.
    fn follow_variable(&mut self, variable: &Found) -> Result<()> {
        let Treatment::Means(template) = variable.treatment else { return Ok(()) };
        let (option, mut words) = expand(template, variable.text.as_ref());
        let mut flag = Flag::new(&option, &mut words)?;
        flag.spelling = variable.name.clone();
        let name = flag.entry.name();
        if self.seen.contains(&name) || !(template.contains("{}") || variable.is_on()) {
            return Ok(());
        }
        match self.apply(flag) {
            // Batch systems name themselves there, and the remote shell serves as well.
            Err(error) if name == "launcher" => crate::say("note", &format!("{error:#}")),
            outcome => outcome?,
        }
        Ok(())
    }

    fn apply(&mut self, mut flag: Flag) -> Result<()> {
        let values = flag.entry.1.split_whitespace().count();
        match flag.entry.2 {
            Treatment::Refused(advice) => bail!("Weft does not have {}; {advice}", flag.spelling),
            Treatment::Needless(_) => (0..values).try_for_each(|_| flag.value().map(drop))?,
            Treatment::Means(template) => {
                let value = if values == 0 { OsString::new() } else { flag.value()? };
                let (option, mut words) = expand(template, &value);
                let mut meant = Flag::new(&option, &mut words)?;
                meant.spelling = flag.spelling.clone();
                self.apply(meant)?;
            }
            Treatment::Followed(_) | Treatment::Sets(_) => self.follow(&mut flag)?,
        }
        self.seen.push(flag.entry.name());
        flag.finish()
    }

    fn follow(&mut self, flag: &mut Flag) -> Result<()> {
        let Self { request, program, label, .. } = self;
        let (spelling, name) = (flag.spelling.clone(), flag.entry.name());
        match name {
            "np" => program.ranks = Some(flag.count()?),
            "wdir" => program.directory = Some(flag.value()?),
            "x" => request.environment.extend(exported(&flag.value()?)?),
            "genv" => request.environment.push(flag.variable()?),
            "env" => program.environment.push(flag.variable()?),
            "genvall" | "genvnone" | "genvlist" => flag.passed(&mut request.passed)?,
            "envall" | "envnone" | "envlist" => {
                flag.passed(program.passed.get_or_insert_default())?
            }
            "set" => self.settings.set(&flag.text()?)?,
            "check" => self.settings.set("check=on")?,
            "with-ft" => self.settings.set(match &*flag.text()?.to_ascii_lowercase() {
                "ulfm" | "mpi" | "yes" | "true" | "1" => "fault-tolerance=on",
                "no" | "false" | "0" => "fault-tolerance=off",
                other => bail!("{spelling} takes ulfm, mpi or no, not `{other}`"),
            })?,
            "mca" => self.parameters.push((flag.text()?, flag.text()?)),
            "tune" => {
                for path in flag.path()?.as_os_str().as_bytes().split(|&byte| byte == b',') {
                    self.tuning.read(OsStr::from_bytes(path).as_ref())?;
                }
            }
            "usize" => {
                request.universe_size = match &*flag.text()?.to_ascii_uppercase() {
                    "SYSTEM" => None,
                    "INFINITE" => Some(0),
                    text => Some(mapping::count(text).with_context(|| {
                        format!("{spelling} takes SYSTEM, INFINITE or a number up to {MAX_RANKS}")
                    })?),
                }
            }

            "host" => {
                let text = flag.text()?;
                let more = HostList::parse(&text)?;
                self.has_slots |= text.contains(':');
                program.hosts =
                    program.hosts.as_ref().map(|it| it.followed_by(&more)).or(Some(more));
            }
            "hostfile" => {
                ensure!(self.hostfile.is_none(), "give a program one -hostfile, not several");
                self.hostfile = Some(HostList::read(&flag.path()?)?);
            }
            "rankfile" => mapping::rankfile(&flag.path()?, request)?,
            "ppn" => (request.ranks_per_host, request.has_mapping) = (Some(flag.count()?), true),
            "map-by" => mapping::map_by(&flag.text()?, request)?,
            "cpus-per-proc" => {
                (request.binding.width, request.has_mapping) = (Some(flag.count()?), true)
            }
            "use-hwthread-cpus" => request.binding.counts_threads = true,
            "rank-by" => mapping::rank_by(&flag.text()?, request)?,
            "nolocal" => request.avoids_this_host = true,
            "nooversubscribe" | "oversubscribe" => {
                request.forbids_oversubscription = name == "nooversubscribe";
                self.seen.push("nooversubscribe");
            }
            "bind-to" => mapping::bind_to(&flag.text()?, request)?,
            "cpu-list" => mapping::cpu_list(&flag.text()?, false, request)?,
            "membind" => ensure!(
                matches!(&*flag.text()?, "none" | "firsttouch"),
                "{spelling} takes none or firsttouch; for another policy, run `numactl PROGRAM`"
            ),

            "launcher" => match &*flag.text()? {
                kind @ ("ssh" | "slurm" | "srun") => request.avoids_srun = kind == "ssh",
                "fork" => request.stays_on_this_host = true,
                "rsh" if self.seen.contains(&"launcher-exec") => {}
                "rsh" => self.settings.set("remote-shell=rsh")?,
                other => bail!(
                    "{spelling} takes ssh, rsh, slurm or fork, not `{other}`; -launcher-exec names \
                     any other command that starts a program on a host"
                ),
            },
            "prefix" => request.prefix = Some(std::path::absolute(flag.path()?)?),
            "noprefix" => request.prefix = None,
            "timeout" => request.timeout = flag.time_limit()?,

            "stdin" => {
                request.input = match &*flag.text()? {
                    "none" => Input(None),
                    text => Input(Some(text.parse().ok().with_context(|| {
                        format!(
                            "{spelling} takes one rank or none, not `{text}`; to give all ranks a \
                             file, run `sh -c 'PROGRAM <FILE'`"
                        )
                    })?)),
                }
            }
            "l" => label.pattern = Some("[%i] ".to_owned()),
            "prepend-pattern" => label.pattern = Some(flag.text()?),
            "tag-output" => (label.pattern, label.tag) = (None, Some(output::JOB_AND_RANK)),
            "timestamp-output" => label.has_time = true,
            "merge-stderr-to-stdout" => request.output.is_merged = true,
            "output-filename" => output::folder(&flag.path()?, &mut request.output),
            "outfile-pattern" => request.output.files[0] = Some(flag.pattern()?),
            "errfile-pattern" => request.output.files[1] = Some(flag.pattern()?),
            "output" => output::directives(&flag.text()?, label, &mut request.output)?,

            "report-bindings" => request.report_bindings = true,
            "display" => {
                for item in flag.text()?.to_ascii_lowercase().split(',') {
                    ensure!(
                        matches!(
                            item,
                            "map" | "map-devel" | "bind" | "bindings" | "alloc" | "allocation"
                        ),
                        "{spelling} takes map, bind and allocation, not `{item}`"
                    );
                }
                request.report_bindings = true;
            }
            "print-all-exitcodes" => request.report_exit_codes = true,
            "report" => request.report_paths = true,
            "trace" => request.output.trace = Some(flag.path()?),
            _ => bail!("the table of options has {spelling}, and no code follows it"),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use weft_settings::Settings;
    use weft_settings::foreign::OPTIONS;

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
    fn every_option_is_treated_as_the_table_says() {
        let mut seen = std::collections::HashSet::new();
        for entry in OPTIONS {
            for name in entry.names() {
                assert!(seen.insert(name.trim_start_matches('-')), "{name} is listed twice");
                let values = " 1".repeat(entry.1.split_whitespace().count());
                let outcome = request(&format!("{name}{values} a"));
                let error = outcome.as_ref().err().map(|it| it.to_string()).unwrap_or_default();
                match entry.2 {
                    Treatment::Refused(advice) => assert!(error.ends_with(advice), "{error}"),
                    Treatment::Needless(_) => assert_eq!(outcome.unwrap().programs[0].name, "a"),
                    _ => assert!(
                        !error.contains("no code") && !error.contains("no option"),
                        "{error}"
                    ),
                }
            }
        }
    }

    #[test]
    fn every_variable_that_means_an_option_names_a_followed_one() {
        for entry in LAUNCH_VARIABLES {
            if let Treatment::Means(template) = entry.2 {
                let (option, mut words) = expand(template, "1".as_ref());
                let meant = Flag::new(&option, &mut words).unwrap().entry;
                assert!(matches!(meant.2, Treatment::Followed(_)), "{template}");
            }
        }
    }

    #[test]
    fn no_suggestion_is_the_opposite() {
        for (typed, opposite) in [
            ("--notag-output", "--tag-output"),
            ("--noreport-bindings", "--report-bindings"),
            ("--nooversubscrib", "--oversubscribe"),
            ("--local", "--nolocal"),
            ("--unset-en", "--set-env"),
        ] {
            let error = request(&format!("{typed} a")).unwrap_err().to_string();
            assert!(error.contains("no option") && !error.contains(opposite), "{error}");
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
            ("--stdin all a", "takes one rank or none"),
            ("-outfile-pattern o%q a", "a % must begin"),
            ("--output xml a", "not `xml`"),
            ("--display topo a", "not `topo`"),
            ("-membind interleave:0,1 a", "numactl"),
            ("--cpu-list 0 -bind-to user:1 a", "give only one"),
            ("--rank-by moon a", "not `moon`"),
            ("--with-ft ./a", "--with-ft takes ulfm, mpi or no, not `./a`"),
        ] {
            let error = request(line).unwrap_err().to_string();
            assert!(error.contains(message), "{line}: {error}");
        }
    }
}
