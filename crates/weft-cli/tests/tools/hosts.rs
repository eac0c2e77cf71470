//! Jobs on several hosts.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use rustix::process::Signal;

use crate::support::{Running, mpirun, run, scratch, script, send, stand_in};

const WHERE: &str = "echo $PMI_RANK ${ON_HOST:-here}";

#[test]
fn ranks_fill_the_slots_in_order() {
    let lines = |options: &str| run(&mut script(options, WHERE)).sorted_lines().join(", ");
    assert_eq!(lines("-host a.test:2,b.test"), "0 a.test, 1 a.test, 2 b.test");
    assert_eq!(lines("-np 3 -host chatty.test,localhost"), "0 chatty.test, 1 here, 2 chatty.test");
    assert_eq!(lines("-host [2001:db8::7]:2,::1"), "0 2001:db8::7, 1 2001:db8::7, 2 here");
}

#[test]
fn this_host_needs_no_ssh_under_its_own_name() {
    let name = rustix::system::uname().nodename().to_str().unwrap().to_owned();
    let mut command = script(&format!("-host {name},127.0.0.1"), "echo $MPI_LOCALNRANKS");
    assert_eq!(run(command.env("WEFT_REMOTE_SHELL", "false")).text(), "2\n2\n");
}

#[test]
fn hostfiles_are_read_or_their_fault_is_shown() {
    let (_folder, path) = scratch();
    let with = |text: &str| {
        std::fs::write(path.join("hosts"), text).unwrap();
        run(script("-hostfile hosts", WHERE).current_dir(&path))
    };
    let good = with("\u{feff}a.test\tslots=1 # one\r\n\r\nb.test:1\r\na.test");
    assert_eq!(good.sorted_lines(), ["0 a.test", "1 b.test", "2 a.test"]);
    with("a.test\nb.test slots=x\n").assert_failed(1, &["hostfile hosts", "2 | b.test slots=x"]);
}

#[test]
fn arguments_directory_and_environment_arrive_byte_for_byte() {
    let (_folder, path) = scratch();
    let awkward = b"a 'b' \"c\" $d `e` \\ * ;\n\xff";
    let directory = path.join(OsStr::from_bytes(awkward));
    std::fs::create_dir(&directory).unwrap();
    let text = r#"printf '%s|' "$@" "$(pwd -P)" "$PLAIN" "$WEFT_TRANSPORTS" "$DISPLAY" "$SSH_TTY""#;
    let mut command = script("-host a.test -x DISPLAY", text);
    command.args([OsStr::new("name"), OsStr::from_bytes(awkward), OsStr::new("")]);
    command.current_dir(&directory).env("PLAIN", OsStr::from_bytes(awkward));
    command.envs([("WEFT_TRANSPORTS", "tcp"), ("DISPLAY", ":1"), ("SSH_TTY", "here")]);
    let expected: [&[u8]; 8] =
        [awkward, b"", directory.as_os_str().as_bytes(), awkward, b"tcp", b":1", b"", b""];
    assert_eq!(run(&mut command).stdout, expected.join(&b'|'));
}

