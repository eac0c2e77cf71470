//! Command lines and files as scripts for Open MPI, Hydra and Intel MPI have them. Binding to named
//! CPUs is compared with the vendors in `tests/system/placed_as_by_vendors.sh`.

use std::fs;
use std::io::Write;
use std::path::Path;

use crate::support::{Running, mpirun, run, scratch, script};

/// The first letter of each rank's host, or `.` for this one.
fn places(folder: &Path, variables: &[(&str, &str)], options: &str) -> String {
    let mut command = script(options, "echo $PMI_RANK ${ON_HOST:-.}");
    let outcome = run(command.current_dir(folder).envs(variables.iter().copied()));
    outcome.sorted_lines().iter().map(|line| &line[2..3]).collect()
}

#[test]
fn ranks_go_to_the_hosts_that_the_script_chose() {
    let (_folder, path) = scratch();
    fs::write(path.join("hosts"), "a.test slots=2\nb.test 3\n").unwrap();
    fs::write(path.join("Ranks"), "rank 1=a.test slot=0\nrank 0=+n1 slot=0\nrank 2=+n1 slot=*")
        .unwrap();
    for (options, expected) in [
        ("--hostfile hosts --host b.test", "bbb"),
        ("--hostfile hosts --host b.test:1,a.test:1", "ba"),
        ("-host a.test,b.test,a.test,b.test", "abab"),
        ("-host a.test,b.test,a.test,b.test --rank-by slot", "aabb"),
        ("--default-hostfile hosts", "aabbb"),
        ("-f hosts -rf Ranks", "bab"),
        ("-f hosts --map-by rankfile:file=Ranks -np 2", "ba"),
        ("-f hosts --map-by socket:span -np 2", "ab"),
        ("-f hosts --map-by socket:span -np 4", "aabb"),
        ("-f hosts --map-by node --rank-by socket -np 4", "aabb"),
        ("-f hosts --nooversubscribe --noprefix -v", "aabbb"),
        ("-f hosts --ppr 1:node", "ab"),
        ("-host localhost:2,a.test --nolocal -np 2", "aa"),
        ("-f hosts -launcher fork", "....."),
        ("-f hosts -genv I_MPI_PERHOST 1 -np 4", "abab"),
        ("-f hosts --mca rmaps_base_mapping_policy node", "ababb"),
    ] {
        assert_eq!(places(&path, &[], options), expected, "{options}");
    }
    assert_eq!(places(&path, &[("I_MPI_PERHOST", "1")], "-f hosts -ppn 2"), "aabb");
    assert_eq!(places(&path, &[("OMPI_MCA_orte_rankfile", "Ranks")], "-f hosts"), "bab");
    for (options, words) in [
        ("-f hosts -host c.test", "c.test, which is not in the hostfile"),
        ("-f hosts --nooversubscribe -np 4 true : -np 2", "6 ranks do not fit in 5 slots"),
        ("--nolocal", "leaves no host"),
        ("-f hosts -rf Ranks -np 4", "no line for rank 3"),
        ("-rf Ranks", "has +n1"),
        ("-np 1 -bind-to user:8000", "CPU 8000 is not one of"),
        ("-np 2 --stdin 2", "the last is 1"),
    ] {
        run(script(options, "touch ran").current_dir(&path)).assert_failed(1, &[words]);
    }
    assert!(!path.join("ran").exists());
}

#[test]
fn a_hostfile_may_name_this_user_and_an_interface() {
    let (_folder, path) = scratch();
    let me = run(&mut mpirun("-np 1 id -un")).text().trim().to_owned();
    for text in ["localhost 2".to_owned(), format!("{me}@localhost slots=2")] {
        fs::write(path.join("hosts"), text).unwrap();
        assert_eq!(places(&path, &[], "-f hosts"), "..");
    }
    let with = |text: &str| {
        fs::write(path.join("hosts"), text).unwrap();
        run(script("-f hosts", "echo $ON_HOST=$WEFT_TCP_INTERFACE").current_dir(&path))
    };
    assert_eq!(with("a.test ifhn=127.0.0.1\nb.test").sorted_lines(), ["a.test=lo", "b.test="]);
    with("a.test ifhn=192.0.2.77").assert_failed(1, &["on a.test", "no interface has"]);
    with("a.test binding=moon").assert_failed(1, &["binding= for a.test", "not `moon`"]);
}

