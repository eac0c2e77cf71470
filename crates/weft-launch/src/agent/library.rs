//! Refuses a program that cannot run on Weft, and gives any other the variables that make it.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use weft_loader::{Alias, Binary, Refusal, Refused, Replacement, Search, preload_list};

use crate::install::Install;
use crate::redirect::{Environment, Redirection};

/// Changes `environment` so that `program`, and whatever it starts or loads, finds Weft.
pub(super) fn provide_library(
    program: &Path,
    install: &Install,
    environment: &mut Environment,
) -> Result<(), String> {
    let uses_mpi = || Binary::read(program).is_some_and(|it| it.mpi_libraries().next().is_some());
    match Redirection::new(install, environment) {
        Ok(mut redirection) => redirection.search_weft_first(),
        Err(reason) if uses_mpi() => return Err(reason),
        Err(_) => return Ok(()),
    }
    let variable = |name| environment.get(OsStr::new(name)).map_or(OsStr::new(""), |it| it);
    let search = Search::new(install.libraries(), variable("LD_LIBRARY_PATH"), BTreeSet::new());
    let replacements = search.for_program(program, preload_list::entries(variable("LD_PRELOAD")));
    let replacements = replacements.map_err(|Refused { binary, refusal }| {
        if binary == program { refusal.to_string() } else { format!("{binary:?}: {refusal}") }
    })?;
    let aliases: Result<Vec<_>, _> = replacements.into_iter().map(alias_for).collect();
    let aliases = aliases.map_err(|refusal| refusal.to_string())?;
    Redirection::new(install, environment)?.preload(&aliases);
    Ok(())
}

/// An alias stays open as long as the agent runs, and serves every program that needs it.
fn alias_for(replacement: Replacement) -> Result<PathBuf, Refusal> {
    static MADE: Mutex<Vec<(Replacement, Alias)>> = Mutex::new(Vec::new());
    let mut made = MADE.lock().unwrap();
    if let Some((_, alias)) = made.iter().find(|(known, _)| *known == replacement) {
        return Ok(alias.path.clone());
    }
    let alias = Alias::new(&replacement).map_err(|error| Refusal::NoAlias(error.to_string()))?;
    let path = alias.path.clone();
    made.push((replacement, alias));
    Ok(path)
}
