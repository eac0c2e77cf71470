//! Builds Weft and lays out the install tree. Tests, benchmarks and users all get it from here.
//!
//! Nothing in the tree names its own place: links are relative, and the `weft` program and the
//! pkg-config files find the prefix from where they are.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::job::{self, Job};
use crate::places;

const PROGRAM: &str = "bin/weft";

/// Each file in the tree that has other names, and those names, which sit in its folder or below.
const ALIASES: &[(&str, &[&str])] = &[
    (PROGRAM, &["mpirun", "mpiexec", "mpicc", "mpicxx", "mpic++", "mpifort", "mpif90", "mpif77"]),
    ("lib/libmpi_abi.so.1", &["libmpi_abi.so"]),
    (
        "lib/weft/mpich/libmpi.so.12",
        &[
            // MPICH and Intel MPI. Their wrappers add these libraries even to plain C and C++.
            "libmpicxx.so.12",
            "libmpifort.so.12",
            // Debian's MPICH.
            "libmpich.so.12",
            "libmpichcxx.so.12",
            "libmpichfort.so.12",
            // MVAPICH 4.
            "libmpi.so.0",
            "libmpicxx.so.0",
            "libmpifort.so.0",
            // For `LD_PRELOAD`.
            "libweft-mpich.so",
        ],
    ),
    (
        "lib/weft/openmpi/libmpi.so.40",
        &[
            "libmpi_cxx.so.40",
            "libmpi_mpifh.so.40",
            "libmpi_usempi.so.40",
            "libmpi_usempi_ignore_tkr.so.40",
            "libmpi_usempif08.so.40",
            // Debian's, for programs that name their compiler.
            "libmpi_mpifh-gfortran.so.40",
            "libmpi_usempi_ignore_tkr-gfortran.so.40",
            "libmpi_usempif08-gfortran.so.40",
            // Programs list these and call nothing in them.
            "runtime/libopen-pal.so.40",
            "runtime/libopen-pal.so.80",
            "runtime/libopen-rte.so.40",
            // For `LD_PRELOAD`.
            "libweft-openmpi.so",
        ],
    ),
    // The names that CMake's FindMPI and Meson ask pkg-config for.
    ("lib/pkgconfig/weft.pc", &["mpi-c.pc", "mpi-cxx.pc", "ompi-c.pc", "ompi-cxx.pc"]),
    ("lib/pkgconfig/weft-fort.pc", &["mpi-fort.pc", "ompi-fort.pc"]),
];

/// What `weft-header` prints, given the last part of each path.
const SOURCES: [&str; 4] = [
    "include/mpi.h",
    "include/mpif.h",
    "lib/weft/fortran/gnu.f90",
    "lib/weft/fortran/portable.f90",
];

const PKG_CONFIG: &str = concat!(
    "prefix=${pcfiledir}/../..\n",
    "includedir=${prefix}/include\n",
    "libdir=${prefix}/lib\n\n",
    "Name: Weft\n",
    "Description: MPI with the MPI 5.0 standard ABI\n",
    "Version: ",
    env!("CARGO_PKG_VERSION"),
    "\nCflags: -I${includedir}\n",
    "Libs: -L${libdir} -Wl,-rpath,${libdir} -lmpi_abi\n",
);

/// `mpifort` makes the link `gfortran` when it compiles the modules for that compiler.
const FORTRAN_PKG_CONFIG: &str = concat!(
    "modules=${pcfiledir}/../weft/fortran/gfortran\n\n",
    "Name: Weft for gfortran\n",
    "Description: mpif.h and the modules mpi and mpi_f08\n",
    "Version: ",
    env!("CARGO_PKG_VERSION"),
    "\nRequires: weft\n",
    "Cflags: -I${modules}\n",
    "Libs: -L${modules} -lweft_modules\n",
);

#[derive(Clone, Copy, clap::Args)]
pub struct Profile {
    /// Build with little optimisation: quick to build, slow to run
    #[arg(long)]
    debug: bool,
}

