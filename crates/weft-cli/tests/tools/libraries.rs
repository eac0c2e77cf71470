//! The install tree: what `mpicc` links, and which library `mpirun` gives a program. The
//! libraries here have one function, which says whose they are. The tree has no `weft-preload`:
//! `tests/system/finding_the_abi.sh` tests that.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Outcome, WEFT, run, scratch};

const PROGRAM: &str =
    "#include <stdio.h>\nconst char *whose(void);\nint main(void) { puts(whose()); }\n";

fn build_library(path: &Path, whose: &str) {
    let source = path.with_file_name("library.c");
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let text =
        format!("const char *whose(void) {{ return \"{whose}\"; }}\nint ompi_mpi_comm_world;\n");
    fs::write(&source, text).unwrap();
    let soname = format!("-Wl,-soname,{}", path.file_name().unwrap().display());
    run(Command::new("cc").args(["-shared", "-fPIC", &soname, "-o"]).args([path, &source])).text();
}

fn build_tree(prefix: &Path) {
    fs::create_dir_all(prefix.join("bin")).unwrap();
    fs::hard_link(WEFT, prefix.join("bin/weft")).unwrap();
    for name in ["mpirun", "mpiexec", "mpicc", "mpicxx"] {
        symlink("weft", prefix.join("bin").join(name)).unwrap();
    }
    build_library(&prefix.join("lib/libmpi_abi.so.1"), "weft standard");
    symlink("libmpi_abi.so.1", prefix.join("lib/libmpi_abi.so")).unwrap();
    fs::create_dir_all(prefix.join("lib/weft/standard")).unwrap();
    symlink("../../libmpi_abi.so.1", prefix.join("lib/weft/standard/libmpi_abi.so.1")).unwrap();
    build_library(&prefix.join("lib/weft/mpich/libmpi.so.12"), "weft mpich");
    for name in ["libmpich.so.12", "libmpi.so.0"] {
        symlink("libmpi.so.12", prefix.join("lib/weft/mpich").join(name)).unwrap();
    }
    build_library(&prefix.join("lib/weft/openmpi/libmpi.so.40"), "weft openmpi");
}

/// Runs a tool of the tree in the folder that holds the tree.
fn tool(prefix: &Path, line: &str) -> Outcome {
    let mut words = line.split(' ');
    let mut command = Command::new(prefix.join("bin").join(words.next().unwrap()));
    let stand_in = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/tools/bin/ssh");
    command.env("WEFT_REMOTE_SHELL", stand_in).env_remove("WEFT_CC").env_remove("WEFT_CXX");
    run(command.args(words).current_dir(prefix.parent().unwrap()))
}

/// Builds `folder/program` against another MPI's library.
fn build_foreign(folder: &Path, soname: &str, path_tag: &str, source: &str) {
    let library: PathBuf = folder.join("vendor").join(soname);
    build_library(&library, "vendor");
    fs::write(folder.join("program.c"), source).unwrap();
    let mut cc = Command::new("cc");
    cc.args(["program.c", "-o", "program", "-Wl,-rpath,$ORIGIN/vendor", path_tag]);
    run(cc.arg(library).current_dir(folder)).text();
}

#[test]
fn a_program_from_mpicc_runs_alone_and_after_the_tree_has_moved() {
    let (_folder, path) = scratch();
    let (first, second) = (path.join("one, two"), path.join("it's moved"));
    build_tree(&first);
    fs::write(path.join("program.c"), PROGRAM).unwrap();
    tool(&first, "mpicc -c program.c").text();
    tool(&first, "mpicc program.o -o program").text();
    assert_eq!(run(&mut Command::new(path.join("program"))).text(), "weft standard\n");
    fs::rename(first, &second).unwrap();
    assert_eq!(
        tool(&second, "mpiexec -host localhost,a.test program").sorted_lines(),
        ["weft standard"; 2]
    );
}

#[test]
fn the_wrappers_answer_build_systems() {
    let (_folder, path) = scratch();
    let prefix = path.join("a b");
    build_tree(&prefix);
    let answer =
        |line| tool(&prefix, line).text().trim_end().replace(prefix.to_str().unwrap(), "P");
    let link = r#"-L"P/lib" -Wl,"-rpath,P/lib" -Wl,--enable-new-dtags -lmpi_abi"#;
    assert_eq!(answer("mpicc -show"), format!(r#"cc -I"P/include" {link}"#));
    assert_eq!(answer("mpicxx --showme:link"), link);
    assert_eq!(answer("mpicc -showme:compile"), r#"-I"P/include""#);
    assert_eq!(answer("mpicxx -compile_info"), r#"c++ -I"P/include""#);
    for line in ["mpicc -c x.c -show", "mpicc -show -E x.c", "mpicc -show x.c -S"] {
        assert!(!answer(line).contains("-lmpi_abi"), "{line}");
    }
    assert_eq!(tool(&prefix, "mpicc -v").status, Some(0));
    assert_ne!(tool(&prefix, "mpicc missing.c").status, Some(0));
    tool(&prefix, "mpicc -showme:nothing").assert_failed(1, &["-showme:nothing"]);
}

#[test]
fn programs_of_both_families_get_weft() {
    let (_folder, path) = scratch();
    let prefixes = [path.join("plain"), path.join("with space")];
    prefixes.iter().for_each(|prefix| build_tree(prefix));
    for (soname, path_tag) in [
        ("libmpi.so.40", "-Wl,--disable-new-dtags"),
        ("libmpi.so.40", "-Wl,--enable-new-dtags"),
        ("libmpich.so.12", "-Wl,--enable-new-dtags"),
        ("libmpi.so.12", "-Wl,--disable-new-dtags"),
        ("libmpi.so.0", "-Wl,--disable-new-dtags"),
        ("libmpi.so.12", "-Wl,--enable-new-dtags"),
    ] {
        build_foreign(&path, soname, path_tag, PROGRAM);
        assert_eq!(run(&mut Command::new(path.join("program"))).text(), "vendor\n");
        for prefix in &prefixes {
            assert_eq!(
                tool(prefix, "mpirun -np 1 ./program").text(),
                if soname.ends_with("40") { "weft openmpi\n" } else { "weft mpich\n" },
                "{soname} {path_tag}"
            );
        }
        fs::remove_dir_all(path.join("vendor")).unwrap();
    }
    assert_eq!(tool(&prefixes[0], "mpirun -np 1 sh -c ./program").text(), "weft mpich\n");
}

#[test]
fn programs_for_an_old_open_mpi_or_an_unknown_mpi_are_refused() {
    let (_folder, path) = scratch();
    build_tree(&path.join("tree"));
    let uses_handle =
        "extern int ompi_mpi_comm_world;\nint main(void) { return ompi_mpi_comm_world; }\n";
    for (soname, source, reason) in [
        ("libmpi.so.20", PROGRAM, "built for Open MPI 1.x or 2.x (libmpi.so.20)"),
        ("libmpi_f77.so.1", PROGRAM, "built for Open MPI 1.x or 2.x (libmpi_f77.so.1)"),
        ("libmpi.so.12", uses_handle, "built for Open MPI 1.x or 2.x (libmpi.so.12)"),
        ("libmpi.so", PROGRAM, "it uses libmpi.so, an MPI whose"),
        ("libmpi_abi.so.0", PROGRAM, "it uses libmpi_abi.so.0, an MPI whose"),
    ] {
        build_foreign(&path, soname, "-Wl,--enable-new-dtags", source);
        tool(&path.join("tree"), "mpirun -np 2 ./program")
            .assert_failed(126, &[reason, "rebuild it"]);
    }
}
