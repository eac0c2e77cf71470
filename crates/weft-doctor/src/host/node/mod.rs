//! The check of a node before a job, which has to answer in time whatever a driver does.
//!
//! A process with a thread that is stuck in the kernel can be neither killed nor reaped. So a child
//! touches the devices, and holds none of the caller's pipes. It says what it is waiting for.

mod needs;

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use rustix::process::{Resource, getrlimit};
use serde::{Deserialize, Serialize};
use weft_settings::Settings;
use weft_verbs::{System, Verbs};

use super::facts::Facts;
use super::trial;
pub use needs::Needs;

/// Kept back from the caller's time, for this process to start and to end.
const MARGIN: Duration = Duration::from_millis(150);

/// What the child waits for before it knows the devices.
const LISTING: &str = "the RDMA driver";

/// Each with one line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    Fit(String),
    Unfit(String),
    /// The check has failed, and the node may be sound.
    Unknown(String),
}

#[derive(Serialize, Deserialize)]
enum Progress {
    Asked(String),
    Answered(String),
    Done(Verdict),
}

/// `child` is a command that calls [`check_as_child`].
pub fn check(child: &mut Command, limit: Duration) -> Verdict {
    let deadline = Instant::now() + limit.saturating_sub(MARGIN);
    let spawned = child.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
    let mut child = match spawned {
        Ok(child) => child,
        Err(error) => return Verdict::Unknown(format!("cannot start the check: {error}")),
    };
    let (sender, receiver) = mpsc::channel();
    let lines = BufReader::new(child.stdout.take().expect("it is piped")).lines();
    // A provider may print lines of its own.
    let progress = lines.map_while(Result::ok).filter_map(|line| serde_json::from_str(&line).ok());
    std::thread::spawn(move || { progress }.try_for_each(|step| sender.send(step)));
    let mut waiting = BTreeSet::new();
    let what = loop {
        match receiver.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(Progress::Asked(name)) => drop(waiting.insert(name)),
            Ok(Progress::Answered(name)) => drop(waiting.remove(&name)),
            Ok(Progress::Done(verdict)) => return verdict,
            Err(RecvTimeoutError::Timeout) => break format!("hangs for {} s", limit.as_secs()),
            Err(RecvTimeoutError::Disconnected) => break "crashes".to_owned(),
        }
    };
    // It is not waited for.
    let _ = child.kill();
    match waiting.first() {
        Some(name) => Verdict::Unfit(format!("{name} {what}")),
        None => Verdict::Unknown(format!("the check itself {what}")),
    }
}

pub fn check_as_child(needs: &Needs) {
    tell(Progress::Done(match Settings::from_env() {
        Ok(settings) => needs.judge(&gather(needs, settings)),
        Err(error) => Verdict::Unknown(error.to_string()),
    }));
}

fn gather(needs: &Needs, settings: Settings) -> Facts {
    let list = || {
        let found = if needs.has_ports() { System.inventory() } else { Default::default() };
        Facts::new(Path::new("/"), found, Ok(settings))
    };
    let mut facts = asking(LISTING, list);
    // A prolog runs as root, whom the limit does not bind. The daemon's jobs inherit it all the same.
    facts.report.memlock = getrlimit(Resource::Memlock).maximum;
    // One after another, the adapters of a large host could take all of the time.
    std::thread::scope(|scope| {
        for device in &mut facts.report.devices {
            scope.spawn(move || {
                let adapter = &device.adapter;
                (device.opened, device.failure) =
                    asking(&adapter.name, || trial::run(&mut System, adapter, 0));
            });
        }
    });
    facts
}

fn asking<T>(name: &str, ask: impl FnOnce() -> T) -> T {
    tell(Progress::Asked(name.to_owned()));
    let answer = ask();
    tell(Progress::Answered(name.to_owned()));
    answer
}

fn tell(progress: Progress) {
    let line = serde_json::to_string(&progress).expect("it holds only text");
    // This fails only once the parent has given up.
    let _ = writeln!(std::io::stdout(), "\n{line}");
}
