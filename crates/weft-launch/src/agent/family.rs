//! Refuses a program that cannot run on Weft, and gives any other the variables that make it.

use std::path::Path;

use weft_loader::Binary;

use crate::install::Install;
use crate::redirect::{self, Environment, Redirection};

/// Changes `environment` so that `program`, and whatever it starts or loads, finds Weft.
pub(super) fn provide_library(
    program: &Path,
    install: &Install,
    environment: &mut Environment,
) -> Result<(), String> {
    let (libraries, binary) = (install.libraries(), Binary::read(program));
    let checked =
        binary.check(libraries).and_then(|()| binary.check_not_static(program, libraries));
    checked.map_err(|refusal| refusal.to_string())?;
    let stand_ins: Vec<_> =
        binary.mpi_libraries().filter_map(|name| libraries.stand_in(name)).collect();
    let is_in = |folder| stand_ins.iter().any(|file| file.parent() == Some(folder));

    let mut redirection = match Redirection::new(install, environment) {
        Ok(redirection) => redirection,
        Err(reason) if !stand_ins.is_empty() => return Err(reason),
        Err(_) => return Ok(()),
    };
    redirection.search_weft_first();
    // A program that was built for Weft starts sooner without the auditor, and has no use for it.
    let (standard, open_mpi) = (libraries.standard(), libraries.open_mpi());
    if (is_in(&standard) && !binary.has_rpath) || redirection.audit() {
        return Ok(());
    }
    if is_in(&open_mpi) {
        redirection.prepend("LD_LIBRARY_PATH", &libraries.open_mpi_runtime());
    }
    if let Some(file) = stand_ins.first().filter(|_| binary.has_rpath) {
        redirection.prepend("LD_PRELOAD", redirect::preload_name(file));
    }
    Ok(())
}
