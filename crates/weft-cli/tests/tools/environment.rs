//! Which variables reach a rank, and which leave this host.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::{mpirun, run, scratch, script, stand_in};

fn with_variables(command: &mut Command) -> &mut Command {
    command.envs([("A", "first-value"), ("B", "second-value"), ("C", "third-value")])
}

#[test]
fn lists_limit_what_ranks_get_on_every_host() {
    for (options, expected) in [
        ("", "fst"),
        ("-genvlist A,C,UNSET", "f-t"),
        ("-genvlist A -genvlist B", "fs-"),
        ("-genvnone", "---"),
        ("-genvnone -x B -genv C c", "-sc"),
        ("-genvlist A -env A a", "a--"),
        ("-genvlist A -envlist B", "-s-"),
        ("-genvnone -envall", "fst"),
        ("-genvall -envnone", "---"),
    ] {
        let text = r#"printf '%.1s' "${A--}" "${B--}" "${C--}"; echo"#;
        let mut command = script(&format!("-host localhost,a.test {options}"), text);
        assert_eq!(run(with_variables(&mut command)).sorted_lines(), [expected; 2], "{options}");
    }
}

#[test]
fn what_is_left_out_never_travels() {
    let (_folder, path) = scratch();
    let (shell, child) = (path.join("shell"), path.join("child"));
    let copying =
        format!("#!/bin/sh\ntee {}/$1 | {}/ssh \"$@\"", path.display(), stand_in().display());
    fs::write(&shell, copying).unwrap();
    fs::set_permissions(&shell, fs::Permissions::from_mode(0o755)).unwrap();
    fs::write(&child, "echo child $A $B; echo cmd=finalize >&$PMI_FD").unwrap();
    let spawn = r#"echo "cmd=weft_spawn ranks=1 program=bash directory=/ hosts=c.test argument=${0// /%20}" >&$PMI_FD
        read -ru $PMI_FD"#;
    let mut command = mpirun("-host all.test true : -host b.test -envlist B true : -host a.test");
    command.args(["-envlist", "A", "bash", "-c", spawn]).arg(child).env("WEFT_REMOTE_SHELL", shell);
    assert_eq!(run(with_variables(&mut command)).text(), "child first-value\n");
    let sent_to = |host: &str| {
        let sent = String::from_utf8_lossy(&fs::read(path.join(host)).unwrap()).into_owned();
        ["first-value", "second-value", "third-value"].map(|value| sent.contains(value))
    };
    assert_eq!(sent_to("all.test"), [true; 3]);
    assert_eq!(sent_to("b.test"), [false, true, false]);
    assert_eq!([sent_to("a.test"), sent_to("c.test")], [[true, false, false]; 2]);
}
