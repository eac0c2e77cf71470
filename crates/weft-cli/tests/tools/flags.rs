//! The flags that scripts written for other launchers have.

use std::fs;

use crate::support::{WEFT, mpirun, run, scratch, script};

#[test]
fn hosts_and_counts_have_both_spellings() {
    let (_folder, path) = scratch();
    fs::write(path.join("hosts"), "a.test\nb.test\n").unwrap();
    let places = |options: &str| {
        let outcome = run(script(options, "echo $PMI_RANK ${ON_HOST%.test}").current_dir(&path));
        outcome.sorted_lines().iter().map(|line| &line[2..]).collect::<String>()
    };
    for (options, expected) in [
        ("-H a.test,b.test -N 2", "aabb"),
        ("-hosts a.test,b.test -ppn 2 -n 3", "aab"),
        ("-machinefile hosts -npernode 2", "aabb"),
        ("-f hosts --map-by ppr:2:node", "aabb"),
        ("--host a.test:3,b.test:2 --map-by node", "ababa"),
        ("--host a.test:2,b.test:2 --map-by slot:OVERSUBSCRIBE -np 5", "aabba"),
        ("-H a.test -H b.test:2,a.test -q", "aabb"),
        ("--host a.test:3,b.test:3 --map-by node --rank-by slot -np 4", "aabb"),
        ("-f hosts --map-by ppr:2:node --rank-by node", "abab"),
        ("-launcher ssh -rmk user -f hosts -ppn 2 -bycore --bind-to-none", "aabb"),
    ] {
        assert_eq!(places(options), expected, "{options}");
    }
    let mut by_variable = script("", "echo $ON_HOST");
    by_variable.env("HYDRA_HOST_FILE", path.join("hosts"));
    assert_eq!(run(&mut by_variable).sorted_lines(), ["a.test", "b.test"]);
}

#[test]
fn programs_come_from_a_file() {
    let (_folder, path) = scratch();
    let text =
        "\u{feff}# two\r\n-np 2 printenv A\r\n\r\n-n 1 -host a.test printenv A ON_HOST # last\r\n";
    fs::write(path.join("programs"), text).unwrap();
    for options in ["-x A=1 --app programs", "-configfile programs -genv A 1"] {
        assert_eq!(
            run(mpirun(options).current_dir(&path)).sorted_lines(),
            ["1", "1", "1", "a.test"]
        );
    }
    fs::write(path.join("programs"), "true # it's fine\r\n-n 1 echo \"a b\"").unwrap();
    run(mpirun("--app programs").current_dir(&path)).assert_failed(1, &["line 2", "has a quote"]);
    fs::write(path.join("programs"), "--app programs").unwrap();
    run(mpirun("--app programs").current_dir(&path)).assert_failed(1, &["not several"]);
}

#[test]
fn each_host_counts_its_own_parts() {
    let with = |hosts| {
        run(&mut script(&format!("--map-by ppr:2:hwthread -host {hosts}"), "echo $ON_HOST"))
    };
    let cpus = rustix::thread::sched_getaffinity(None).unwrap().count() as usize;
    let expected = [vec!["a.test"; 2 * cpus], vec!["small.test"; 2]].concat();
    assert_eq!(with("a.test,small.test").sorted_lines(), expected);
    with("a.test,down.test").assert_failed(1, &["on down.test", "No route to host"]);
}

#[test]
fn ranks_get_the_variables_that_wrappers_read() {
    for names in [
        "$PMI_RANK/$PMI_SIZE $MPI_LOCALRANKID/$MPI_LOCALNRANKS".to_owned(),
        "$W_RANK/$W_SIZE $W_LOCAL_RANK/$W_LOCAL_SIZE".replace('W', "OMPI_COMM_WORLD"),
        "$W_RANK/$W_SIZE $W_LOCAL_RANK/$W_LOCAL_SIZE".replace('W', "MV2_COMM_WORLD"),
    ] {
        let mut command =
            script("-host a.test,localhost:2 -genv G g", &format!("echo {names} $G$PMIX_RANK"));
        let outcome = run(command.env("PMIX_RANK", "9").env("OMPI_COMM_WORLD_RANK", "9"));
        assert_eq!(outcome.sorted_lines(), ["0/3 0/1 g", "1/3 0/2 g", "2/3 1/2 g"]);
    }
}

