//! The command line of `weft doctor`.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use clap::builder::RangedU64ValueParser;
use clap::{ArgGroup, Args};
use serde::Serialize;
use weft_doctor::about::About;
use weft_doctor::cluster::{self, Launcher, Part};
use weft_doctor::host::node::{self, Needs, Verdict};
use weft_doctor::{Finding, host, paste};
use weft_launch::{Allocation, HostList, Install};
use weft_settings::Settings;

const FAULT: u8 = 1;
/// As for a wrong option.
const NO_VERDICT: u8 = 2;

/// The defaults of `--timeout`.
const JOB_SECONDS: u32 = 150;
const NODE_SECONDS: u32 = 1;

#[derive(Args)]
#[command(
    group(ArgGroup::new("cluster").conflicts_with("from")),
    group(ArgGroup::new("timed").multiple(true)),
    after_help = "With no option, it examines this host.\n\n\
        The exit status is 0 if it found no fault, 1 if it found one, and 2 if it could not tell."
)]
pub struct Options {
    /// Try the paths between these hosts, given as a,b,c or node[01-64]
    #[arg(long, alias = "host", value_name = "LIST", groups = ["cluster", "timed"])]
    hosts: Option<String>,
    /// The same, for the hosts in a hostfile
    #[arg(long, value_name = "FILE", groups = ["cluster", "timed"])]
    hostfile: Option<PathBuf>,
    /// The same, for the hosts of this batch job
    #[arg(long, groups = ["cluster", "timed"])]
    allocation: bool,
    /// Check that this node has what a job needs, such as ports=2,rate=200,mtu=4096,memlock=unlimited
    #[arg(long, value_name = "LIST", group = "timed", conflicts_with_all = ["cluster", "from", "json", "verify"])]
    require: Option<Needs>,
    /// Also write the hosts' latencies and bandwidths as a heat map
    #[arg(long, value_name = "FILE", requires = "cluster")]
    html: Option<PathBuf>,
    /// Measure each host against at most this many others
    #[arg(long, value_name = "N", default_value_t = 63, requires = "cluster",
        value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    rounds: usize,
    /// The time that one host or pair may take [default: 150, and 1 with --require]
    #[arg(long, value_name = "SECONDS", requires = "timed",
        value_parser = clap::value_parser!(u32).range(1..))]
    timeout: Option<u32>,
    /// Leave out the test in which many hosts send to one, which congests the network
    #[arg(long, requires = "cluster")]
    no_incast: bool,
    /// Send checked data through every protocol, kind of memory and rail, here or between the hosts
    #[arg(long, group = "timed", conflicts_with_all = ["from", "html", "rounds", "no_incast"])]
    verify: bool,
    /// Explain a pasted report: device listings, or the errors of an MPI or NCCL. - is standard input
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[arg(long, hide = true, requires = "require")]
    as_child: bool,
    #[arg(long, hide = true, exclusive = true)]
    as_rank: Option<Part>,
}

pub fn run(options: &Options) -> u8 {
    options.run().unwrap_or_else(|error| {
        crate::say("error", &format!("{error:#}"));
        NO_VERDICT
    })
}

impl Options {
    fn run(&self) -> Result<u8> {
        if let Some(part) = self.as_rank {
            let library = Install::find()?.lib().join("libmpi_abi.so.1");
            io::stdout()
                .write_all(part.play(&library).map_err(|error| anyhow!(error))?.as_bytes())?;
            return Ok(0);
        }
        if let Some(needs) = &self.require {
            return self.check_node(needs);
        }
        match (&self.from, &self.hosts, &self.hostfile) {
            (Some(file), ..) => self.explain(file),
            (_, Some(list), _) => self.survey(&HostList::parse(list)?),
            (.., Some(file)) => self.survey(&HostList::read(file)?),
            _ if self.allocation => {
                let found = Allocation::find(&|name| std::env::var(name).ok())?;
                let outside = "this is not a job of Slurm, PBS, LSF or Grid Engine; use --hosts";
                self.survey(&found.context(outside)?.hosts)
            }
            _ if self.verify => self.survey(&HostList::parse("localhost")?),
            _ => {
                let report = host::examine();
                self.print(&report, &report.findings)
            }
        }
    }

    fn check_node(&self, needs: &Needs) -> Result<u8> {
        if self.as_child {
            node::check_as_child(needs);
            return Ok(0);
        }
        let mut child = Command::new(Install::find()?.program());
        child.args(["doctor", "--as-child", &format!("--require={needs}")]);
        let limit = Duration::from_secs(self.timeout.unwrap_or(NODE_SECONDS).into());
        let (line, status) = match node::check(&mut child, limit) {
            Verdict::Fit(line) => (line, 0),
            Verdict::Unfit(line) => (line, FAULT),
            Verdict::Unknown(why) => return Err(anyhow!(why)),
        };
        writeln!(io::stdout(), "{}", weft_pmi::printable(&line))?;
        Ok(status)
    }

    fn explain(&self, file: &Path) -> Result<u8> {
        let is_stdin = file == Path::new("-");
        let name = if is_stdin { "standard input".to_owned() } else { file.display().to_string() };
        if is_stdin && io::stdin().is_terminal() {
            writeln!(io::stderr(), "Paste the report, then press Ctrl-D.")?;
        }
        let read = || -> Result<_> {
            let input: Box<dyn Read> =
                if is_stdin { Box::new(io::stdin()) } else { Box::new(File::open(file)?) };
            let mut bytes = Vec::new();
            input.take(paste::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
            Ok(paste::explain(&bytes)?)
        };
        let explanation = read().with_context(|| format!("cannot read {name}"))?;
        let status = self.print(&explanation, &explanation.findings)?;
        Ok(if explanation.recognised { status } else { NO_VERDICT })
    }

    fn survey(&self, hosts: &HostList) -> Result<u8> {
        // Either would otherwise show only after all the work.
        let settings = Settings::from_env()?;
        let cannot_write = |path: &Path| format!("cannot write {}", path.display());
        if let Some(path) = &self.html {
            File::options()
                .append(true)
                .create(true)
                .open(path)
                .with_context(|| cannot_write(path))?;
        }
        let names: Vec<_> = hosts.entries().iter().map(|(name, _)| name.clone()).collect();
        let launcher = Launcher {
            program: Install::find()?.program().to_owned(),
            seconds: self.timeout.unwrap_or(JOB_SECONDS),
            tries_datagrams: weft_transport::rdma::allows_datagrams(&settings),
        };
        if self.verify {
            let verification = cluster::verify::verify(&launcher, &names, &settings);
            return self.print(&verification, &verification.findings);
        }
        let mut report = cluster::survey(&launcher, &names, self.rounds);
        if !self.no_incast {
            report = cluster::add_incasts(&launcher, report);
        }
        let status = self.print(&report, &report.findings);
        if let Some(path) = &self.html {
            std::fs::write(path, report.html(&About::now(&settings)))
                .with_context(|| cannot_write(path))?;
        }
        status
    }

    /// Returns the exit status.
    fn print(&self, report: &(impl Display + Serialize), findings: &[Finding]) -> Result<u8> {
        let text = if self.json {
            serde_json::to_string_pretty(report)? + "\n"
        } else {
            report.to_string()
        };
        match io::stdout().write_all(text.as_bytes()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(error).context("cannot write to standard output")
            }
            _ => Ok(if findings.iter().any(Finding::is_fault) { FAULT } else { 0 }),
        }
    }
}
