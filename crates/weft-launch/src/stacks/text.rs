//! Makes a stack short, and alike for ranks that are at the same place in the program.

use weft_pmi::printable;
use weft_pmi::watch::Crash;
use weft_stacks::{Frame, Stack};

use super::Calls;
use crate::system::describe_signal;

const MAX_LINES: usize = 20;
/// The name of a C++ template can take pages.
const MAX_NAME_CHARS: usize = 160;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Occasion {
    Crash,
    Running,
}

/// `who` is such as `rank 3 on node1`.
pub(crate) fn describe_crash(who: &str, crash: &Crash, calls: &Calls) -> String {
    let address = crash.address.map(|it| format!(" at address {it:#x}")).unwrap_or_default();
    let lines: String = calls.lines.iter().map(|line| format!("\n  {line}")).collect();
    format!("{who} crashed with {}{address}:{lines}", describe_signal(crash.signal))
}

pub(super) fn lines(Stack { mut frames, mut is_whole }: Stack, occasion: Occasion) -> Vec<String> {
    if let Some(main) = frames.iter().rposition(|it| it.function.as_deref() == Some("main")) {
        frames.truncate(main + 1);
        is_whole = true;
    }
    // What starts a thread is of no interest.
    while is_whole && frames.len() > 1 && frames.pop_if(|frame| is_in_libc(frame)).is_some() {}
    if occasion == Occasion::Running {
        frames.drain(..called_by_weft(&frames));
    }
    // A call into the C library is one line, whether or not its debug information is installed.
    frames.reverse();
    frames.dedup_by(|inner, outer| is_in_libc(inner) && is_in_libc(outer));
    frames.reverse();
    frames.iter_mut().filter(|frame| is_in_libc(frame)).for_each(|frame| frame.source = None);
    let mut lines = Vec::new();
    for run in frames.chunk_by(|a, b| is_in_weft(a) && is_in_weft(b)) {
        let outermost = &run[run.len() - 1];
        if occasion == Occasion::Crash && run.len() > 1 {
            lines.push(line(&run[0]));
        }
        lines.push(run.iter().rev().find_map(mpi_function).unwrap_or_else(|| line(outermost)));
    }
    let fold = |run: &[String]| match run {
        [line] => line.clone(),
        _ => format!("{} ({} times)", run[0], run.len()),
    };
    let mut lines = Vec::from_iter(lines.chunk_by(|a, b| a == b).map(fold));
    if lines.len() > MAX_LINES || !is_whole {
        lines.truncate(MAX_LINES);
        lines.push("...".to_owned());
    }
    lines
}

/// How many of the innermost frames are in libraries that Weft has called. A rank that waits is in
/// one or another at each instant. A callback of the program's is in a binary that has called Weft.
fn called_by_weft(frames: &[Frame]) -> usize {
    let (inner, outer) = frames.split_at(frames.iter().position(is_in_weft).unwrap_or(0));
    let is_callback =
        |frame: &Frame| !is_in_libc(frame) && outer.iter().any(|it| it.binary == frame.binary);
    if inner.iter().any(is_callback) { 0 } else { inner.len() }
}

fn file_name(frame: &Frame) -> String {
    frame.binary.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn is_in_libc(frame: &Frame) -> bool {
    let name = file_name(frame);
    ["libc.so", "libc-2.", "libpthread"].iter().any(|start| name.starts_with(start))
}

/// A Rust program has Weft linked into it.
fn is_in_weft(frame: &Frame) -> bool {
    file_name(frame).starts_with("libmpi_abi.so")
        || frame.binary.ancestors().nth(2).is_some_and(|folder| folder.ends_with("lib/weft"))
        || frame.function.as_ref().is_some_and(|it| it.trim_start_matches('<').starts_with("weft_"))
}

/// The name that the program has called, whichever of its aliases the symbol has.
fn mpi_function(frame: &Frame) -> Option<String> {
    let path = frame.function.as_ref().filter(|_| is_in_weft(frame))?;
    let mut names = path.split("::").map(|name| name.strip_prefix(['P', 'p']).unwrap_or(name));
    names.find(|name| name.starts_with("MPI_") || name.starts_with("mpi_")).map(printable)
}

pub(super) fn line(frame: &Frame) -> String {
    let mut name = frame.function.clone().unwrap_or_else(|| format!("{:#x}", frame.address));
    if let Some((end, _)) = name.char_indices().nth(MAX_NAME_CHARS) {
        name.replace_range(end.., "...");
    }
    printable(&match (&frame.source, file_name(frame)) {
        (Some((file, line)), _) => format!("{name} at {file}:{line}"),
        (None, binary) if binary.is_empty() => name,
        (None, binary) => format!("{name} in {binary}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const WEFT: &str = "/opt/lib/weft/mpich/libmpi.so.12";
    const LIBC: &str = "/lib/libc.so.6";

    fn shown(occasion: Occasion, calls: &[(&str, &str)]) -> Vec<String> {
        let frame = |&(function, binary): &(&str, &str)| Frame {
            function: Some(function.to_owned()),
            binary: binary.into(),
            ..Frame::default()
        };
        lines(Stack { frames: calls.iter().map(frame).collect(), is_whole: true }, occasion)
    }

    #[test]
    fn only_a_crash_shows_the_inside_of_an_mpi_call() {
        let calls = [
            ("memcpy", LIBC),
            ("copy", WEFT),
            ("progress", WEFT),
            ("PMPI_Recv", WEFT),
            ("main", "/a"),
            ("start", LIBC),
        ];
        for moment in 0..4 {
            assert_eq!(shown(Occasion::Running, &calls[moment..]), ["MPI_Recv", "main in a"]);
        }
        let crash = ["memcpy in libc.so.6", "copy in libmpi.so.12", "MPI_Recv", "main in a"];
        assert_eq!(shown(Occasion::Crash, &calls), crash);
    }

    #[test]
    fn a_callback_is_kept_and_its_name_is_escaped() {
        let calls = [("add\x1b", "/a"), ("add\x1b", "/a"), ("MPI_Reduce", WEFT), ("main", "/a")];
        let lines = [r"add\u{1b} in a (2 times)", "MPI_Reduce", "main in a"];
        assert_eq!(shown(Occasion::Running, &calls), lines);
    }
}
