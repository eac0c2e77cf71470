//! Fetches, configures and compiles the suite, once for each ABI.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::job::Job;
use crate::places;
use crate::provision::{self, debian};
use crate::suite::{Plan, Suite};

/// Without these, the tests of functions from MPI 3.0 do nothing unless the header is MPICH's.
const ALL_TESTS: &str = "-DTEST_NEIGHB_COLL=1 -DTEST_HINDEXED_BLOCK=1";
/// The suite calls three functions of MPI 4.1 by the names of their drafts, and two by MPI-1's.
const FINAL_NAMES: &str = "-DMPIX_Delete_error_class=MPI_Remove_error_class \
    -DMPIX_Delete_error_code=MPI_Remove_error_code \
    -DMPIX_Delete_error_string=MPI_Remove_error_string \
    -DMPI_Type_hvector=MPI_Type_create_hvector -DMPI_Type_hindexed=MPI_Type_create_hindexed";
/// Without interfaces, gfortran wants all calls of a procedure to pass the same types.
const FORTRAN_FLAGS: &str = "-O0 -w -fallow-argument-mismatch";

/// What differs between the builds.
struct Toolchain {
    folder: PathBuf,
    c_compiler: PathBuf,
    definitions: &'static str,
}

impl Toolchain {
    fn of(plan: &Plan) -> Result<Toolchain> {
        Ok(match (&plan.weft, plan.options.abi()) {
            (Some(weft), "standard") => Toolchain {
                folder: weft.programs("mpich-suite")?,
                c_compiler: weft.bin().join("mpicc"),
                definitions: FINAL_NAMES,
            },
            (_, "openmpi") => {
                debian::install(&["libopenmpi-dev"])?;
                Toolchain {
                    folder: places::cache("suites/mpich/build-openmpi")?,
                    c_compiler: "mpicc.openmpi".into(),
                    // Debian's library has MPI-1's functions, and its header hides them.
                    definitions: "-DOMPI_OMIT_MPI1_COMPAT_DECLS=0",
                }
            }
            _ => Toolchain {
                folder: places::cache("suites/mpich/build-mpich")?,
                c_compiler: "mpicc.mpich".into(),
                definitions: "",
            },
        })
    }
}

/// Configure's options for the Fortran wrapper that goes with a C one.
fn fortran_options(c_compiler: &Path) -> Result<Vec<String>> {
    debian::install(&["gfortran"])?;
    let name = c_compiler.file_name().unwrap_or_default().to_string_lossy();
    let compiler = c_compiler.with_file_name(name.replace("mpicc", "mpifort"));
    let compilers =
        ["F77", "FC", "MPIF77", "MPIFC"].map(|name| format!("{name}={}", compiler.display()));
    let flags = ["FFLAGS", "FCFLAGS"].map(|name| format!("{name}={FORTRAN_FLAGS}"));
    Ok(["--enable-fortran=all".to_owned()].into_iter().chain(compilers).chain(flags).collect())
}

pub struct Build {
    pub source: PathBuf,
    pub folder: PathBuf,
    pub is_fortran: bool,
    jobs: usize,
}

impl Build {
    pub fn configure(plan: &Plan) -> Result<Build> {
        debian::install(&["libmpich-dev", "make", "xz-utils"])?;
        let source = places::cached("suites/mpich", "source", |scratch| {
            debian::download_source("mpich", scratch)?;
            provision::unpack(scratch, ".orig.tar", "test/mpi")
        })?;
        let Toolchain { folder, c_compiler, definitions } = Toolchain::of(plan)?;
        let is_fortran = matches!(plan.options.suite, Suite::MpichFortran);
        let (folder, languages) = match is_fortran {
            true => (places::made(folder.join("with-fortran"))?, fortran_options(&c_compiler)?),
            false => (folder, vec!["--disable-fortran".to_owned()]),
        };
        let jobs = plan.options.jobs.get();
        let build = Build { source: source.join("test/mpi"), folder, is_fortran, jobs };
        if !build.folder.join("dtpools/Makefile").exists() {
            eprintln!("Configuring MPICH's tests in {}", build.folder.display());
            Job::new(build.source.join("configure"))
                .args(languages)
                .args(["--disable-cxx", "--disable-perftest"])
                .args(["--disable-shared", "--disable-dependency-tracking"])
                .args(["--disable-collalgo-tests", "CFLAGS=-O0", "MPIEXEC=false"])
                .arg(format!("CPPFLAGS={ALL_TESTS} {definitions}"))
                .args(["CC", "MPICC"].map(|name| format!("{name}={}", c_compiler.display())))
                .in_folder(&build.folder)
                .output()?;
        }
        // Most of the suite's time goes to these libraries, which fill and check its buffers.
        build.make_in("dtpools").args(["CFLAGS=-O2", "all"]).output()?;
        // Only MPICH's own build defines this. Without it threads spin in their barrier, for minutes.
        let helpers = build.make_in("util").args(["CFLAGS=-O2 -DHAVE_PTHREAD_BARRIER_INIT", "all"]);
        // Outside MPICH's own build, configure leaves out the helpers of the f08 tests.
        let f08_helpers = ["am_libmtest_f08_la_OBJECTS=mtest_f08.lo", "libmtest_f08.la"];
        if is_fortran { helpers.args(f08_helpers) } else { helpers }.output()?;
        Ok(build)
    }

    /// A program that does not build is reported here, and fails when its turn comes.
    pub fn make(&self, folder: &str, programs: &[&str]) -> Result<()> {
        let linker = places::root().join("tests/suites/link-directly.sh");
        let make = self.make_in(folder).arg(format!("LIBTOOL={}", linker.display()));
        // These check gigabytes in loops of their own. The rest only compile slower when optimised.
        let make = if folder == "threads/pt2pt" { make.arg("CFLAGS=-O2") } else { make };
        let outcome = make.args(programs).run()?;
        if outcome.status != 0 {
            eprintln!("`make` failed in {folder}: {outcome}");
        }
        Ok(())
    }

    fn make_in(&self, folder: &str) -> Job {
        let make = Job::new("make").args(["-s", "-k", &format!("-j{}", self.jobs)]);
        make.in_folder(&self.folder.join(folder))
    }
}
