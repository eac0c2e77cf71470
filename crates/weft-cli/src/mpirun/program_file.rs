//! The file of `--app` and `-configfile`. Each line is what would stand between two `:`.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};

/// The words of each line that has any. As in Open MPI and Hydra, quotes mean nothing.
pub fn read(path: &Path) -> Result<Vec<Vec<OsString>>> {
    let text = weft_launch::read_text(path).map_err(|why| anyhow!("{}: {why}", path.display()))?;
    let mut groups = Vec::new();
    for line in text.split(['\n', '\r']) {
        let words = line.split_whitespace().take_while(|word| !word.starts_with('#'));
        let words: Vec<_> = words.map(OsString::from).collect();
        groups.extend(words.split(|word| word == ":").filter(|it| !it.is_empty()).map(Vec::from));
    }
    ensure!(!groups.is_empty(), "{} names no program", path.display());
    Ok(groups)
}
