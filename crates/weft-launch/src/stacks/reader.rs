//! The process that reads stacks.

use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::path::Path;

use weft_pmi::watch::{self, Crash, Report};
use weft_stacks::{Binaries, Process, Registers};

use super::text::{self, Occasion};
use super::{Calls, STACKS_TIMEOUT, Stacks, Target, describe_crash};

/// Takes the ranks on standard input, and writes the stacks to standard output.
pub fn read_stacks() -> io::Result<()> {
    begin()?;
    let (binaries, mut stacks) = (Binaries::default(), Stacks::new());
    let mut request = Vec::new();
    io::stdin().read_to_end(&mut request)?;
    let targets: Vec<Target> = postcard::from_bytes(&request).map_err(io::Error::other)?;
    for Target { id, pid, crash } in targets {
        for calls in calls_of(pid, crash, &binaries) {
            stacks.entry(calls).or_default().insert(id);
        }
    }
    let mut output = io::stdout().lock();
    output.write_all(&postcard::to_stdvec(&stacks).map_err(io::Error::other)?)?;
    output.flush()
}

/// Prints the backtrace of the parent, a job of one that reports its crash on standard input.
pub fn print_crash() -> io::Result<()> {
    begin()?;
    let mut packet = [0; Crash::MAX_PACKET_SIZE];
    let len = io::stdin().read(&mut packet)?;
    let Some(Report::Crash(crash)) = watch::decode(&packet[..len]) else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    let parent = std::os::unix::process::parent_id() as i32;
    let calls = calls_of(parent, Some(crash), &Binaries::default());
    writeln!(io::stderr(), "{}", describe_crash("the program", &crash, &calls[0]))
}

/// `address` is in decimal, and as the binary's own tables count it.
pub fn print_line(binary: &Path, address: &OsStr) -> io::Result<()> {
    begin()?;
    let address = address.to_string_lossy().parse().map_err(io::Error::other)?;
    let binary = Binaries::default().open(binary, binary).ok_or(io::ErrorKind::NotFound)?;
    writeln!(io::stdout(), "{}", text::line(&binary.frames_at(address)[0]))
}

/// This process's exit also frees any thread that it has stopped.
fn begin() -> io::Result<()> {
    let _ = rustix::thread::set_name(c"weft-stacks");
    let limit_time = || {
        std::thread::sleep(STACKS_TIMEOUT);
        std::process::exit(1)
    };
    std::thread::Builder::new().spawn::<_, ()>(limit_time).map(drop)
}

/// Those of the thread that has crashed, or else of all the program's threads. There is at least one.
fn calls_of(pid: i32, crash: Option<Crash>, binaries: &Binaries) -> Vec<Calls> {
    let read = || {
        let process = Process::open(pid, binaries)?;
        if let Some(Crash { registers: [pc, sp, fp, lr], .. }) = crash {
            let stack = process.stack_from(Registers { pc, sp, fp, lr });
            let lines = text::lines(stack, Occasion::Crash);
            return Ok(vec![Calls { is_of_main_thread: true, lines }]);
        }
        let mut all = Vec::new();
        for (thread, name) in process.threads()? {
            let is_of_main_thread = thread == pid;
            if !is_of_main_thread && name.starts_with("weft-") {
                continue;
            }
            match process.stack_of(thread) {
                Ok(stack) => {
                    all.push(Calls {
                        is_of_main_thread,
                        lines: text::lines(stack, Occasion::Running),
                    });
                }
                Err(error) if is_of_main_thread => all.push(unread(&error)),
                // It has ended meanwhile.
                Err(_) => {}
            }
        }
        Ok(all)
    };
    read().unwrap_or_else(|error| vec![unread(&error)])
}

fn unread(error: &io::Error) -> Calls {
    match error.kind() {
        io::ErrorKind::PermissionDenied => {
            Calls::unread("ptrace is forbidden, or a debugger has it")
        }
        _ => Calls::unread(&error.to_string()),
    }
}
