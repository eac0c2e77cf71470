//! Puts each file of the install tree in its place.
//!
//! Nothing in the tree names its own place: links are relative, and the `weft` program, the
//! pkg-config files and the module file find the prefix from where they are.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Context, Result, bail};
use walkdir::WalkDir;

use super::build::{Products, SOURCES};
use super::manifest::Manifest;

pub const PROGRAM: &str = "bin/weft";
pub const MODULE_FILE: &str = concat!("share/modulefiles/weft/", env!("CARGO_PKG_VERSION"));

/// Each file in the tree that has other names, and those names, which sit in its folder or below.
const ALIASES: &[(&str, &[&str])] = &[
    (
        PROGRAM,
        &[
            "mpirun",
            "mpiexec",
            "mpiexec.hydra",
            "mpicc",
            "mpicxx",
            "mpic++",
            "mpiCC",
            "mpifort",
            "mpif90",
            "mpif77",
        ],
    ),
    (
        "lib/libmpi_abi.so.1",
        &["libmpi_abi.so", "weft/standard/libmpi_abi.so.1", "weft/standard/libmpi_abi.so"],
    ),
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
        ],
    ),
    ("share/man/man1/mpirun.1", &["mpiexec.1"]),
    ("share/man/man1/mpicc.1", &["mpicxx.1", "mpic++.1", "mpifort.1", "mpif90.1", "mpif77.1"]),
    // The names that CMake's FindMPI and Meson ask pkg-config for.
    ("lib/pkgconfig/weft.pc", &["mpi-c.pc", "mpi-cxx.pc", "ompi-c.pc", "ompi-cxx.pc"]),
    ("lib/pkgconfig/weft-fort.pc", &["mpi-fort.pc", "ompi-fort.pc"]),
];

pub const PKG_CONFIG: &str = concat!(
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

pub fn refuse_to_replace_another_mpi(prefix: &Path) -> Result<()> {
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

/// `manual` is a folder with what belongs under `share`.
pub fn lay_out(products: &Products, manual: &Path, prefix: &Path) -> Result<()> {
    let mut manifest = Manifest::open(prefix)?;
    let outcome = put_all(products, manual, &mut manifest).and_then(|()| manifest.remove_stale());
    // Also after a failure, so that what did get there can be removed.
    outcome.and(manifest.save())
}

fn put_all(products: &Products, manual: &Path, manifest: &mut Manifest) -> Result<()> {
    // The program goes first: it marks the tree as ours, so a broken-off install can be rerun.
    for (source, name) in [
        (&products.program, PROGRAM),
        (&products.standard_library, "lib/libmpi_abi.so.1"),
        (&products.mpich_library, "lib/weft/mpich/libmpi.so.12"),
        (&products.open_mpi_library, "lib/weft/openmpi/libmpi.so.40"),
        (&products.preload, "lib/weft/libweft-preload.so"),
    ] {
        manifest.put(name.as_ref(), |new| fs::copy(source, new).map(drop))?;
    }
    let sources = SOURCES.into_iter().zip(products.sources.iter().map(String::as_str));
    for (name, text) in sources.chain([
        ("lib/pkgconfig/weft.pc", PKG_CONFIG),
        ("lib/pkgconfig/weft-fort.pc", FORTRAN_PKG_CONFIG),
        (MODULE_FILE, include_str!("../../../packaging/modulefile")),
    ]) {
        manifest.put(name.as_ref(), |new| fs::write(new, text))?;
    }
    for entry in WalkDir::new(manual) {
        let page = entry?.into_path();
        if page.is_file() {
            let name = Path::new("share").join(page.strip_prefix(manual)?);
            manifest.put(&name, |new| fs::copy(&page, new).map(drop))?;
        }
    }
    for (name, aliases) in ALIASES {
        let file = Path::new(name);
        let target = file.file_name().context("an alias needs a file")?;
        for alias in *aliases {
            let link_text = Path::new(&"../".repeat(alias.matches('/').count())).join(target);
            manifest.put(&file.with_file_name(alias), |new| symlink(link_text, new))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;
    use crate::places;

    fn products(folder: &Path, text: &str) -> Products {
        let file = folder.join(text);
        fs::write(&file, text).unwrap();
        Products {
            program: file.clone(),
            sources: vec![text.to_owned(); SOURCES.len()],
            standard_library: file.clone(),
            mpich_library: file.clone(),
            open_mpi_library: file.clone(),
            preload: file,
        }
    }

    #[test]
    fn a_second_install_leaves_open_files_alone_and_survives_a_move() {
        let folder = tempfile::tempdir().unwrap();
        let (prefix, moved) = (folder.path().join("prefix"), folder.path().join("moved"));
        let manual = tempfile::tempdir().unwrap();
        lay_out(&products(folder.path(), "old"), manual.path(), &prefix).unwrap();
        let in_use = fs::File::open(prefix.join("lib/libmpi_abi.so")).unwrap();

        refuse_to_replace_another_mpi(&prefix).unwrap();
        lay_out(&products(folder.path(), "new"), manual.path(), &prefix).unwrap();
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
