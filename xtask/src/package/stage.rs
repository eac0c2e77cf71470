//! What of an install tree goes into packages, and the folder in which one is put together.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::architecture::Architecture;
use crate::install::manifest::MANIFEST;
use crate::install::{PROGRAM, Tree, glibc};
use crate::places;

pub enum Entry {
    File(PathBuf),
    Link(PathBuf),
}

pub struct Contents {
    /// By their paths under the prefix.
    pub entries: Vec<(String, Entry)>,
    /// The oldest that runs them.
    pub glibc: glibc::Version,
    pub architecture: Architecture,
}

impl Contents {
    pub fn of(tree: &Tree) -> Result<Self> {
        for other in places::entries(&tree.bin())? {
            let is_weft = other.canonicalize().is_ok_and(|file| file.ends_with(PROGRAM));
            ensure!(is_weft, "{} is not Weft's; package a tree of its own", other.display());
        }
        let mut entries = Vec::new();
        for folder in ["bin", "include", "lib", "share"] {
            list(&tree.prefix, folder, &mut entries)?;
        }
        let binaries = entries.iter().filter_map(|(name, entry)| match entry {
            Entry::File(file) if is_binary(name) => Some(file),
            _ => None,
        });
        let glibc = glibc::needed_by(&binaries.collect::<Vec<_>>())?;
        for name in ["README.md", "LICENSE-MIT", "LICENSE-APACHE"] {
            entries
                .push((format!("share/doc/weft/{name}"), Entry::File(places::root().join(name))));
        }
        let mut pages = Vec::new();
        list(places::root(), "docs", &mut pages)?;
        entries
            .extend(pages.into_iter().map(|(name, page)| (format!("share/doc/weft/{name}"), page)));
        Ok(Self { entries, glibc, architecture: tree.architecture()? })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|(name, _)| name.as_str())
    }
}

fn list(prefix: &Path, folder: &str, entries: &mut Vec<(String, Entry)>) -> Result<()> {
    for path in places::entries(&prefix.join(folder))? {
        let name = path.strip_prefix(prefix)?.display().to_string();
        // Compiled modules suit only this host's compiler. `mpifort` makes them again.
        let is_module = folder == "lib/weft/fortran" && !name.ends_with(".f90");
        // And it is for a package's own manager to remove it.
        if is_module || name == "share/doc" || name == MANIFEST {
            continue;
        }
        match fs::read_link(&path) {
            Ok(target) => entries.push((name, Entry::Link(target))),
            Err(_) if path.is_dir() => list(prefix, &name, entries)?,
            Err(_) => entries.push((name, Entry::File(path))),
        }
    }
    Ok(())
}

pub fn is_binary(name: &str) -> bool {
    name.starts_with("bin/") || name.starts_with("lib/") && name.contains(".so")
}

/// Everything in it can be read by all, whatever the umask is.
pub struct Stage(TempDir);

impl Stage {
    pub fn new() -> Result<Self> {
        Ok(Self(tempfile::tempdir()?))
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    /// Makes the folders above a file, and gives its path.
    pub fn place(&self, name: &str) -> Result<PathBuf> {
        let path = self.root().join(name);
        let folder = places::made(path.parent().context("a file needs a folder")?.to_owned())?;
        for folder in folder.ancestors().take_while(|folder| folder.starts_with(self.root())) {
            fs::set_permissions(folder, Permissions::from_mode(0o755))?;
        }
        Ok(path)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
        let (path, bytes) = (self.place(name)?, bytes.as_ref());
        fs::write(&path, bytes).with_context(|| format!("cannot write {}", path.display()))?;
        let is_program = bytes.starts_with(b"\x7fELF") || bytes.starts_with(b"#!");
        Ok(fs::set_permissions(
            path,
            Permissions::from_mode(if is_program { 0o755 } else { 0o644 }),
        )?)
    }

    pub fn copy(&self, name: &str, file: &Path) -> Result<()> {
        self.write(name, fs::read(file).with_context(|| format!("cannot read {}", file.display()))?)
    }

    pub fn link(&self, name: &str, target: impl AsRef<Path>) -> Result<()> {
        symlink(target, self.place(name)?).with_context(|| format!("cannot make the link {name}"))
    }

    pub fn add_tree(&self, contents: &Contents, prefix: &str) -> Result<()> {
        contents.entries.iter().try_for_each(|(name, entry)| match entry {
            Entry::File(file) => self.copy(&format!("{prefix}/{name}"), file),
            Entry::Link(target) => self.link(&format!("{prefix}/{name}"), target),
        })
    }

    /// Adds the tree in a folder of its own under `usr`, and links those of its names that no
    /// other MPI has into the system's folders.
    pub fn add_to_system(&self, contents: &Contents, prefix: &str) -> Result<()> {
        self.add_tree(contents, prefix)?;
        let is_own = |name: &&str| {
            let file = name.rsplit('/').next().unwrap_or_default().trim_start_matches('_');
            file.starts_with("weft") && !name.starts_with("lib/")
        };
        for name in contents.names().filter(is_own) {
            self.link(&format!("usr/{name}"), relative(&format!("usr/{name}"), prefix, name))?;
        }
        let flags = crate::install::layout::PKG_CONFIG;
        let flags = flags.replace("${pcfiledir}/../..", &format!("/{prefix}"));
        self.write("usr/share/pkgconfig/weft.pc", flags)
    }
}

/// What a link at `from` has to say to reach `name` in the tree at `prefix`.
pub fn relative(from: &str, prefix: &str, name: &str) -> String {
    format!("{}{prefix}/{name}", "../".repeat(from.matches('/').count()))
}
