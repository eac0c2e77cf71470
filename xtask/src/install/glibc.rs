//! Linking against an old glibc, and reading which one a binary needs.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::architecture::Architecture;
use crate::job::Job;
use crate::provision::conda;

/// CentOS 7's, and the oldest that Rust supports.
pub const OLDEST: Version = Version(2, 17);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32);

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}.{}", self.0, self.1)
    }
}

/// What makes rustc link against [`OLDEST`].
pub fn rustc_flags(architecture: Architecture) -> Result<Vec<String>> {
    let sysroot = conda::sysroot(architecture, &OLDEST.to_string())?;
    let sysroot = sysroot.display();
    let flags = [
        format!("--sysroot={sysroot}"),
        // Debian's gcc would search the system's folders before those of the sysroot.
        format!("-B{sysroot}/usr/lib64"),
        format!("-L{sysroot}/usr/lib64"),
        // This host's libgcc_s needs this host's glibc. Every system has its own.
        "-Wl,--allow-shlib-undefined".to_owned(),
    ];
    Ok(flags.map(|flag| format!("-Clink-arg={flag}")).into())
}

/// The oldest glibc that can load all of these.
pub fn needed_by(binaries: &[&PathBuf]) -> Result<Version> {
    let listing = Job::new("readelf").arg("--version-info").args(binaries).output()?;
    Ok(newest_in(&listing).context("readelf lists no version of glibc")?.max(OLDEST))
}

pub fn require_oldest(binaries: &[&PathBuf]) -> Result<()> {
    let needed = needed_by(binaries)?;
    ensure!(needed == OLDEST, "the build needs glibc {needed}, not {OLDEST}; is RUSTFLAGS set?");
    Ok(())
}

fn newest_in(listing: &str) -> Option<Version> {
    let version = |word: &str| {
        let mut numbers = word.strip_prefix("GLIBC_")?.split('.').map(str::parse);
        Some(Version(numbers.next()?.ok()?, numbers.next()?.ok()?))
    };
    listing.split_whitespace().filter_map(version).max()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_as_numbers() {
        let listing = "Name: GLIBC_2.3.4 Flags\nName: GLIBC_2.14 Flags\nName: GCC_4.2.0 GLIBC_2.9";
        assert_eq!(newest_in(listing), Some(Version(2, 14)));
    }
}