#[test]
fn each_line_gets_one_label() {
    let text = "printf 'a\\nb'; sleep 0.1; printf 'c\\n\\n'; echo e >&2";
    let hydra = run(&mut script("-np 1 -l", text));
    assert_eq!((&hydra.stdout[..], &*hydra.stderr), (&b"[0] a\n[0] bc\n[0] \n"[..], "[0] e\n"));
    let open_mpi = run(&mut script("-np 2 --tag-output", "echo $PMI_RANK"));
    assert_eq!(open_mpi.sorted_lines(), ["[1,0]<stdout>:0", "[1,1]<stdout>:1"]);
}

#[test]
fn output_is_copied_to_a_file_for_each_rank() {
    let (_folder, path) = scratch();
    let read = |file: &str| fs::read_to_string(path.join("out/1").join(file)).unwrap();
    let with = |options: &str, text| run(script(options, text).current_dir(&path));
    let shown = with("-host a.test:10 --output-filename out", "echo long line $PMI_RANK");
    assert_eq!((shown.sorted_lines().len(), &*read("rank.07/stdout")), (10, "long line 7\n"));
    assert_eq!(with("-np 10 --output-filename out:nocopy", "echo $PMI_RANK >&2").text(), "");
    assert_eq!([read("rank.07/stdout"), read("rank.07/stderr")], ["", "7\n"]);
    with("--output-filename /dev/null/out", "touch ran").assert_failed(1, &["/dev/null/out"]);
    with("--trace /dev/null/trace", "touch ran").assert_failed(1, &["/dev/null/trace"]);
    assert!(!path.join("ran").exists());
}

#[test]
fn the_output_of_an_earlier_and_larger_run_is_mentioned() {
    let (_folder, path) = scratch();
    let with = |ranks| {
        run(mpirun(&format!("-np {ranks} --output-filename out true")).current_dir(&path)).stderr
    };
    assert_eq!([with(2), with(3), with(3)], [""; 3]);
    assert_eq!(with(2), "note: an earlier run's output remains in out/1/rank.2\n");
    assert!(with(10).ends_with("out/1/rank.0 and 2 more such folders\n"));
}

#[test]
fn a_prefix_names_weft_on_other_hosts_if_they_have_it_there() {
    let (_folder, path) = scratch();
    let prefix = path.join("it's $here");
    let agent = || {
        let mut command = mpirun("-host a.test --prefix");
        run(command.arg(&prefix).args(["sh", "-c", "readlink /proc/$PPID/exe"])).text().to_owned()
    };
    assert_eq!(agent().trim_end(), fs::canonicalize(WEFT).unwrap().to_str().unwrap());
    fs::create_dir_all(prefix.join("bin")).unwrap();
    fs::hard_link(WEFT, prefix.join("bin/weft")).unwrap();
    assert_eq!(agent().trim_end(), prefix.join("bin/weft").to_str().unwrap());
}

#[test]
fn a_crowded_host_gets_a_warning_only_if_cores_were_asked_for() {
    let crowd = rustix::thread::sched_getaffinity(None).unwrap().count() + 1;
    assert_eq!(run(&mut mpirun(&format!("-np {crowd} --bind-to core true"))).text(), "");
    let options = "-host a.test,b.test --map-by slot:PE=2000";
    let said = run(&mut script(options, "")).stderr;
    assert!(said.starts_with("warning: the ranks on ") && said.lines().count() == 1, "{said}");
    let report = run(&mut script(&format!("--report {options}"), "")).stderr;
    assert!(report.contains("were not bound: 1 ranks need 2000 cores"), "{report}");
}
