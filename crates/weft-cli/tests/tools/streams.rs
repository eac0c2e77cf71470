//! Standard input, output and error.

use std::fs::File;
use std::io::{BufRead, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::process::Signal;
use rustix::pty::{self, OpenptFlags};

use crate::support::{
    Running, WEFT, eventually, mpirun, process_state, run, scratch, script, send,
};

#[test]
fn lines_are_neither_torn_nor_lost() {
    // The blocks of `dd` end in the middle of lines.
    let text = r#"seq -f "$PMI_RANK %g $(printf %0200d 0)" 5000 | dd obs=4096 status=none"#;
    let outcome = run(&mut script("-host localhost:2,a.test:2", text));
    let mut counts = [0; 4];
    for line in outcome.text().lines() {
        let rank: usize = line[..1].parse().unwrap();
        counts[rank] += 1;
        assert_eq!(line, format!("{rank} {} {:0200}", counts[rank], 0));
    }
    assert_eq!(counts, [5000; 4]);
}

#[test]
fn the_two_streams_stay_apart() {
    let outcome = run(&mut script("-host a.test", "printf out; printf err >&2"));
    assert_eq!((&outcome.stdout[..], &outcome.stderr[..]), (&b"out"[..], "err"));
}

#[test]
fn input_reaches_rank_0_alone_and_unchanged() {
    let bytes: Vec<u8> =
        (0..3_000_000u32).map(|at| (at.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
    for hosts in ["localhost,a.test", "a.test:2"] {
        let mut job = Running::start(&mut mpirun(&format!("-host {hosts} cat")));
        let (mut stdin, bytes) = (job.stdin(), &bytes);
        std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(bytes).unwrap());
            assert!(job.finish().stdout == *bytes, "{hosts}");
        });
    }
}

#[test]
fn a_prompt_appears_before_its_answer_is_typed() {
    let mut job = Running::start(&mut script("-np 1", "printf 'n? '; read n; echo got $n"));
    let mut prompt = [0; 3];
    job.stdout().read_exact(&mut prompt).unwrap();
    assert_eq!(&prompt, b"n? ");
    job.stdin().write_all(b"7\n").unwrap();
    assert_eq!(job.finish().text(), "got 7\n");
}

#[test]
fn a_slow_reader_holds_the_job_back_and_loses_nothing() {
    let (_folder, path) = scratch();
    let mut job =
        Running::start(script("-np 1", "yes | head -c 20000000; touch done").current_dir(&path));
    job.stdout().fill_buf().unwrap();
    std::thread::sleep(Duration::from_secs(1));
    assert!(!path.join("done").exists());
    assert_eq!(job.finish().text().len(), 20_000_000);
}

#[test]
fn a_reader_that_never_reads_does_not_block_a_signal() {
    let mut job = Running::start(&mut mpirun("-np 2 --set grace-period=1 yes"));
    job.line();
    send(job.pid(), Signal::TERM);
    eventually("mpirun exits", || process_state(job.pid()).is_none());
    assert_eq!(job.finish().status, Some(143));
}

#[test]
fn a_reader_that_leaves_ends_the_job_quietly() {
    let mut job = Running::start(&mut mpirun("-host localhost,a.test yes"));
    job.line();
    job.close_stdout();
    let outcome = job.finish();
    assert_eq!((outcome.status, outcome.stderr.as_str()), (Some(141), ""));
}

#[test]
fn output_that_cannot_be_written_is_a_failure() {
    for program in ["echo hello", "printf hello"] {
        let text = format!("exec \"$0\" run -np 1 {program} >/dev/full");
        run(Command::new("sh").args(["-c", &text, WEFT])).assert_failed(1, &["No space left"]);
    }
}

#[test]
fn a_background_job_on_a_terminal_runs_and_reads_once_in_the_foreground() {
    let master =
        pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    pty::unlockpt(&master).unwrap();
    let name = pty::ptsname(&master, Vec::new()).unwrap();
    let terminal =
        rustix::fs::open(name, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())
            .unwrap();
    let mut master = File::from(master);
    master.write_all(b"typed\n").unwrap();
    let (_folder, path) = scratch();
    let text = r#"exec 3>&1 <&2 >&2; set -m
        "$0" run -np 1 sh -c 'sleep 0.5; touch up; read word; test -t 1 && echo $word >got' &
        until [ -e up ]; do sleep 0.1; done
        echo $(jobs -s | wc -l) stopped >&3; fg; cat got >&3"#;
    let mut shell = Command::new("bash");
    shell.args(["-c", text, WEFT]).current_dir(path);
    // SAFETY: the closure only makes system calls.
    unsafe {
        shell.pre_exec(move || {
            rustix::process::setsid()?;
            rustix::process::ioctl_tiocsctty(&terminal)?;
            Ok(rustix::stdio::dup2_stderr(&terminal)?)
        });
    }
    assert_eq!(run(&mut shell).text(), "0 stopped\ntyped\n");
}
