//! Runs a batch of jobs in one boot of the RDMA lab, since a boot costs more than most jobs.

use std::fmt::Write as _;
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::job::{Job, Outcome};
use crate::places;
use crate::provision::debian;

const PACKAGES: &[&str] = &[
    "bc",
    "busybox-static",
    "cpio",
    "gcc",
    "ibverbs-providers",
    "ibverbs-utils",
    "iproute2",
    "kmod",
    "libelf1",
    "make",
    "perftest",
    "perl",
    "qemu-system-x86",
    "rdma-core",
    "rdmacm-utils",
    "xz-utils",
];
const BOOT_SECONDS: u64 = 180;

/// Runs in the first guest. Each job gets an empty folder that both guests share, and its results
/// come back as lines that begin with their kind.
const PRELUDE: &str = r#"
packets() {
    local counter=/sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts
    if [[ -e $counter ]]; then echo "$(<$counter)"; else echo 0; fi
}
job() {
    ((SECONDS <= ${last_start:-SECONDS})) || exit 0
    mkdir "/run/lab/job$((++jobs))" && cd "/run/lab/job$jobs" || exit
    local before=$(packets) status=0 stream line
    echo "start "
    "$@" >/run/job.stdout 2>/run/job.stderr || status=$?
    for stream in stdout stderr; do
        while IFS= read -r line || [[ $line ]]; do echo "$stream $line"; done </run/job.$stream
    done
    echo "packets $(($(packets) - before))"
    echo "status $status"
}
"#;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Driver {
    /// Soft-RoCE
    Rxe,
    /// Soft-iWARP
    Siw,
}

impl Driver {
    pub const ALL: [Driver; 2] = [Driver::Rxe, Driver::Siw];

    pub fn name(self) -> &'static str {
        match self {
            Driver::Rxe => "rxe",
            Driver::Siw => "siw",
        }
    }
}

#[derive(Default)]
pub struct LabOutcome {
    pub outcome: Outcome,
    /// What the first guest's RDMA device sent during the job. siw does not count.
    pub packets: Option<u64>,
}

/// Installs what the lab needs.
pub fn prepare() -> Result<()> {
    ensure!(cfg!(target_arch = "x86_64"), "the lab needs an x86-64 host");
    debian::install(PACKAGES)
}

/// Runs the jobs in order, and hands over each one's index and outcome as it ends.
pub fn run(driver: Driver, jobs: &[Job], ended: impl FnMut(usize, LabOutcome)) -> Result<()> {
    run_until(driver, jobs, None, ended)
}

/// The same, but no job is started after `deadline`, which the boot delays.
pub fn run_until(
    driver: Driver,
    jobs: &[Job],
    deadline: Option<Instant>,
    mut ended: impl FnMut(usize, LabOutcome),
) -> Result<()> {
    let mut script = PRELUDE.to_owned();
    if let Some(deadline) = deadline {
        writeln!(script, "last_start={}", (deadline - Instant::now()).as_secs())?;
    }
    jobs.iter().try_for_each(|job| writeln!(script, "job {}", job.shell_line()))?;
    let file = tempfile::NamedTempFile::new_in(places::target("lab")?)?;
    fs::write(&file, script)?;

    let limit = BOOT_SECONDS + jobs.iter().map(Job::limit_seconds).sum::<u64>();
    let mut lab = Command::new(places::root().join("lab/lab.sh"))
        .args(["--driver", driver.name(), "--timeout", &limit.to_string(), "--", "bash"])
        .arg(file.path())
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot start lab/lab.sh")?;

    let (mut current, mut start, mut count) = (LabOutcome::default(), Instant::now(), 0);
    for line in BufReader::new(lab.stdout.take().context("the lab has no output")?).split(b'\n') {
        let line = line?;
        match String::from_utf8_lossy(&line).split_once(' ') {
            Some(("start", _)) => start = Instant::now(),
            Some(("stdout", text)) => writeln!(current.outcome.stdout, "{text}")?,
            Some(("stderr", text)) => writeln!(current.outcome.stderr, "{text}")?,
            Some(("packets", n)) if driver == Driver::Rxe => current.packets = Some(n.parse()?),
            Some(("status", status)) => {
                current.outcome.status = status.parse()?;
                current.outcome.elapsed = start.elapsed();
                ended(count, std::mem::take(&mut current));
                count += 1;
            }
            _ => {}
        }
    }
    let status = lab.wait()?;
    let is_whole = count == jobs.len() || (deadline.is_some() && status.success());
    ensure!(is_whole, "the lab ended after {count} of {} jobs ({status})", jobs.len());
    Ok(())
}
