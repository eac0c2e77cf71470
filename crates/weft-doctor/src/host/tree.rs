//! The kernel's files, in which whatever is missing or unreadable is simply not known.

use std::fs;
use std::path::{Path, PathBuf};

/// A folder.
#[derive(Clone, Debug, PartialEq)]
pub struct Tree(PathBuf);

impl Tree {
    pub fn new(root: &Path) -> Self {
        Self(root.to_owned())
    }

    pub fn at(&self, path: impl AsRef<Path>) -> Self {
        Self(self.0.join(path))
    }

    pub fn has(&self, path: &str) -> bool {
        self.0.join(path).exists()
    }

    pub fn name(&self) -> String {
        self.0.file_name().unwrap_or_default().display().to_string()
    }

    /// Where the folder is, once its links are followed.
    pub fn resolved(&self) -> Option<PathBuf> {
        self.0.canonicalize().ok()
    }

    pub fn opens(&self, file: &str) -> bool {
        fs::File::open(self.0.join(file)).is_ok()
    }

    pub fn bytes(&self, file: &str) -> Vec<u8> {
        fs::read(self.0.join(file)).unwrap_or_default()
    }

    pub fn text(&self, file: &str) -> Option<String> {
        let text = fs::read_to_string(self.0.join(file)).ok()?;
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    /// Decimal, or hexadecimal after `0x`.
    pub fn number(&self, file: &str) -> Option<u64> {
        let text = self.text(file)?;
        text.strip_prefix("0x")
            .map_or_else(|| text.parse(), |hex| u64::from_str_radix(hex, 16))
            .ok()
    }

    pub fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let mut names: Vec<_> =
            entries.map(|entry| entry.file_name().display().to_string()).collect();
        names.sort();
        names
    }

    /// The kernel driver of the hardware that this folder stands for.
    pub fn driver(&self) -> Option<String> {
        Some(fs::read_link(self.0.join("driver")).ok()?.file_name()?.display().to_string())
    }
}
