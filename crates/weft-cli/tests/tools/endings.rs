//! Exit statuses, messages, and that nothing is left running.

use std::io::Write;
use std::time::Duration;

use rustix::process::Signal;

use crate::support::{Outcome, Running, eventually, process_state, run, script, send};

/// Rank 1 does `what` while the others, there and on another host, would run for ever.
fn when_rank_1(what: &str) -> Outcome {
    let text =
        format!("init; ask barrier_in; if [ $PMI_RANK = 1 ]; then {what}; fi; exec sleep 600");
    run(&mut script("-host localhost,a.test:2", &text))
}

#[test]
fn a_failing_rank_ends_the_job_and_gives_its_status() {
    when_rank_1("kill -SEGV $$").assert_failed(139, &["rank 1 on a.test", "SIGSEGV"]);
    when_rank_1("exit 3").assert_failed(3, &["rank 1 on a.test", "without calling MPI_Finalize"]);
    when_rank_1("exit 0").assert_failed(1, &["rank 1 on a.test", "without calling MPI_Finalize"]);
    when_rank_1("tell nonsense").assert_failed(1, &["rank 1 on a.test", "nonsense"]);
    run(&mut script("-np 2", "[ $PMI_RANK = 0 ] && exec sleep 600; exit 4"))
        .assert_failed(4, &["rank 1"]);
}

#[test]
fn an_abort_gives_its_code() {
    when_rank_1("tell abort exitcode=42; exit 1")
        .assert_failed(42, &["rank 1", "MPI_Abort with code 42"]);
    when_rank_1("tell abort exitcode=256").assert_failed(1, &["code 256"]);
    when_rank_1("tell abort exitcode=0; exit 0").assert_failed(0, &["code 0"]);
    run(&mut script("-np 8", "init; tell abort exitcode=5 message=bad%20tag; exit 5"))
        .assert_failed(5, &[": bad tag"]);
}

#[test]
fn a_failure_after_finalize_lets_the_others_finish() {
    let outcome = run(&mut script(
        "-np 2",
        "init; ask finalize; [ $PMI_RANK = 1 ] && exit 6; sleep 1; echo saved",
    ));
    outcome.assert_failed(6, &["rank 1", "status 6"]);
    assert_eq!(outcome.stdout, b"saved\n");
}

#[test]
fn a_rank_that_never_joins_does_not_hang_the_others() {
    let outcome = run(&mut script(
        "-host localhost,a.test",
        "[ $PMI_RANK = 1 ] && exit; init; ask barrier_in",
    ));
    outcome.assert_failed(1, &["rank 1 on a.test has exited"]);
}

#[test]
fn a_time_limit_ends_the_job() {
    run(&mut script("-np 2 --timeout 1", "sleep 600")).assert_failed(110, &["time limit of 1s"]);
    run(script("-np 2", "sleep 600").env("MPIEXEC_TIMEOUT", "1")).assert_failed(110, &["1s"]);
}

/// A job on two hosts whose ranks each have a child, and an orphan in a session of its own.
struct ProcessTree {
    job: Running,
    ranks: Vec<i32>,
    everyone: Vec<i32>,
}

impl ProcessTree {
    fn start(before: &str, after: &str) -> Self {
        Self::with("", before, after)
    }

    fn with(options: &str, before: &str, after: &str) -> Self {
        let text = format!(
            "{before}\nsleep 600 &>/dev/null & echo $$ $! $(setsid sleep 600 &>/dev/null & echo $!) $PPID\n{after}"
        );
        let mut job =
            Running::start(&mut script(&format!("-host localhost,a.test {options}"), &text));
        let mut read =
            || job.line().split(' ').map(|pid| pid.parse().unwrap()).collect::<Vec<i32>>();
        let lines = [read(), read()];
        Self { job, ranks: lines.iter().map(|pids| pids[0]).collect(), everyone: lines.concat() }
    }

    fn relay(&self) -> i32 {
        let is_relay =
            |pid: &i32| std::fs::read(format!("/proc/{pid}/comm")).unwrap() == b"weft-relay\n";
        self.ranks.iter().map(|&rank| parent(parent(parent(rank)))).find(is_relay).unwrap()
    }

    fn finish(self) -> Outcome {
        let outcome = self.job.finish();
        let all_dead = || self.everyone.iter().all(|&pid| process_state(pid).is_none());
        eventually("every process ends", all_dead);
        outcome
    }
}

fn parent(pid: i32) -> i32 {
    process_state(pid).unwrap().1
}

#[test]
fn a_job_that_succeeds_leaves_nothing() {
    let outcome = ProcessTree::with("--set grace-period=2", "", "").finish();
    assert_eq!(outcome.status, Some(0));
    let [note, warning, _fix] = outcome.stderr.lines().collect::<Vec<_>>()[..] else {
        panic!("{outcome:?}")
    };
    assert!(note.contains("waiting up to 2 s for sleep (pid"), "{note}");
    assert!(warning.starts_with("warning: ended") && warning.contains("sleep (pid"), "{warning}");
}

