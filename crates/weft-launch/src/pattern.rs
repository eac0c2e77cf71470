//! Patterns for the labels of output and the names of its files, such as Hydra's `out.%r`.

use std::ffi::CStr;
use std::fmt::Write;
use std::time::Duration;

use crate::hosts::excerpt;
use crate::wire::{RankId, Stream};

const LETTERS: &str = "rgphtijsd%";

/// A text in which every `%` is followed by one of [`LETTERS`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern(String);

/// What a pattern may say about a piece of output.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'a> {
    pub id: RankId,
    pub stream: Stream,
    /// The host's number in the job, and its name.
    pub host: (usize, &'a str),
    pub elapsed: Duration,
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut characters = text.chars();
        while characters.any(|character| character == '%') {
            if !characters.next().is_some_and(|letter| LETTERS.contains(letter)) {
                return Err(format!(
                    "in `{}`, a % must begin %r (rank), %h (host), %g, %p, %t or %%",
                    excerpt(text)
                ));
            }
        }
        Ok(Self(text.to_owned()))
    }

    pub(crate) fn expand(&self, origin: Origin) -> String {
        let (mut text, mut characters) = (String::new(), self.0.chars());
        while let Some(character) = characters.next() {
            let _ = match (character == '%').then(|| characters.next()).flatten() {
                Some('r') => write!(text, "{}", origin.id.rank),
                Some('i') => write!(text, "{}", origin.id),
                Some('g') => write!(text, "{}", origin.id.job),
                Some('j') => write!(text, "{}", origin.id.job + 1),
                Some('p') => write!(text, "{}", origin.host.0),
                Some('h') => text.write_str(origin.host.1),
                Some('t') => write!(text, "{}", origin.elapsed.as_secs()),
                Some('s') => text.write_str(origin.stream.name()),
                Some('d') => text.write_str(&date()),
                _ => text.write_char(character),
            };
        }
        text
    }
}

/// The local time, as `ctime` and so Open MPI write it.
fn date() -> String {
    let mut buffer = [0u8; 64];
    // SAFETY: `time` accepts a null pointer, and `ctime_r` writes at most 26 bytes.
    unsafe { libc::ctime_r(&libc::time(std::ptr::null_mut()), buffer.as_mut_ptr().cast()) };
    CStr::from_bytes_until_nul(&buffer).unwrap_or_default().to_string_lossy().trim_end().to_owned()
}
