//! Settings files: lines of `name = value`. Each host reads its own.

use std::path::{Path, PathBuf};

use crate::environment::Environment;
use crate::error::SettingError;
use crate::source::{Given, Source, Texts};
use crate::spelling::{self, variable_name};
use crate::{text_file, tree};

const HOST_FOLDER: &str = "/etc";
const NAME_IN_FOLDER: &str = "weft/settings.conf";
const NAMED_FILE: &str = "WEFT_SETTINGS_FILE";

/// Reads the install tree's file, the host's, the user's and the named one. A later line beats an earlier one.
pub(crate) fn read_all(environment: &Environment, known: &[String]) -> Result<Texts, SettingError> {
    let path_in = |name| environment.text(name).map(PathBuf::from);
    let user_folder = path_in("XDG_CONFIG_HOME").or_else(|| Some(path_in("HOME")?.join(".config")));
    let in_tree = tree::prefix(path_in(tree::HOME)).map(|prefix| prefix.join(tree::SETTINGS));
    let folders = [Some(HOST_FOLDER.into()), user_folder].into_iter().flatten();
    let usual = in_tree.into_iter().chain(folders.map(|it: PathBuf| it.join(NAME_IN_FOLDER)));
    let mut texts = Texts::new();
    for path in usual.filter(|path| path.exists()).chain(path_in(NAMED_FILE)) {
        read(&path, known, &mut texts)?;
    }
    Ok(texts)
}

fn read(path: &Path, known: &[String], texts: &mut Texts) -> Result<(), SettingError> {
    let shown = path.display();
    let contents = text_file::read(path)
        .map_err(|error| SettingError(format!("cannot read the settings file {shown}: {error}")))?;
    for (number, line) in (1..).zip(contents.lines()) {
        let line = line.split('#').next().unwrap_or_default().trim();
        if line.is_empty() {
            continue;
        }
        let place = format!("{shown}:{number}");
        text_file::require_decoded(line).map_err(|why| SettingError(format!("{place}: {why}")))?;
        let Some((name, text)) = line.split_once('=') else {
            return Err(SettingError(format!("{place}: expected NAME = VALUE, not `{line}`")));
        };
        let name = variable_name(name);
        spelling::require_known(&name, known, &place)?;
        if name == NAMED_FILE {
            return Err(SettingError(format!("{place}: one settings file cannot name another")));
        }
        let text = unquoted(text.trim()).ok_or_else(|| {
            SettingError(format!("{place}: the quote is not closed; a `#` always starts a comment"))
        })?;
        match text {
            "" => texts.remove(&name),
            text => texts.insert(name, Given { text: text.into(), source: Source::File(place) }),
        };
    }
    Ok(())
}

/// `text` without the quotes around it, if it has any. `None` if the closing one is missing.
fn unquoted(text: &str) -> Option<&str> {
    match text.chars().next() {
        Some(quote @ ('"' | '\'')) => text[1..].strip_suffix(quote),
        _ => Some(text),
    }
}
