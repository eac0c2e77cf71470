//! The install tree that a `weft` from `cargo install` carries. Such a program only unpacks the
//! tree, if it has not yet, and hands over to the `weft` in there.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use weft_launch::Install;
use weft_settings::tree::SETTINGS;

use crate::cache::user_cache;

pub static BUNDLE: Bundle = include!(concat!(env!("OUT_DIR"), "/bundle.rs"));

/// The file in an unpacked tree that says which bundle it came from.
const STAMP: &str = "bundle-stamp";

pub struct Bundle {
    stamp: &'static str,
    entries: &'static [(&'static str, Entry)],
}

#[allow(dead_code, reason = "a build in the checkout has no entries")]
enum Entry {
    File(&'static [u8]),
    Link(&'static str),
}

impl Bundle {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Returns only if it fails.
    pub fn run(&self, name: &OsStr, arguments: &[OsString]) -> Result<u8> {
        // Programs name their library's folder, so this one stays the same across upgrades.
        let beside = Install::find()?.prefix().join("libexec/weft");
        let cached = user_cache().map(|cache| cache.join("trees").join(self.stamp));
        let program = self.tree(beside, cached)?.join("bin/weft");
        let error = Command::new(&program).arg0(name).args(arguments).exec();
        Err(error).with_context(|| format!("cannot run {}", program.display()))
    }

    fn tree(&self, first: PathBuf, second: Option<PathBuf>) -> Result<PathBuf> {
        let Err(error) = self.unpack(&first) else { return Ok(first) };
        let problem = format!("cannot unpack Weft's libraries into {}: {error}", first.display());
        let second = second.context(problem.clone())?;
        self.unpack(&second)
            .with_context(|| format!("{problem}; nor into {}", second.display()))?;
        Ok(second)
    }

    /// Replaces an older tree by renaming, which leaves running jobs their files.
    fn unpack(&self, tree: &Path) -> Result<()> {
        let is_current = || fs::read_to_string(tree.join(STAMP)).is_ok_and(|it| it == self.stamp);
        if is_current() {
            return Ok(());
        }
        let home = tree.parent().context("the tree needs a folder")?;
        fs::create_dir_all(home)?;
        // The jobs of a parallel make wait for the first.
        let _turn = File::open(home).inspect(|folder| drop(folder.lock()));
        let scratch = tempfile::tempdir_in(home)?;
        let new = scratch.path().join("new");
        if !is_current() {
            self.write(&new)?;
        }
        // Where there are no locks, another process may have finished meanwhile.
        if is_current() {
            return Ok(());
        }
        if tree.exists() {
            ensure!(tree.join(STAMP).exists(), "it holds something else");
            copy_settings(tree, &new).context("cannot keep its settings")?;
            fs::rename(tree, scratch.path().join("old"))?;
        }
        Ok(fs::rename(new, tree).or_else(|error| if is_current() { Ok(()) } else { Err(error) })?)
    }

    fn write(&self, tree: &Path) -> Result<()> {
        for (name, entry) in self.entries {
            let path = tree.join(name);
            fs::create_dir_all(path.parent().unwrap_or(tree))?;
            match entry {
                Entry::Link(target) => symlink(target, path)?,
                Entry::File(bytes) => {
                    let mode = if bytes.starts_with(b"\x7fELF") { 0o777 } else { 0o666 };
                    let mut file =
                        File::options().write(true).create_new(true).mode(mode).open(path)?;
                    file.write_all(bytes)?;
                }
            }
        }
        Ok(fs::write(tree.join(STAMP), self.stamp)?)
    }
}

/// The site's file is the one thing in a tree that no bundle can bring back.
fn copy_settings(old: &Path, new: &Path) -> std::io::Result<()> {
    let (from, to) = (old.join(SETTINGS), new.join(SETTINGS));
    if from.symlink_metadata().is_err() {
        return Ok(());
    }
    fs::create_dir_all(to.parent().unwrap_or(new))?;
    match fs::read_link(&from) {
        Ok(target) => symlink(target, to),
        Err(_) => fs::copy(from, to).map(drop),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: Bundle = Bundle {
        stamp: "old",
        entries: &[("bin/weft", Entry::File(b"old")), ("lib/gone", Entry::File(b""))],
    };
    const NEW: Bundle = Bundle {
        stamp: "new",
        entries: &[("bin/weft", Entry::File(b"new")), ("bin/mpirun", Entry::Link("weft"))],
    };

    #[test]
    fn an_upgrade_replaces_the_tree_and_leaves_open_files_alone() {
        let home = tempfile::tempdir().unwrap();
        let tree = home.path().join("libexec/weft");
        OLD.unpack(&tree).unwrap();
        let in_use = File::open(tree.join("bin/weft")).unwrap();
        fs::create_dir_all(tree.join("etc/weft")).unwrap();
        fs::write(tree.join(SETTINGS), "bind_to = core").unwrap();
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| NEW.unpack(&tree).unwrap());
            }
        });
        assert_eq!(std::io::read_to_string(in_use).unwrap(), "old");
        assert_eq!(fs::read_to_string(tree.join("bin/mpirun")).unwrap(), "new");
        assert_eq!(fs::read_to_string(tree.join(SETTINGS)).unwrap(), "bind_to = core");
        assert!(!tree.join("lib/gone").exists());
        assert_eq!(fs::read_dir(home.path().join("libexec")).unwrap().count(), 1);
    }

    #[test]
    fn a_folder_that_is_not_ours_is_kept_and_the_cache_is_used() {
        let home = tempfile::tempdir().unwrap();
        let (taken, cache) = (home.path().join("taken"), home.path().join("cache"));
        fs::create_dir(&taken).unwrap();
        fs::write(taken.join("notes"), "mine").unwrap();
        let error = NEW.tree(taken.clone(), None).unwrap_err().to_string();
        assert!(error.ends_with("taken: it holds something else"), "{error}");
        assert_eq!(NEW.tree(taken.clone(), Some(cache.clone())).unwrap(), cache);
        assert_eq!(fs::read_to_string(taken.join("notes")).unwrap(), "mine");
    }
}
