//! The install tree, found from this program's own path so that the tree can be moved.

use std::io;
use std::path::{Path, PathBuf};

use weft_loader::Libraries;

/// The tree that this program is part of.
#[derive(Clone, Debug)]
pub struct Install {
    program: PathBuf,
}

impl Install {
    pub fn find() -> io::Result<Self> {
        Ok(Self { program: std::env::current_exe()? })
    }

    pub fn program(&self) -> &Path {
        &self.program
    }

    pub fn prefix(&self) -> &Path {
        self.program.ancestors().nth(2).unwrap_or(Path::new("/"))
    }

    pub fn include(&self) -> PathBuf {
        self.prefix().join("include")
    }

    pub fn lib(&self) -> PathBuf {
        self.prefix().join("lib")
    }

    pub fn libraries(&self) -> Libraries<'_> {
        Libraries { prefix: self.prefix() }
    }
}
