//! Where a setting's value comes from, and which source wins.

use std::collections::BTreeMap;
use std::fmt;

use crate::flags::{self, SET_BY_FLAG};
use crate::table::{SettingError, Texts};
use crate::{NOTES_SHOWN, file, foreign, spelling};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Default,
    /// A path and a line, as in `/etc/weft/settings.conf:3`.
    File(String),
    /// An environment variable, which may be another MPI's.
    Variable(String),
    /// A flag of `mpirun`, as in `--mca btl`.
    Flag(String),
    /// A write to the control variable, through `MPI_T`.
    Tool,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::File(place) => write!(f, "file {place}"),
            Self::Variable(name) => write!(f, "variable {name}"),
            Self::Flag(flag) => write!(f, "flag {flag}"),
            Self::Tool => f.write_str("MPI_T"),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Given {
    pub text: String,
    pub source: Source,
}

impl Given {
    pub fn is_from_flag(&self) -> bool {
        matches!(self.source, Source::Flag(_))
    }
}

/// The variables that are set. An empty one is not, because that is how job scripts clear one.
pub(crate) struct Environment(BTreeMap<String, String>);

impl Environment {
    /// Of two variables with one name, the later counts.
    pub fn new(variables: impl Iterator<Item = (String, String)>) -> Self {
        let mut all: BTreeMap<_, _> = variables.collect();
        all.retain(|_, text| !text.trim().is_empty());
        Self(all)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|text| text.trim())
    }

    pub fn get(&self, name: &str) -> Option<Given> {
        let text = self.text(name)?.to_owned();
        let is_flag = self.text(SET_BY_FLAG).is_some_and(|all| all.split(',').any(|n| n == name));
        let source = match is_flag {
            true => Source::Flag(flags::spelling(name)),
            false => Source::Variable(name.to_owned()),
        };
        Some(Given { text, source })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

/// Finds the text of every setting that has one, and the notes for the user.
///
/// Flags beat variables, which beat files. Among flags, and among variables, Weft's own beat those
/// of other MPIs.
pub(crate) fn gather(
    environment: &Environment,
    known: &[String],
) -> Result<(Texts, Vec<String>), SettingError> {
    let mut texts = file::read_all(environment, known)?;
    let (mut layers, ignored) = foreign::translate(environment)?;
    layers.extend(known.iter().filter_map(|name| Some((name.clone(), environment.get(name)?))));
    layers.sort_by_key(|(_, given)| given.is_from_flag());
    texts.extend(layers);

    let mut notes = Vec::new();
    if environment.text(NOTES_SHOWN).is_none() {
        notes.extend(environment.names().filter_map(|name| misspelling(name, known)));
        notes.extend(ignored);
    }
    Ok((texts, notes))
}

/// Module files set such names as `WEFT_ROOT`, so only a near miss is worth a word.
fn misspelling(name: &str, known: &[String]) -> Option<String> {
    if !name.starts_with("WEFT_") || known.iter().any(|setting| setting == name) {
        return None;
    }
    let meant = spelling::nearest_setting(name, known)?;
    Some(format!("{name} is not a setting, and is ignored; did you mean {meant}?"))
}
