//! The options that label the ranks' output or send it to files.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Error, Result, bail};
use weft_launch::{Output, Pattern};

pub const JOB_AND_RANK: &str = "[%j,%r]";

/// The parts of a label, which several options contribute.
#[derive(Default)]
pub struct Label {
    /// Hydra's, which is used as it is.
    pub pattern: Option<String>,
    /// Open MPI's, which the name of the stream follows.
    pub tag: Option<&'static str>,
    pub has_time: bool,
    /// Open MPI 5 puts the time in brackets, and a space at the end.
    is_of_version_5: bool,
}

impl Label {
    pub fn finish(self) -> Result<Option<Pattern>> {
        let (time, end) = if self.is_of_version_5 { ("[%d]", " ") } else { ("%d", "") };
        let time = if self.has_time { time } else { "" };
        let text = match (self.pattern, self.tag) {
            (Some(pattern), _) if self.has_time => format!("{time} {pattern}"),
            (Some(pattern), _) => pattern,
            (None, None) if !self.has_time => return Ok(None),
            (None, tag) => format!("{time}{}<%s>:{end}", tag.unwrap_or_default()),
        };
        Pattern::parse(&text).map(Some).map_err(Error::msg)
    }
}

/// Reads the `DIRECTORY[:nocopy]` of `--output-filename`.
pub fn folder(value: &Path, output: &mut Output) {
    let value = value.as_os_str();
    let alone = value.as_bytes().strip_suffix(b":nocopy").map(OsStr::from_bytes);
    output.only_in_folder = alone.is_some();
    output.folder = Some(alone.unwrap_or(value).into());
}

/// Reads the `DIRECTIVE[:QUALIFIER],...` of Open MPI 5's `--output`.
pub fn directives(list: &str, label: &mut Label, output: &mut Output) -> Result<()> {
    label.is_of_version_5 = true;
    for item in list.split(',') {
        let (directive, qualifier) = match item.rsplit_once(':') {
            Some((directive, word)) if ["copy", "nocopy"].contains(&&*word.to_lowercase()) => {
                (directive, word)
            }
            _ => (item, ""),
        };
        let is_copied = qualifier.eq_ignore_ascii_case("copy");
        let (name, value) = directive.split_once('=').unwrap_or((directive, ""));
        match (&*name.to_ascii_lowercase(), value.is_empty()) {
            ("tag", true) => label.tag = Some(JOB_AND_RANK),
            ("tag-detailed" | "tag-fullname", true) => label.tag = Some("[%j,%r][%h]"),
            ("rank", true) => label.tag = Some("[%r]"),
            ("timestamp", true) => label.has_time = true,
            ("merge" | "merge-stderr-to-stdout", true) => output.is_merged = true,
            ("dir" | "directory", false) => {
                (output.folder, output.only_in_folder) = (Some(value.into()), !is_copied)
            }
            ("file" | "filename", false) => {
                let name = |end| format!("{}.%j.%r.{end}", value.replace('%', "%%"));
                output.files = ["out", "err"].map(|end| Pattern::parse(&name(end)).ok());
                output.shows_files = is_copied;
            }
            _ => bail!(
                "--output takes tag, rank, timestamp, merge, dir=NAME and file=NAME, not `{item}`"
            ),
        }
    }
    Ok(())
}