#[test]
fn every_way_to_say_do_not_bind_is_followed() {
    let with = |variable: &str, options: &str| {
        let (_folder, path) = scratch();
        fs::write(path.join("settings"), "bind_to = hwthread").unwrap();
        let mut command = mpirun(&format!("-np 1 --display map,bind {options} true"));
        command.env("WEFT_SETTINGS_FILE", path.join("settings")).envs(variable.split_once('='));
        run(&mut command).stderr
    };
    assert!(with("", "").contains("is bound to CPU"));
    assert!(with("I_MPI_PIN=0", "--bind-to hwthread").contains("is bound to CPU"));
    for (variable, options) in [
        ("OMPI_MCA_hwloc_base_binding_policy=none", ""),
        ("PRTE_MCA_hwloc_default_binding_policy=none", ""),
        ("HYDRA_BINDING=none", ""),
        ("I_MPI_PIN=0", ""),
        ("MV2_ENABLE_AFFINITY=0", ""),
        ("", "--mca hwloc_base_binding_policy none"),
        ("", "--prtemca hwloc_default_binding_policy none"),
        ("", "-genv I_MPI_PIN disable"),
        ("", "-env I_MPI_PIN off"),
        ("", "-binding pin=0"),
        ("", "-cpu-bind none"),
    ] {
        let said = with(variable, options);
        assert!(
            said.ends_with("is not bound\n") && said.lines().count() == 1,
            "{variable}{options}: {said}"
        );
    }
    assert!(
        with("I_MPI_PIN_ORDER=scatter", "")
            .starts_with("note: I_MPI_PIN_ORDER is not followed; use")
    );
}

#[test]
fn input_goes_to_the_chosen_rank() {
    for (choice, expected) in [("2", ["0:", "1:", "2:text"]), ("none", ["0:", "1:", "2:"])] {
        let options = format!("-host localhost,a.test:2 --stdin {choice}");
        let mut job = Running::start(&mut script(&options, "echo $PMI_RANK:$(cat)"));
        // With no reader, the job may be over already.
        let _ = job.stdin().write_all(b"text");
        assert_eq!(job.finish().sorted_lines(), expected);
    }
}

#[test]
fn output_is_labelled_and_merged() {
    let lines = |options| run(&mut script(options, "echo a; echo b >&2; echo c")).text().to_owned();
    assert_eq!(lines("-np 1 --merge-stderr-to-stdout"), "a\nb\nc\n");
    assert_eq!(
        lines("-np 1 --output rank,merge"),
        "[0]<stdout>: a\n[0]<stdout>: b\n[0]<stdout>: c\n"
    );
    assert_eq!(run(&mut mpirun("-np 1 --output tag echo a")).text(), "[1,0]<stdout>: a\n");
    let hydra = run(&mut mpirun("-host a.test,b.test -prepend-pattern %h/%p/%g/%r%% echo x"));
    assert_eq!(hydra.sorted_lines(), ["a.test/0/0/0%x", "b.test/1/0/1%x"]);
    let stamped = run(&mut mpirun("-np 1 --timestamp-output --tag-output echo a"));
    let (date, rest) = stamped.text().split_at("Thu Jan  1 00:00:00 1970".len());
    assert_eq!((date.matches(':').count(), rest), (2, "[1,0]<stdout>:a\n"));
}

#[test]
fn output_goes_to_the_files_of_a_pattern() {
    let (_folder, path) = scratch();
    let with = |options| run(script(options, "echo o$PMI_RANK; echo e >&2").current_dir(&path));
    let read = |name| fs::read_to_string(path.join(name)).unwrap();
    fs::write(path.join("errors"), "of an earlier run").unwrap();
    assert_eq!(with("-np 2 -outfile-pattern out.%r -errfile-pattern errors").text(), "");
    assert_eq!([read("out.0"), read("out.1"), read("errors")], ["o0\n", "o1\n", "e\ne\n"]);
    assert_eq!(with("-np 1 --output file=100%,merge").text(), "");
    assert_eq!(read("100%.1.0.out"), "o0\ne\n");
    assert_eq!(with("-np 1 --output dir=folder:copy,merge").text(), read("folder/1/rank.0/stdout"));
    let failed = with("-np 1 -outfile-pattern absent/%r");
    failed.assert_failed(1, &["absent/0"]);
    assert_eq!(failed.stdout, b"o0\n");
}

#[test]
fn exit_codes_and_the_universe_are_as_in_hydra() {
    let codes = run(&mut mpirun("-host a.test:2,b.test -print-all-exitcodes true"));
    assert!(codes.text().ends_with("] Exit codes: [a.test] 0,0 [b.test] 0\n"), "{codes:?}");
    let failed = run(&mut script("-host a.test -print-all-exitcodes", "exit 3"));
    assert!(failed.status == Some(3) && failed.stdout.ends_with(b"[a.test] 768\n"), "{failed:?}");
    let ask = "init; ask get_universe_size; echo $answer; ask finalize";
    assert!(run(&mut script("-np 1 -usize 77", ask)).text().contains("size=77"));
}

#[test]
fn a_tune_file_gives_way_to_the_command_line() {
    let (_folder, path) = scratch();
    let text =
        "\u{feff}# ours\r\n-x A=1 -x B=1\r\n--mca btl \"tcp,self\" # no verbs\r\npml = ob1\r\n";
    fs::write(path.join("tuned"), text).unwrap();
    let with =
        |options| run(script(options, "echo $A $B $OMPI_MCA_btl $OMPI_MCA_pml").current_dir(&path));
    assert_eq!(with("-np 1 -x B=2 --mca pml ucx --tune tuned").text(), "1 2 tcp,self ucx\n");
    fs::write(path.join("wrong"), "\n-np 4").unwrap();
    with("--tune tuned,wrong").assert_failed(1, &["wrong, line 2", "found `-np`"]);
}