/// Presses Ctrl-C as a person does who will not wait.
fn press_twice(processes: &mut ProcessTree) {
    for _ in 0..2 {
        send(processes.job.pid(), Signal::INT);
        std::thread::sleep(Duration::from_millis(500));
    }
}

#[test]
fn ctrl_c_ends_even_ranks_that_ignore_it() {
    let processes = ProcessTree::with("--set grace-period=2", "trap '' INT TERM", "wait");
    send(processes.job.pid(), Signal::INT);
    let words = ["press Ctrl-C again", "SIGINT", "killed bash (pid", "raise WEFT_GRACE_PERIOD"];
    processes.finish().assert_failed(130, &words);
}

#[test]
fn killing_the_launcher_leaves_nothing() {
    let processes = ProcessTree::start("trap '' TERM", "wait");
    send(processes.job.pid(), Signal::KILL);
    assert_eq!(processes.finish().status, None);
}

#[test]
fn killing_an_agent_or_its_keeper_leaves_nothing() {
    for (rank, is_keeper) in [(0, false), (1, false), (0, true), (1, true)] {
        let processes = ProcessTree::start("", "wait");
        let agent = parent(processes.ranks[rank]);
        send(if is_keeper { parent(agent) } else { agent }, Signal::KILL);
        processes.finish().assert_failed(1, &["agent"]);
    }
}

/// Whether everything is gone 5 s after `cause`, though no process obeys a signal.
///
/// The time is counted in short sleeps, which a busy or suspended machine stretches as it does the
/// job. What is left is the launcher's own waiting.
fn ends_in_time(cause: fn(&mut ProcessTree)) -> bool {
    let mut processes = ProcessTree::start(
        "trap '' INT QUIT TERM; init",
        r#"read -r command && eval "$command"; wait"#,
    );
    processes.everyone.push(processes.job.pid());
    cause(&mut processes);
    let is_in_time = (0..500).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        processes.everyone.iter().all(|&pid| process_state(pid).is_none())
    });
    assert_ne!(processes.finish().status, Some(0));
    is_in_time
}

#[test]
fn every_ending_takes_less_than_5_s() {
    fn first_rank(processes: &mut ProcessTree, action: &str) {
        writeln!(processes.job.stdin(), "{action}").unwrap();
    }
    type Ending = (&'static str, fn(&mut ProcessTree));
    let endings: [Ending; 8] = [
        ("crash", |processes| first_rank(processes, "kill -SEGV $$")),
        ("abort", |processes| first_rank(processes, "tell abort exitcode=3")),
        ("exit", |processes| first_rank(processes, "exit 0")),
        ("Ctrl-C twice", press_twice),
        ("SIGQUIT", |processes| send(processes.job.pid(), Signal::QUIT)),
        ("killed launcher", |processes| send(processes.job.pid(), Signal::KILL)),
        ("killed agent", |processes| send(parent(processes.ranks[1]), Signal::KILL)),
        ("lost host", |processes| send(processes.relay(), Signal::KILL)),
    ];
    std::thread::scope(|scope| {
        for (name, cause) in endings {
            // A wait that is too long fails every time, and a stalled machine does not.
            scope.spawn(move || assert!((0..3).any(|_| ends_in_time(cause)), "{name}"));
        }
    });
}

#[test]
fn killing_a_relay_leaves_nothing() {
    let processes = ProcessTree::start("", "wait");
    send(processes.relay(), Signal::KILL);
    processes.finish().assert_failed(1, &["lost Weft's relay"]);
}

#[test]
fn signals_reach_the_ranks() {
    let traps =
        "trap 'echo checkpoint' USR1 USR2; trap 'echo goodbye; exit' TERM; exec 2>/dev/null";
    let mut processes = ProcessTree::start(traps, "for _ in 1 2 3 4; do sleep 600 & wait $!; done");
    let launcher = processes.job.pid();
    // A scheduler signals every process of a job. A second copy would show in the output at the end.
    let mut agents = Vec::from_iter(processes.ranks.iter().map(|&rank| parent(rank)));
    agents.dedup();
    let agents = agents.into_iter().flat_map(|agent| [agent, parent(agent)]);
    for pid in agents.chain(processes.ranks.iter().copied()).chain([launcher]) {
        send(pid, Signal::USR1);
    }
    assert_eq!([processes.job.line(), processes.job.line()], ["checkpoint"; 2]);
    send(launcher, Signal::USR2);
    assert_eq!([processes.job.line(), processes.job.line()], ["checkpoint"; 2]);

    let all_stopped = || {
        processes.ranks.iter().chain([&launcher]).all(|&pid| process_state(pid).unwrap().0 == 'T')
    };
    send(launcher, Signal::TSTP);
    eventually("the job stops", all_stopped);
    send(launcher, Signal::CONT);
    eventually("the job goes on", || process_state(processes.ranks[0]).unwrap().0 != 'T');

    send(launcher, Signal::TERM);
    let outcome = processes.finish();
    outcome.assert_failed(143, &["SIGTERM"]);
    assert_eq!(outcome.stdout, b"goodbye\ngoodbye\n");
}
