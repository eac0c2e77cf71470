//! One option on the command line, and the reading of its values.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use weft_launch::{MAX_RANKS, Passed, Pattern};
use weft_settings::foreign::{Entry, OPTIONS};
use weft_settings::nearest;

pub type Words = std::vec::IntoIter<OsString>;

/// An option, with the words that its values come from.
pub struct Flag<'a> {
    /// What the user wrote, for messages.
    pub spelling: String,
    pub entry: &'static Entry,
    /// The value in `--name=value`.
    attached: Option<OsString>,
    words: &'a mut Words,
}

impl<'a> Flag<'a> {
    pub fn new(word: &OsStr, words: &'a mut Words) -> Result<Self> {
        let (spelling, attached) = split_assignment(word);
        let spelling = spelling.display().to_string();
        let name = spelling.strip_prefix("--").unwrap_or(&spelling[1..]);
        let is_named = |entry: &&Entry| names(entry).any(|known| known == name);
        let Some(entry) = OPTIONS.iter().find(is_named) else {
            let dashes = &spelling[..spelling.len() - name.len()];
            match suggestion(name) {
                Some(meant) => {
                    bail!("there is no option {spelling}; did you mean {dashes}{meant}?")
                }
                None => bail!("there is no option {spelling}; `mpirun --help` lists them"),
            }
        };
        Ok(Self { spelling, entry, attached, words })
    }

    pub fn finish(self) -> Result<()> {
        ensure!(self.attached.is_none(), "{} takes no value", self.spelling);
        Ok(())
    }

    pub fn value(&mut self) -> Result<OsString> {
        let value = self.attached.take().or_else(|| self.words.next());
        value.with_context(|| format!("{} needs a value", self.spelling))
    }

    pub fn text(&mut self) -> Result<String> {
        Ok(self.value()?.to_string_lossy().into_owned())
    }

    pub fn path(&mut self) -> Result<PathBuf> {
        let value = self.value()?;
        ensure!(!value.is_empty(), "{} needs a path", self.spelling);
        Ok(value.into())
    }

    pub fn count(&mut self) -> Result<u32> {
        let value = self.value()?;
        let count = value.to_str().and_then(|text| text.trim().parse().ok());
        count.filter(|count| (1..=MAX_RANKS).contains(count)).with_context(|| {
            format!(
                "{} takes a number from 1 to {MAX_RANKS}, not `{}`",
                self.spelling,
                value.display()
            )
        })
    }

    /// Lists add up. Otherwise the last of these options counts.
    pub fn passed(&mut self, passed: &mut Passed) -> Result<()> {
        let mut names = match std::mem::take(passed) {
            Passed::Only(names) => names,
            Passed::All => Vec::new(),
        };
        if self.entry.name().ends_with("none") {
            *passed = Passed::Only(Vec::new());
        } else if self.entry.name().ends_with("list") {
            let list = self.text()?;
            ensure!(!list.contains('='), "{} takes names, as in A,B, not `{list}`", self.spelling);
            names.extend(list.split(',').map(|name| name.trim().into()));
            *passed = Passed::Only(names);
        }
        Ok(())
    }

    /// Reads `NAME VALUE` or `NAME=VALUE`.
    pub fn variable(&mut self) -> Result<(OsString, OsString)> {
        let (name, value) = split_assignment(&self.value()?);
        ensure!(!name.is_empty(), "{} needs a name and a value", self.spelling);
        Ok((name, value.map_or_else(|| self.value(), Ok)?))
    }

    /// Zero or less means no limit, as it does to other launchers.
    pub fn time_limit(&mut self) -> Result<Option<Duration>> {
        let text = self.text()?;
        let seconds: i32 = (text.trim().parse().ok())
            .with_context(|| format!("{} takes whole seconds, not `{text}`", self.spelling))?;
        Ok((seconds > 0).then(|| Duration::from_secs(seconds as u64)))
    }

    pub fn pattern(&mut self) -> Result<Pattern> {
        let value = self.value()?;
        let text = value.to_str().with_context(|| format!("{} takes UTF-8", self.spelling))?;
        Pattern::parse(text).map_err(|why| anyhow::anyhow!("{}: {why}", self.spelling))
    }
}

fn names(entry: &Entry) -> impl Iterator<Item = &'static str> + use<> {
    entry.names().map(|name| name.trim_start_matches('-'))
}

/// Two letters turn an option into its opposite, so a negative is compared only with negatives.
fn suggestion(typed: &str) -> Option<&'static str> {
    let is_negative = |name: &str| ["no", "un", "disable"].iter().any(|not| name.starts_with(not));
    let all = OPTIONS.iter().flat_map(names);
    nearest(typed, all.filter(|name| is_negative(name) == is_negative(typed)))
}

pub fn split_assignment(word: &OsStr) -> (OsString, Option<OsString>) {
    let mut parts = word
        .as_bytes()
        .splitn(2, |&byte| byte == b'=')
        .map(|part| OsStr::from_bytes(part).to_owned());
    (parts.next().unwrap_or_default(), parts.next())
}
