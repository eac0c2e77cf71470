//! The record of what an install has put under its prefix, which may be shared with other software.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::places;

pub const MANIFEST: &str = "lib/weft/installed.json";

/// `mpifort` compiles the modules into this folder, also after the install.
const FORTRAN: &str = "lib/weft/fortran";

/// Names are relative to the prefix.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// Each with its [`signature`].
    files: BTreeMap<PathBuf, String>,
    /// Those that were not there before.
    folders: BTreeSet<PathBuf>,
}

pub struct Manifest {
    prefix: PathBuf,
    record: Record,
    /// The files of the last install that this one has not replaced.
    stale: BTreeSet<PathBuf>,
}

impl Manifest {
    /// Empty if nothing has been installed there.
    pub fn open(prefix: &Path) -> Result<Self> {
        let path = prefix.join(MANIFEST);
        let record: Record = match path.exists() {
            true => serde_json::from_str(&places::read(&path)?)
                .with_context(|| format!("{} is damaged", path.display()))?,
            false => Record::default(),
        };
        for name in record.files.keys().chain(&record.folders) {
            let is_inside = name.components().all(|part| matches!(part, Component::Normal(_)));
            ensure!(is_inside, "{} names {name:?}, which is outside the tree", path.display());
        }
        Ok(Self {
            prefix: prefix.to_owned(),
            stale: record.files.keys().cloned().collect(),
            record,
        })
    }

    /// Installs the file that `make` creates.
    pub fn put(&mut self, name: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
        self.note_folders(name);
        let path = self.prefix.join(name);
        replace(&path, make)?;
        self.stale.remove(name);
        self.record.files.insert(name.to_owned(), signature(&path)?);
        Ok(())
    }

    fn note_folders(&mut self, file: &Path) {
        let new = file.ancestors().skip(1).filter(|folder| !self.prefix.join(folder).exists());
        self.record.folders.extend(new.map(Path::to_owned));
    }

    /// Removes what the last install had and this one has not.
    pub fn remove_stale(&mut self) -> Result<()> {
        std::mem::take(&mut self.stale).iter().try_for_each(|name| self.remove(name))
    }

    /// A file that someone else has changed or replaced is theirs.
    fn remove(&mut self, name: &Path) -> Result<()> {
        let (path, installed) = (self.prefix.join(name), self.record.files.remove(name));
        let failed = || format!("cannot remove {}", path.display());
        match signature(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Ok(found) if Some(&found) == installed.as_ref() => {
                fs::remove_file(&path).with_context(failed)?
            }
            Ok(_) => println!("Kept {}, which has changed since it was installed.", path.display()),
            Err(error) => return Err(error).with_context(failed),
        }
        Ok(())
    }

    pub fn save(&mut self) -> Result<()> {
        self.note_folders(MANIFEST.as_ref());
        let text = serde_json::to_string_pretty(&self.record)?;
        replace(&self.prefix.join(MANIFEST), |new| fs::write(new, text))
    }
}

pub fn uninstall(prefix: &Path) -> Result<()> {
    let path = prefix.join(MANIFEST);
    ensure!(
        path.exists(),
        "there is no {}, so `cargo xtask install` has left no record there\n  \
         fix      remove a package with its package manager; for a tree from an older version, install over it first",
        path.display()
    );
    let mut manifest = Manifest::open(prefix)?;
    manifest.remove_stale()?;
    for compiled in places::entries(&prefix.join(FORTRAN)).unwrap_or_default() {
        let name = compiled.file_name().unwrap_or_default().to_string_lossy();
        if name.starts_with("modules-") || (name == "gfortran" && compiled.is_symlink()) {
            fs::remove_dir_all(&compiled)
                .with_context(|| format!("cannot remove {}", compiled.display()))?;
        }
    }
    // Last, so that a removal that was broken off can be rerun.
    fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
    for folder in manifest.record.folders.iter().rev() {
        // This fails if it holds anything else.
        let _ = fs::remove_dir(prefix.join(folder));
    }
    Ok(())
}

/// What a link says, or the hash of a file.
fn signature(path: &Path) -> io::Result<String> {
    Ok(match fs::read_link(path) {
        Ok(target) => format!("link to {}", target.display()),
        Err(_) if path.is_dir() => "folder".to_owned(),
        Err(_) => format!("sha256 {:x}", Sha256::digest(fs::read(path)?)),
    })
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

    fn install(prefix: &Path, names: &[&str]) {
        let mut manifest = Manifest::open(prefix).unwrap();
        for name in names {
            manifest.put(name.as_ref(), |new| fs::write(new, "ours")).unwrap();
        }
        manifest.remove_stale().unwrap();
        manifest.save().unwrap();
    }

    fn tree(prefix: &Path) -> Vec<String> {
        let entries = walkdir::WalkDir::new(prefix).min_depth(1).sort_by_file_name().into_iter();
        let name = |path: &Path| path.strip_prefix(prefix).unwrap().display().to_string();
        entries.map(|entry| name(entry.unwrap().path())).collect()
    }

    #[test]
    fn only_what_was_installed_is_removed() {
        let home = tempfile::tempdir().unwrap();
        let prefix = home.path();
        fs::create_dir(prefix.join("include")).unwrap();
        install(prefix, &["bin/weft", "bin/mpirun", "include/mpi.h", "share/weft/1"]);
        fs::create_dir_all(prefix.join("etc/weft")).unwrap();
        fs::write(prefix.join("etc/weft/settings.conf"), "the site's").unwrap();
        install(prefix, &["bin/weft", "bin/mpirun", "include/mpi.h", "lib/weft/fortran/gnu.f90"]);
        assert!(!prefix.join("share/weft/1").exists());

        fs::write(prefix.join("bin/mpirun"), "another MPI's").unwrap();
        fs::create_dir_all(prefix.join("lib/weft/fortran/modules-1/more")).unwrap();
        std::os::unix::fs::symlink("modules-1", prefix.join("lib/weft/fortran/gfortran")).unwrap();
        uninstall(prefix).unwrap();
        let left = ["bin", "bin/mpirun", "etc", "etc/weft", "etc/weft/settings.conf", "include"];
        assert_eq!(tree(prefix), left);
        assert!(uninstall(prefix).unwrap_err().to_string().contains("has left no record"));
    }

    #[test]
    fn a_prefix_that_the_install_made_goes_too() {
        let home = tempfile::tempdir().unwrap();
        install(&home.path().join("new"), &["bin/weft"]);
        uninstall(&home.path().join("new")).unwrap();
        assert_eq!(tree(home.path()), [""; 0]);
    }

    #[test]
    fn a_record_that_leads_outside_is_refused() {
        let home = tempfile::tempdir().unwrap();
        let prefix = home.path().join("prefix");
        install(&prefix, &["bin/weft", "../other"]);
        assert!(uninstall(&prefix).unwrap_err().to_string().contains("outside the tree"));
        assert!(prefix.join("bin/weft").exists() && home.path().join("other").exists());
    }
}
