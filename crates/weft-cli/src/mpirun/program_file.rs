//! The file of `--app` and `-configfile`. Each line is what would stand between two `:`.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use weft_settings::text_file;

/// The words of each line that has any.
pub fn read(path: &Path) -> Result<Vec<Vec<OsString>>> {
    let text = text_file::read(path).map_err(|why| anyhow!("{}: {why}", path.display()))?;
    let mut groups = Vec::new();
    for (line, number) in text.lines().zip(1..) {
        let words = line.split_whitespace().take_while(|word| !word.starts_with('#'));
        (words.clone().try_for_each(text_file::require_decoded))
            .map_err(|why| anyhow!("{}, line {number}: {why}", path.display()))?;
        // Open MPI and Hydra pass quotes on as part of the words, which nobody means.
        if let Some(word) = words.clone().find(|word| word.contains(['"', '\''])) {
            bail!(
                "{}, line {number}: `{word:.80}` has a quote, but this file is only split at spaces\n  \
                 fix      put the command in a script, or give it on the command line",
                path.display()
            );
        }
        let words: Vec<_> = words.map(OsString::from).collect();
        groups.extend(words.split(|word| word == ":").filter(|it| !it.is_empty()).map(Vec::from));
    }
    ensure!(!groups.is_empty(), "{} names no program", path.display());
    Ok(groups)
}