impl Profile {
    fn name(self) -> &'static str {
        if self.debug { "dev" } else { "release" }
    }
}

/// An installed Weft.
pub struct Tree {
    pub prefix: PathBuf,
}

impl Tree {
    pub fn bin(&self) -> PathBuf {
        self.prefix.join("bin")
    }

    /// A folder for programs that are built with this tree. They name it, so each tree has its own.
    pub fn programs(&self, name: &str) -> Result<PathBuf> {
        let mut hasher = DefaultHasher::new();
        self.prefix.hash(&mut hasher);
        places::target(&format!("{name}-{:08x}", hasher.finish() as u32))
    }
}

/// Which Weft a task runs.
#[derive(clap::Args)]
pub struct Subject {
    #[command(flatten)]
    profile: Profile,
    /// Use the Weft that is installed under DIR, instead of building one
    #[arg(long, value_name = "DIR", conflicts_with = "debug")]
    installed: Option<PathBuf>,
}

impl Subject {
    pub fn tree(&self) -> Result<Tree> {
        let Some(prefix) = &self.installed else {
            return install(&places::target(self.profile.name())?.join("weft"), self.profile);
        };
        ensure!(prefix.join(PROGRAM).exists(), "{} has no {PROGRAM}", prefix.display());
        Ok(Tree { prefix: prefix.canonicalize()? })
    }
}

pub fn install(prefix: &Path, profile: Profile) -> Result<Tree> {
    let prefix = std::path::absolute(prefix).context("the prefix is empty")?;
    refuse_to_replace_another_mpi(&prefix)?;
    lay_out(&build(profile)?, &prefix)?;
    let tree = Tree { prefix };
    // Spares each user who cannot write to the tree from compiling the modules.
    if Job::new("gfortran").arg("--version").output().is_ok() {
        let query = Job::new(tree.bin().join("mpifort")).arg("-showme:compile");
        query.env("WEFT_FC", "gfortran").output()?;
    }
    Ok(tree)
}

fn refuse_to_replace_another_mpi(prefix: &Path) -> Result<()> {
    if prefix.join(PROGRAM).exists() {
        return Ok(());
    }
    for name in ["bin/mpirun", "bin/mpiexec", "bin/mpicc", "include/mpi.h", "lib/libmpi_abi.so.1"] {
        let path = prefix.join(name);
        if path.exists() {
            bail!("{} belongs to another MPI; choose a different --prefix", path.display());
        }
    }
    Ok(())
}

struct Products {
    program: PathBuf,
    /// The text of each of `SOURCES`.
    sources: Vec<String>,
    standard_library: PathBuf,
    mpich_library: PathBuf,
    open_mpi_library: PathBuf,
    auditor: PathBuf,
}

fn build(profile: Profile) -> Result<Products> {
    let output = job::cargo()
        .args(["build", "--message-format=json-render-diagnostics", "--profile", profile.name()])
        .args(["-p", "weft-cli", "-p", "weft-abi-standard", "-p", "weft-abi-mpich"])
        .args(["-p", "weft-abi-openmpi", "-p", "weft-audit"])
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run cargo")?;
    ensure!(output.status.success(), "Weft did not build");

    let mut built = Vec::new();
    for message in serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>() {
        let message = message?;
        let files = message["filenames"].as_array().into_iter().flatten();
        built.extend(files.filter_map(Value::as_str).map(PathBuf::from));
    }
    let find = |name: &str| {
        let found = built.iter().find(|path| path.ends_with(name));
        found.cloned().with_context(|| format!("the build made no {name}"))
    };
    let printer = Job::new(find("weft-header")?);
    let print = |path: &&str| printer.clone().args(path.rsplit('/').take(1)).output();
    Ok(Products {
        program: find("weft")?,
        sources: SOURCES.iter().map(print).collect::<Result<_>>()?,
        standard_library: find("libmpi_abi.so")?,
        mpich_library: find("libmpi_mpich.so")?,
        open_mpi_library: find("libmpi_openmpi.so")?,
        auditor: find("libweft_audit.so")?,
    })
}

