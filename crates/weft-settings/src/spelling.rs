//! The spellings of a setting's name, and what a mistyped one was meant to be.

use crate::error::SettingError;

/// `rdma-device`, `rdma_device` and `WEFT_RDMA_DEVICE` are all the last of these.
pub fn variable_name(name: &str) -> String {
    let name = name.trim().to_ascii_uppercase().replace('-', "_");
    format!("WEFT_{}", name.strip_prefix("WEFT_").unwrap_or(&name))
}

/// The candidate within an edit distance of two from `word`. Short words must be closer.
pub fn nearest<'a>(word: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let slips = candidates.map(|candidate| (strsim::osa_distance(word, candidate), candidate));
    let (fewest, best) = slips.min_by_key(|&(slips, _)| slips)?;
    (fewest <= (word.len() / 4).min(2)).then_some(best)
}

/// Also finds a setting whose first word was left out, as in `WEFT_GID_INDEX`.
pub(crate) fn nearest_setting(name: &str, known: &[String]) -> Option<String> {
    let typed = name.strip_prefix("WEFT_")?.to_ascii_uppercase();
    let all = || known.iter().filter_map(|name| name.strip_prefix("WEFT_"));
    let lacks_first_word =
        |setting: &&str| setting.split_once('_').is_some_and(|(_, rest)| rest == typed);
    let meant = nearest(&typed, all()).or_else(|| all().find(lacks_first_word))?;
    Some(format!("WEFT_{meant}"))
}

/// For a name that can only have been meant as a setting. `place` is where it was given.
pub(crate) fn require_known(name: &str, known: &[String], place: &str) -> Result<(), SettingError> {
    if known.iter().any(|setting| setting == name) {
        return Ok(());
    }
    Err(SettingError(format!("{place}: {}", no_such_setting(name, known))))
}

pub(crate) fn no_such_setting(name: &str, known: &[String]) -> String {
    match nearest_setting(name, known) {
        Some(meant) => format!("there is no setting {name}; did you mean {meant}?"),
        None => format!("there is no setting {name}; `weft info` lists them"),
    }
}
