//! Shows each finding once for the job, with its source lines, and sets the exit status.

use std::ffi::{c_int, c_void};
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex};

use foldhash::HashSet;
use weft_pmi::printable;
use weft_pmi::watch::LINE_FLAG;

use crate::finding::{Finding, Party};
use crate::mailbox::{Answer, Letter};
use crate::site::{self, Place, Site};
use crate::{lock, me, process, serial, with_mailbox};

const EXIT_STATUS: c_int = 1;

#[derive(Default)]
struct Queue {
    keys: HashSet<u64>,
    findings: Vec<Finding>,
}

static QUEUE: LazyLock<Mutex<Queue>> = LazyLock::new(Mutex::default);
static ANY_QUEUED: AtomicBool = AtomicBool::new(false);

/// Keeps a finding for the end of the current call, or of the next. It never waits, so the engine
/// may be locked.
pub fn queue(finding: Finding) {
    let mut queue = lock(&QUEUE);
    if queue.keys.insert(finding.key()) {
        queue.findings.push(finding);
        ANY_QUEUED.store(true, Relaxed);
    }
}

/// For the end of each MPI call.
pub fn show_findings() {
    if ANY_QUEUED.load(Relaxed) && ANY_QUEUED.swap(false, Relaxed) {
        let findings = std::mem::take(&mut lock(&QUEUE).findings);
        findings.iter().filter(|it| !is_ignored(it)).for_each(|finding| _ = show(finding));
    }
}

fn is_ignored(finding: &Finding) -> bool {
    let Some(words) = &process().settings().launch.check_ignore else { return false };
    finding.parties.iter().any(|party| {
        let name = match locate(party).place {
            Place::Code { binary, .. } => binary.to_string_lossy().into_owned(),
            Place::Line(line) => line,
        };
        words.split(',').map(str::trim).any(|word| !word.is_empty() && name.contains(word))
    })
}

/// Returns only if another rank has the same finding, and will end the job.
pub fn end_job(finding: &Finding) {
    show_findings();
    if show(finding) {
        process().abort(EXIT_STATUS, "--check ends the job, since this call cannot go on");
    }
}

/// False if another rank shows it.
fn show(finding: &Finding) -> bool {
    let (key, is_error) = (finding.key(), finding.kind.is_error());
    let claim = |ticket| Letter::Claim { key, is_error, asker: me(), ticket };
    match ask(me(), claim) {
        Some(Answer::First) => {}
        Some(_) => return false,
        None => with_mailbox(|mailbox, _| mailbox.errors += usize::from(is_error)),
    }
    let level = if is_error { "error" } else { "warning" };
    let mut text = format!("{level}: check: {}\n", finding.kind.headline());
    let labels = Vec::from_iter(finding.parties.iter().map(|it| format!("rank {}", it.rank)));
    let width = labels.iter().map(String::len).max().unwrap_or(0).max(7);
    for (party, label) in finding.parties.iter().zip(labels) {
        let Site { call, place } = locate(party);
        text += &format!("  {label:width$}  {call}{}\n", party.detail);
        text += &format!("  {:width$}  {}\n", "", source_line(&place));
    }
    text.extend(finding.kind.fix().map(|fix| format!("  {:width$}  {fix}\n", "fix")));
    print(&text);
    true
}

/// One write, so that the lines of several ranks do not mix.
fn print(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}

/// `None` after a death in the job, since the question may have to pass the dead rank.
fn ask(rank: u32, question: impl FnOnce(u64) -> Letter) -> Option<Answer> {
    let ticket = serial();
    with_mailbox(|mailbox, engine| mailbox.outbox.send(engine, rank, &question(ticket)));
    process().progress.wait_until(|| {
        with_mailbox(|mailbox, engine| {
            let has_death = engine.failed().iter().any(|peer| peer.index() < process().size());
            let answer = mailbox.answers.remove(&ticket);
            (answer.is_some() || has_death).then_some(answer)
        })
    })
}

fn locate(party: &Party) -> Site {
    site::find(party.site).unwrap_or_else(|| {
        match ask(party.rank, |ticket| Letter::Locate { site: party.site, ticket }) {
            Some(Answer::Site(site)) => site,
            _ => Site::default(),
        }
    })
}

/// Debug information is read by a process of its own, as for a backtrace.
fn source_line(place: &Place) -> String {
    let (binary, address) = match place {
        Place::Code { binary, address } => (binary, address),
        Place::Line(line) => return printable(line),
    };
    let line = weft_settings::tree::program().and_then(|program| {
        let mut command = Command::new(program);
        command.arg(LINE_FLAG).arg(binary).arg(address.to_string()).env_remove("LD_PRELOAD");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().ok()?;
        let output = child.stdout.take().map(std::io::read_to_string);
        // This fails if the program reaps its children by itself.
        let _ = child.wait();
        output?.ok()?.lines().next().map(str::to_owned)
    });
    line.unwrap_or_else(|| printable(&format!("{address:#x} in {}", binary.display())))
}

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// For the rank that has counted them, at the end. The program runs on, and a status of 0 is replaced when it exits.
pub fn fail_at_exit(errors: usize) {
    extern "C" fn replace_status(status: c_int, rank: *mut c_void) {
        if status == 0 && rank.addr() == std::process::id() as usize {
            // SAFETY: glibc lets a handler call `exit`. It runs the remaining handlers, which
            // flush the program's files, and then takes the later status.
            unsafe { libc::exit(EXIT_STATUS) }
        }
    }

    print(&format!(
        "error: check: {errors} {} in all\n",
        if errors == 1 { "error" } else { "errors" }
    ));
    // SAFETY: the library is never unloaded, and the argument is only a number.
    unsafe {
        on_exit(replace_status, std::ptr::without_provenance_mut(std::process::id() as usize))
    };
}
