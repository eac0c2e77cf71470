//! Compiler flags that change the sizes of Fortran's types. The modules are compiled with them too,
//! so that `MPI_REAL` and the like are marked as `weft-ffi`'s `fortran/kinds.rs` describes.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, bail};

/// The starts of such flags: of gfortran and flang, of Intel, NVIDIA and NAG, of Cray, and of IBM.
const STARTS: [&str; 12] = [
    "-fdefault-",
    "-fno-default-",
    "-freal-",
    "-finteger-",
    "-autodouble",
    "-double",
    "-Mr8",
    "-Mi8",
    "-sreal",
    "-sdefault",
    "-qrealsize=",
    "-qintsize=",
];

const WHOLE: [&str; 8] = ["-r4", "-r8", "-r16", "-i2", "-i4", "-i8", "-sinteger32", "-sinteger64"];

/// These are followed by their value.
const WITH_VALUE: [&str; 3] = ["-real-size", "-double-size", "-integer-size"];

/// These leave no way to write an argument that MPI takes, or the result of `MPI_Wtime`.
const REFUSED: [&str; 2] = ["-finteger-4-integer-8", "-freal-8-real-"];

/// The flags among `words` that change a kind.
pub fn flags(words: &[OsString]) -> Vec<OsString> {
    let words: Vec<_> = words.iter().map(|word| word.to_str().unwrap_or_default()).collect();
    let mut flags = Vec::new();
    for (at, &word) in words.iter().enumerate() {
        let value = words.get(at + 1).copied().unwrap_or_default();
        // Cray's `-s real64`. To other compilers `-s` means to strip.
        let is_cray = word == "-s"
            && (value.ends_with("32") || value.ends_with("64"))
            && ["real", "integer", "default"].contains(&&value[..value.len() - 2]);
        if is_cray || WITH_VALUE.contains(&word) {
            flags.extend([word, value]);
        } else if WHOLE.contains(&word) || STARTS.iter().any(|start| word.starts_with(start)) {
            flags.push(word);
        }
    }
    flags.into_iter().map(Into::into).collect()
}

/// Refuses flags that cannot work, and warns of what Weft will not be able to see.
pub fn check(flags: &[OsString], arguments: &[OsString]) -> Result<()> {
    let flags: Vec<_> = flags.iter().filter_map(|flag| flag.to_str()).collect();
    if let Some(flag) = flags.iter().find(|flag| REFUSED.iter().any(|it| flag.starts_with(it))) {
        bail!(
            "{flag} changes the types of MPI's own arguments\n  \
             fix      compile the files that call MPI without it"
        );
    }
    if widen_integers(&flags) {
        eprintln!(
            "warning: with 8-byte default integers, give MPI only integers and logicals of kind 4"
        );
    }
    let widens_reals = flags.iter().any(|flag| flag.starts_with("-fdefault-real-"));
    if widens_reals && !flags.contains(&"-fdefault-double-8") {
        for source in arguments.iter().map(Path::new).filter(|it| sends_double_precision(it)) {
            eprintln!(
                "warning: in {source:?}, DOUBLE PRECISION has 16 bytes but MPI_DOUBLE_PRECISION has 8\n  \
                 fix      add -fdefault-double-8"
            );
        }
    }
    Ok(())
}

pub fn widen_integers(flags: &[impl AsRef<std::ffi::OsStr>]) -> bool {
    let wide = ["-fdefault-integer-8", "-i8", "-Mi8", "-qintsize=8", "integer64", "default64"];
    let flags: Vec<_> = flags.iter().map(|flag| flag.as_ref().to_string_lossy()).collect();
    flags.iter().any(|flag| wide.iter().any(|end| flag.ends_with(end)))
        || flags.windows(2).any(|pair| pair == ["-integer-size", "64"])
}

/// Whether this is a source file that has both the Fortran type and the datatype.
fn sends_double_precision(path: &Path) -> bool {
    let is_source = path.extension().is_some_and(|it| {
        it.as_encoded_bytes().starts_with(b"f") || it.as_encoded_bytes().starts_with(b"F")
    });
    let text = (is_source && path.is_file()).then(|| std::fs::read(path).ok()).flatten();
    let text =
        String::from_utf8_lossy(&text.unwrap_or_default()).to_lowercase().replace([' ', '\t'], "");
    let declares = |line: &str| line.trim_start_matches("implicit").starts_with("doubleprecision");
    text.contains("mpi_double_precision") && text.lines().any(declares)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_compilers_flags_are_picked_out() {
        for (line, picked, has_wide_integers) in [
            (
                "-O2 -fdefault-real-8 -s x.f90 -fdefault-double-8",
                "-fdefault-real-8 -fdefault-double-8",
                false,
            ),
            ("-real-size 64 -integer-size 64 -rdynamic", "-real-size 64 -integer-size 64", true),
            ("-r8 -i8 -ipo -static", "-r8 -i8", true),
            ("-s real64 -s x64 -o a", "-s real64", false),
        ] {
            let found = flags(&line.split(' ').map(Into::into).collect::<Vec<_>>());
            assert_eq!(found.join(" ".as_ref()), picked);
            assert_eq!(widen_integers(&found), has_wide_integers, "{line}");
        }
    }
}
