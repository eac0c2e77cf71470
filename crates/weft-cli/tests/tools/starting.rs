//! What a rank finds when it starts.

use std::process::Command;

use crate::support::{WEFT, mpirun, run, scratch, script};

#[test]
fn groups_share_one_world() {
    let text = "init; ask get_appnum; echo $PMI_RANK/$PMI_SIZE ${answer##*=} $A $B; ask finalize";
    let second = script("", text);
    let mut command = script("--oversubscribe --allow-run-as-root -x A=a -np 2 -env B b", text);
    command.args([":", "-n", "1"]).args(second.get_args().skip(1));
    assert_eq!(run(&mut command).sorted_lines(), ["0/3 0 a b", "1/3 0 a b", "2/3 1 a"]);
}

#[test]
fn a_program_is_found_in_the_working_directory() {
    let (_folder, path) = scratch();
    std::os::unix::fs::symlink("/bin/sh", path.join("only-here")).unwrap();
    let outcome = run(mpirun("-np 1 -wdir").arg(&path).args(["only-here", "-c", "pwd -P"]));
    assert_eq!(outcome.text().trim_end(), path.to_str().unwrap());
}

#[test]
fn what_cannot_run_is_named_once() {
    run(&mut mpirun("-np 4 no-such-program")).assert_failed(127, &["no-such-program"]);
    run(&mut mpirun("-np 4 /etc/passwd")).assert_failed(126, &["/etc/passwd", "Permission denied"]);
    run(&mut mpirun("-wdir /no/such/folder true")).assert_failed(1, &["/no/such/folder"]);
    run(&mut mpirun("-x WEFT_TRANSPORTS=ib true")).assert_failed(1, &["WEFT_TRANSPORTS=ib"]);
}

#[test]
fn the_open_file_limit_is_raised_or_explained() {
    let limited = |limit: &str| {
        let text = format!("ulimit {limit} 64; exec \"$0\" run -np 40 echo here");
        run(Command::new("bash").args(["-c", &text, WEFT]))
    };
    assert_eq!(limited("-Sn").sorted_lines(), ["here"; 40]);
    limited("-n")
        .assert_failed(126, &["40 ranks need about 180 open files", "allows 64 open files"]);
}

#[test]
fn ranks_are_bound_as_reported_and_only_when_they_fit() {
    let show = "echo $PMI_RANK $(sed -n 's/^Cpus_allowed_list:\\s*//p' /proc/self/status)";
    let cpus = |line: &str| line.rsplit(' ').next().unwrap().to_owned();
    let unbound = run(&mut script("--bind-to none", show));
    let cores = unbound.sorted_lines().len();
    let all = cpus(unbound.sorted_lines()[0]);

    let oversubscribed = run(&mut script(&format!("-np {}", cores + 1), show));
    assert!(oversubscribed.sorted_lines().iter().all(|line| cpus(line) == all));

    let bound = run(&mut script("--bind-to core --report-bindings", show));
    let mut shares = std::collections::HashSet::new();
    for line in str::from_utf8(&bound.stdout).unwrap().lines() {
        let start = format!("rank {} on ", line.split(' ').next().unwrap());
        let report = bound.stderr.lines().find(|report| report.starts_with(&start)).unwrap();
        assert_eq!(cpus(report), cpus(line));
        shares.insert(cpus(line));
    }
    assert_eq!(shares.len(), cores);
}
