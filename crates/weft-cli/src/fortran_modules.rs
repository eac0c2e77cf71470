//! The modules `mpi` and `mpi_f08`, which only the compiler that made them can read. They are
//! compiled from the installed source when a compiler is first used, and kept.

pub mod kinds;

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use weft_launch::Install;

use crate::cache::user_cache;

/// The modules' own object code: what a compiler needs to treat a handle as `class(*)`.
pub const LIBRARY: &str = "weft_modules";

/// The compiler whose modules `mpi-fort.pc` names, through a link of this name.
const DEFAULT: &str = "gfortran";

/// Added to `mpif.h` where default integers are wide. MPI would read and write only half of each, and
/// without an interface the compiler could not say so. Every program calls one of these.
const CHECK_OF_INTEGERS: &str = "
      interface
        subroutine MPI_COMM_RANK(comm, rank, ierror)
          integer(4) :: comm, rank, ierror
        end subroutine
        subroutine MPI_COMM_SIZE(comm, size, ierror)
          integer(4) :: comm, size, ierror
        end subroutine
      end interface
";

pub struct Compiler<'a> {
    words: &'a [OsString],
    version: String,
}

impl<'a> Compiler<'a> {
    pub fn identify(words: &'a [OsString]) -> io::Result<Self> {
        let mut compiler = Self { words, version: String::new() };
        let output = compiler.command()?.arg("--version").env("LC_ALL", "C").output()?;
        compiler.version = String::from_utf8_lossy(&output.stdout).into_owned();
        Ok(compiler)
    }

    /// A command that works from any folder.
    fn command(&self) -> io::Result<Command> {
        let program = Path::new(&self.words[0]);
        let is_path = program.components().count() > 1;
        let mut command =
            Command::new(if is_path { std::path::absolute(program)? } else { program.to_owned() });
        command.args(&self.words[1..]).stdin(Stdio::null());
        Ok(command)
    }

    /// Whether its descriptors of arrays are those that the library can read.
    fn is_modern_gfortran(&self) -> bool {
        let first_line = self.version.lines().next().unwrap_or_default();
        let number = first_line.strip_prefix("GNU Fortran").and_then(|rest| rest.split_once(") "));
        let major = number.and_then(|(_, number)| number.split('.').next()?.parse::<u32>().ok());
        major.is_some_and(|major| major >= 9)
    }

    /// The folder of this compiler's modules: in the install tree, or else in the user's cache.
    pub fn modules(&self, install: &Install) -> Result<PathBuf> {
        let shared = install.lib().join("weft/fortran");
        let source =
            shared.join(if self.is_modern_gfortran() { "gnu.f90" } else { "portable.f90" });
        let text =
            fs::read(&source).with_context(|| format!("cannot read {}", source.display()))?;
        let mut hasher = DefaultHasher::new();
        (self.words, &self.version, text).hash(&mut hasher);
        let name = format!("modules-{:016x}", hasher.finish());

        let own = user_cache().map(|cache| cache.join("fortran"));
        let homes: Vec<_> = [shared.clone()].into_iter().chain(own).collect();
        let folder = match homes.iter().map(|home| home.join(&name)).find(|path| path.is_dir()) {
            Some(folder) => folder,
            None => self.compile(install, &source, &homes, &name)?,
        };
        let link = shared.join(DEFAULT);
        let is_linked = fs::read_link(&link).is_ok_and(|target| target == Path::new(&name));
        if self.words == [DEFAULT] && folder.starts_with(&shared) && !is_linked {
            // In a tree that this user cannot write, the link stays as its owner left it.
            let _ = fs::remove_file(&link);
            let _ = symlink(&name, &link);
        }
        Ok(folder)
    }

    /// Makes the folder `name` in the first of `homes` that can be written.
    fn compile(
        &self,
        install: &Install,
        source: &Path,
        homes: &[PathBuf],
        name: &str,
    ) -> Result<PathBuf> {
        let writable = homes.iter().find_map(|home| {
            fs::create_dir_all(home).ok()?;
            Some((home, tempfile::tempdir_in(home).ok()?))
        });
        let (home, scratch) = writable.with_context(|| {
            let homes: Vec<_> = homes.iter().map(|home| home.display().to_string()).collect();
            format!("cannot write to {} (XDG_CACHE_HOME moves the cache)", homes.join(" or "))
        })?;
        // The jobs of a parallel make wait for the first. Without locks, each does the same work.
        let _turn = File::open(home).inspect(|folder| drop(folder.lock()));
        let folder = home.join(name);
        if folder.is_dir() {
            return Ok(folder);
        }
        let work = scratch.path();
        run(self.command()?.args(["-c", "-fPIC", "-o", "modules.o"]).arg(source), work)?;
        run(Command::new("ar").args(["rcs", &format!("lib{LIBRARY}.a"), "modules.o"]), work)?;
        fs::remove_file(work.join("modules.o"))?;
        if kinds::widen_integers(self.words) {
            let usual = fs::read_to_string(install.include().join("mpif.h"))?;
            fs::write(work.join("mpif.h"), usual + CHECK_OF_INTEGERS)?;
        }
        // Other users of the tree will need them, whatever this one's umask is.
        for file in fs::read_dir(work)? {
            fs::set_permissions(file?.path(), Permissions::from_mode(0o644))?;
        }
        fs::set_permissions(work, Permissions::from_mode(0o755))?;
        let renamed = fs::rename(work, &folder);
        if !folder.is_dir() {
            renamed.with_context(|| format!("cannot make {}", folder.display()))?;
        }
        Ok(folder)
    }
}

fn run(command: &mut Command, folder: &Path) -> Result<()> {
    let program = OsStr::to_string_lossy(command.get_program()).into_owned();
    let output =
        command.current_dir(folder).output().with_context(|| format!("cannot run {program}"))?;
    let said = String::from_utf8_lossy(&output.stderr);
    let start: Vec<_> = said.lines().take(8).collect();
    ensure!(output.status.success(), "{program} failed on the modules:\n  {}", start.join("\n  "));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_gfortran_from_version_9_gets_array_sections() {
        for (version, expected) in [
            ("GNU Fortran (Debian 12.2.0-14+deb12u1) 12.2.0\nCopyright (C) 2022", true),
            ("GNU Fortran (GCC) 11.4.1 20230605 (Red Hat 11.4.1-2)", true),
            ("GNU Fortran (GCC) 8.5.0 20210514 (Red Hat 8.5.0-20)", false),
            ("ifx (IFX) 2024.0.0 20231017", false),
        ] {
            let compiler = Compiler { words: &[], version: version.to_owned() };
            assert_eq!(compiler.is_modern_gfortran(), expected, "{version}");
        }
    }
}
