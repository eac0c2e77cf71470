//! Checks the numbers that the Fortran entry points assume against each vendor's `mpif.h`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use weft_ffi::abi::Abi;
use weft_ffi::constants::names::*;
use weft_ffi::constants::{self, integers};

/// The values in `PARAMETER (NAME=VALUE)` lines.
fn parameters(files: impl Iterator<Item = PathBuf>) -> BTreeMap<String, i32> {
    let text: String = files.map(|file| std::fs::read_to_string(file).unwrap()).collect();
    let parse = |line: &str| {
        let line = line.to_uppercase().replace(' ', "");
        let (name, value) = line.strip_prefix("PARAMETER(")?.strip_suffix(')')?.split_once('=')?;
        Some((name.to_owned(), value.parse().ok()?))
    };
    text.lines().filter_map(parse).collect()
}

/// Debian's headers, which `cargo xtask test` installs.
fn check(folder: &str, abi: Abi, exempt: &[&str]) {
    let folder = folder.replace("TRIPLE", &format!("{}-linux-gnu", std::env::consts::ARCH));
    let Ok(files) = std::fs::read_dir(&folder) else {
        assert_ne!(std::env::var("CI").as_deref(), Ok("true"), "{folder} does not exist");
        return println!("skipped: {folder} does not exist");
    };
    let is_fortran =
        |file: &PathBuf| file.file_name().unwrap().to_string_lossy().starts_with("mpif");
    let theirs = parameters(files.map(|file| file.unwrap().path()).filter(is_fortran));

    let mut ours = BTreeMap::new();
    for constant in constants::sections().flat_map(|section| section.constants) {
        ours.insert(constant.name, constant.value(abi));
    }
    if abi == Abi::MpichFortran {
        for key in integers::COMM_KEYS.constants.iter().chain(integers::WINDOW_KEYS.constants) {
            ours.insert(key.name, key.value(abi) + 1);
        }
    }
    ours.insert("MPI_STATUS_SIZE", MPI_F_STATUS_SIZE.value(abi));
    let fields = [("MPI_SOURCE", MPI_F_SOURCE), ("MPI_TAG", MPI_F_TAG), ("MPI_ERROR", MPI_F_ERROR)];
    ours.extend(fields.map(|(name, field)| (name, field.value(abi) + 1)));

    // A Fortran string comes with its own length, so its limit means nothing to the library.
    ours.retain(|name, _| {
        theirs.contains_key(*name) && !name.starts_with("MPI_MAX_") && !exempt.contains(name)
    });
    let wrong: Vec<_> = ours.iter().filter(|(name, value)| theirs[**name] != **value).collect();
    assert!(wrong.is_empty() && ours.len() > 200, "of {} constants: {wrong:?}", ours.len());
}

#[test]
fn mpich_has_these_numbers_in_fortran() {
    check("/usr/include/TRIPLE/mpich", Abi::MpichFortran, &["MPI_VERSION"]);
}

#[test]
fn open_mpi_has_these_numbers_in_fortran() {
    check(
        "/usr/lib/TRIPLE/openmpi/include",
        Abi::OpenMpiFortran,
        &["MPI_VERSION", "MPI_SUBVERSION"],
    );
}
