//! Which source wins for each setting.

use crate::environment::Environment;
use crate::error::SettingError;
use crate::source::Texts;
use crate::{file, foreign, spelling};

/// A launcher that has shown [`crate::Settings::notes`] sets this variable, and its ranks then find none.
pub const NOTES_SHOWN: &str = "WEFT_NOTES_SHOWN";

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
    let (flags, variables): (Vec<_>, Vec<_>) =
        layers.into_iter().partition(|(_, given)| given.is_from_flag());
    texts.extend(variables.into_iter().chain(flags));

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