fn lay_out(products: &Products, prefix: &Path) -> Result<()> {
    // The program goes first: it marks the tree as ours, so a broken-off install can be rerun.
    for (source, name) in [
        (&products.program, PROGRAM),
        (&products.standard_library, "lib/libmpi_abi.so.1"),
        (&products.mpich_library, "lib/weft/mpich/libmpi.so.12"),
        (&products.open_mpi_library, "lib/weft/openmpi/libmpi.so.40"),
        (&products.auditor, "lib/weft/libweft-audit.so"),
    ] {
        replace(&prefix.join(name), |new| fs::copy(source, new).map(drop))?;
    }
    for (name, text) in SOURCES.iter().zip(&products.sources) {
        replace(&prefix.join(name), |new| fs::write(new, text))?;
    }
    replace(&prefix.join("lib/pkgconfig/weft.pc"), |new| fs::write(new, PKG_CONFIG))?;
    replace(&prefix.join("lib/pkgconfig/weft-fort.pc"), |new| fs::write(new, FORTRAN_PKG_CONFIG))?;
    for (name, aliases) in ALIASES {
        let file = prefix.join(name);
        let target = file.file_name().context("an alias needs a file")?;
        for alias in *aliases {
            let link_text = Path::new(&"../".repeat(alias.matches('/').count())).join(target);
            replace(&file.with_file_name(alias), |new| symlink(link_text, new))?;
        }
    }
    Ok(())
}

/// Makes a file beside `path` and renames it. Writing in place would crash running jobs, which
/// have the old library mapped.
fn replace(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
    let folder = places::made(path.parent().context("a file needs a folder")?.to_owned())?;
    let attempt = || {
        let scratch = tempfile::tempdir_in(&folder)?;
        let new = scratch.path().join("new");
        make(&new)?;
        fs::rename(&new, path)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn products(folder: &Path, text: &str) -> Products {
        let file = folder.join(text);
        fs::write(&file, text).unwrap();
        Products {
            program: file.clone(),
            sources: vec![text.to_owned(); SOURCES.len()],
            standard_library: file.clone(),
            mpich_library: file.clone(),
            open_mpi_library: file.clone(),
            auditor: file,
        }
    }

    #[test]
    fn a_second_install_leaves_open_files_alone_and_survives_a_move() {
        let folder = tempfile::tempdir().unwrap();
        let (prefix, moved) = (folder.path().join("prefix"), folder.path().join("moved"));
        lay_out(&products(folder.path(), "old"), &prefix).unwrap();
        let in_use = fs::File::open(prefix.join("lib/libmpi_abi.so")).unwrap();

        refuse_to_replace_another_mpi(&prefix).unwrap();
        lay_out(&products(folder.path(), "new"), &prefix).unwrap();
        fs::rename(&prefix, &moved).unwrap();

        assert_eq!(io::read_to_string(in_use).unwrap(), "old");
        for name in [
            "bin/mpirun",
            "lib/libmpi_abi.so",
            "lib/weft/mpich/libmpi.so.0",
            "lib/weft/openmpi/runtime/libopen-pal.so.40",
        ] {
            assert_eq!(places::read(&moved.join(name)).unwrap(), "new");
        }
    }

    #[test]
    fn a_prefix_that_holds_another_mpi_is_refused() {
        let prefix = tempfile::tempdir().unwrap();
        fs::create_dir(prefix.path().join("include")).unwrap();
        fs::write(prefix.path().join("include/mpi.h"), "").unwrap();
        let error = refuse_to_replace_another_mpi(prefix.path()).unwrap_err();
        assert!(error.to_string().contains("include/mpi.h belongs to another MPI"));
    }
}