#[test]
fn values_cross_hosts_at_each_fence() {
    let text = "init
        for round in a b; do
            ask put kvsname=x key=$round$PMI_RANK value=$round$PMI_RANK; ask barrier_in
            ask get kvsname=x key=$round$(((PMI_RANK + 1) % 4)); got+=${answer##*=}
        done
        ask get kvsname=x key=PMI_process_mapping; echo $PMI_RANK $got ${answer##*=}; ask finalize";
    let outcome = run(&mut script("-host a.test:2,localhost:2", text));
    let expected =
        ["0 a1b1", "1 a2b2", "2 a3b3", "3 a0b0"].map(|start| format!("{start} (vector,(0,2,2))"));
    assert_eq!(outcome.sorted_lines(), expected);
}

#[test]
fn the_universe_has_a_size_only_while_slots_are_free() {
    let text = "init; ask get_universe_size; echo ${answer##*=}; ask finalize";
    assert_eq!(run(&mut script("-np 1 -host localhost:2,a.test:3", text)).text(), "5\n");
    assert_eq!(run(&mut script("-host localhost", text)).text(), "-1\n");
}

#[test]
fn a_spawn_reaches_a_new_host_or_fails_as_a_whole() {
    let text = r#"init
        nap="ranks=1 program=sleep directory=/ hosts=a.test argument=600"
        ask weft_spawn $nap ranks=1 program=absent directory=/ hosts=b.test; echo $answer
        ask weft_spawn ranks=1 program=bash directory=/ hosts=c.test argument=${0// /%20}; echo $answer
        ask finalize"#;
    let (_folder, path) = scratch();
    let child = "echo child on $ON_HOST; echo cmd=finalize >&$PMI_FD";
    std::fs::write(path.join("child"), child).unwrap();
    let outcome = run(script("-np 1", text).arg(path.join("child")));
    let [child, failed, started] = outcome.sorted_lines()[..] else { panic!("{outcome:?}") };
    assert_eq!(child, "child on c.test");
    assert!(started.starts_with("cmd=spawn_result rc=0 kvsname=weft-"), "{started}");
    assert!(failed.contains("rc=-1") && failed.contains("b.test") && failed.contains("absent"));
}

#[test]
fn equal_warnings_and_paths_are_shown_once() {
    let text = r#"init; tell weft_warn 'warning={"FileCallFailed":{"error":"no%20room"}}'
        tell weft_path peer=$((PMI_RANK < 2 ? 2 : 0)) transport=rdma detail=$ON_HOST%20port; ask finalize"#;
    let outcome = run(&mut script("--report --bind-to none -host a.test:2,b.test", text));
    let expected = [
        "warning: an MPI-IO call failed: no room",
        "from    to      transport  device",
        "a.test  b.test  rdma       a.test port",
        "b.test  a.test  rdma       b.test port",
    ];
    assert_eq!(outcome.stderr.lines().collect::<Vec<_>>(), expected);
}

#[test]
fn a_host_that_fails_is_named_with_the_evidence() {
    let with = |host: &str| mpirun(&format!("-host localhost,{host} sleep 600"));
    run(&mut with("down.test")).assert_failed(1, &["on down.test", "No route to host"]);
    run(&mut with("bare.test")).assert_failed(1, &["on bare.test", "/no/such/weft", "same path"]);
    run(&mut with("old.test")).assert_failed(1, &["old.test has Weft \"0.0.0\""]);
    run(&mut with("locked.test")).assert_failed(1, &["on locked.test", "Permission denied"]);
    run(with("mute.test").env("WEFT_LAUNCH_TIMEOUT", "1"))
        .assert_failed(1, &["on mute.test", "no answer"]);
    run(with("a.test").env("WEFT_REMOTE_SHELL", "no-such-shell"))
        .assert_failed(1, &["a.test", "no-such-shell"]);
}

#[test]
fn a_warning_about_its_senders_names_them_all_once() {
    let text = r#"init; [ $PMI_RANK = 1 ] || tell weft_warn 'warning={"NoRdma":{"summary":"why","details":[]}}'
        ask finalize"#;
    let outcome = run(&mut script("-host a.test:2,b.test:2", text));
    assert_eq!(
        outcome.stderr,
        "warning: TCP, not RDMA, is used by 3 of 4 ranks (0 on a.test; 2-3 on b.test): why\n"
    );
}

#[test]
fn a_batch_job_gives_the_hosts_unless_the_user_does() {
    let lines = |options| {
        run(script(options, WHERE).env("LSB_MCPU_HOSTS", "a.test 2 b.test 1"))
            .sorted_lines()
            .join(", ")
    };
    assert_eq!(lines(""), "0 a.test, 1 a.test, 2 b.test");
    assert_eq!(lines("-ppn 1"), "0 a.test, 1 b.test");
    assert_eq!(lines("-host b.test"), "0 b.test");
    run(mpirun("true").env("PBS_NODEFILE", "/no/such/file")).assert_failed(1, &["PBS_NODEFILE"]);
}

/// A job on `hosts`, of which none logs in to more than two others.
fn in_a_tree(hosts: &str, text: &str) -> std::process::Command {
    let mut command = script(&format!("-host {hosts}"), text);
    command.env("WEFT_REMOTE_SHELL", stand_in().join("ssh")).env("WEFT_LAUNCH_FANOUT", "2");
    command
}

#[test]
fn many_hosts_start_each_other() {
    let text = "init; ask put kvsname=x key=k$PMI_RANK value=$ON_HOST; ask barrier_in
        ask get kvsname=x key=k$((7 - PMI_RANK)); echo $ON_HOST $FROM_HOST ${answer##*=}; ask finalize";
    let outcome = run(&mut in_a_tree(&"a,b,c,d,e,f,g,h,".replace(',', ".test,"), text));
    let lines = outcome.sorted_lines().join(", ").replace(".test", "");
    assert_eq!(lines, "a h, b a g, c b f, d a e, e d, f e c, g f b, h e a");

    run(&mut in_a_tree("a.test,down.test,c.test", "sleep 600")).assert_failed(
        1,
        &["on down.test", "No route to host", "ran on a.test", "WEFT_LAUNCH_FANOUT=0"],
    );
}

#[test]
fn a_stopped_launcher_is_not_taken_for_a_silent_host() {
    let mut command = script("-host a.test", "echo up; read line; echo $line");
    let mut job = Running::start(command.env("WEFT_HOST_TIMEOUT", "3"));
    job.line();
    send(job.pid(), Signal::STOP);
    std::thread::sleep(std::time::Duration::from_secs(5));
    send(job.pid(), Signal::CONT);
    std::io::Write::write_all(&mut job.stdin(), b"alive\n").unwrap();
    assert_eq!(job.finish().text(), "alive\n");
}

#[test]
fn an_answer_that_is_too_long_for_its_socket_arrives_whole() {
    let text = "init
        value=$(head -c 600000 /dev/zero | tr '\\0' A)
        tell weft_contact value=$value; tell barrier_in
        head -n 1 <&$PMI_FD | tr -cd A | wc -c
        ask finalize";
    let letters: usize = run(&mut script("-np 1", text)).text().trim().parse().unwrap();
    assert!(letters >= 599_990, "{letters}");
}
