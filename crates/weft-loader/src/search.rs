//! Follows the loader's search for libraries (see `ld.so(8)`), to learn beforehand where it would
//! find another MPI.

use std::cell::OnceCell;
use std::collections::{BTreeSet, VecDeque};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use memchr::memmem;

use crate::alias::{Alias, Replacement};
use crate::binary::Binary;
use crate::files::{self, Mapped};
use crate::libraries::Libraries;
use crate::name::LibraryName;
use crate::refusal::Refused;

/// The loader's own folders, where the cache has nothing.
const SYSTEM_FOLDERS: [&str; 4] = ["/lib64", "/usr/lib64", "/lib", "/usr/lib"];

/// The folders that one object brings to a search.
#[derive(Clone, Default)]
pub struct SearchPaths {
    /// Its old-style RPATH, and those of the objects that it was loaded for.
    rpath: Vec<PathBuf>,
    /// With one of these, the RPATHs are only handed on.
    runpath: Option<Vec<PathBuf>>,
}

impl SearchPaths {
    /// For the object at `path`, which is loaded for the one that has `self`.
    pub(crate) fn of_dependency(
        &self,
        path: &Path,
        rpath: Option<&OsStr>,
        runpath: Option<&OsStr>,
    ) -> Self {
        let own = rpath.filter(|_| runpath.is_none()).map(|list| split(list, path));
        Self {
            rpath: [own.as_deref().unwrap_or_default(), &self.rpath].concat(),
            runpath: runpath.map(|list| split(list, path)),
        }
    }
}

/// The entries of a search path that belongs to the object at `owner`.
fn split(list: &OsStr, owner: &Path) -> Vec<PathBuf> {
    let origin = owner.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
    let expand = |entry: &[u8]| {
        let rest = entry.strip_prefix(b"$ORIGIN").or(entry.strip_prefix(b"${ORIGIN}"));
        let entry =
            rest.map_or(entry.to_vec(), |rest| [origin.as_os_str().as_bytes(), rest].concat());
        PathBuf::from(OsString::from_vec(entry))
    };
    list.as_bytes().split(|&byte| byte == b':').filter(|_| !list.is_empty()).map(expand).collect()
}

pub struct Search<'a> {
    libraries: Libraries<'a>,
    library_path: Vec<PathBuf>,
    cache: OnceCell<Option<Mapped>>,
    /// The names that the loader will not search for, or not again.
    settled: BTreeSet<OsString>,
    unread: VecDeque<(PathBuf, Binary, SearchPaths)>,
    replacements: Vec<Replacement>,
}

impl<'a> Search<'a> {
    /// `library_path` is the value of `LD_LIBRARY_PATH`, and `loaded` the names that the process has.
    pub fn new(libraries: Libraries<'a>, library_path: &OsStr, loaded: BTreeSet<OsString>) -> Self {
        Self {
            libraries,
            library_path: split(library_path, Path::new("")),
            cache: OnceCell::new(),
            settled: loaded,
            unread: VecDeque::new(),
            replacements: Vec::new(),
        }
    }

    /// What must be replaced when `program` starts with these entries in `LD_PRELOAD`.
    pub fn for_program<'p>(
        mut self,
        program: &Path,
        preloads: impl Iterator<Item = &'p OsStr>,
    ) -> Result<Vec<Replacement>, Refused> {
        let Some(binary) = Binary::read(program) else { return Ok(Vec::new()) };
        binary.check_not_static(self.libraries).map_err(|refusal| refusal.of(program))?;
        let real = files::real_path(program).unwrap_or_else(|| program.to_owned());
        let folders = binary.folders(&real, &SearchPaths::default());
        self.unread.push_back((program.to_owned(), binary, folders.clone()));
        for name in preloads {
            self.look_for(name, &folders, &folders, false)?;
        }
        self.finish()
    }

    /// What must be replaced when an object of the process calls `dlopen(name)`.
    pub fn for_library(
        mut self,
        name: &OsStr,
        caller: &SearchPaths,
        program: &SearchPaths,
    ) -> Result<Vec<Replacement>, Refused> {
        self.look_for(name, caller, program, false)?;
        self.finish()
    }

    /// Breadth first, as the loader goes.
    fn finish(mut self) -> Result<Vec<Replacement>, Refused> {
        while let Some((path, binary, folders)) = self.unread.pop_front() {
            binary.check(self.libraries).map_err(|refusal| refusal.of(&path))?;
            let uses_mpi = binary.mpi_libraries().next().is_some();
            for name in &binary.needed {
                self.look_for(name, &folders, &folders, uses_mpi)?;
            }
        }
        Ok(self.replacements)
    }

    /// `inherited` is what the library's own dependencies are searched in.
    fn look_for(
        &mut self,
        name: &OsStr,
        folders: &SearchPaths,
        inherited: &SearchPaths,
        is_beside_mpi: bool,
    ) -> Result<(), Refused> {
        if self.settled.contains(name) {
            return Ok(());
        }
        let found = self.locate(name, folders);
        // Open MPI's own tools list its runtime without an MPI, and keep the real one.
        let parsed = LibraryName::of(name).filter(|name| is_beside_mpi || name.suggests_mpi());
        // With a name such as `libmpi.so`, the caller expects the family of the file that it finds.
        let by_soname = || LibraryName::of(found.as_ref()?.1.soname.as_ref()?);
        let replacement_for = parsed.and_then(|parsed| {
            let replacement_for = |name| self.libraries.replacement_for(name);
            replacement_for(parsed)
                .or_else(|| replacement_for(by_soname().filter(|_| parsed.suggests_mpi())?))
        });
        let is_own = |path: &Path| parsed.is_some_and(|name| self.libraries.is_own(name, path));
        match (replacement_for, found) {
            // The name stays open: with another object's folders it may lead elsewhere.
            (Some(_), Some((path, _))) if is_own(&path) => return Ok(()),
            (Some(file), _) => self.replacements.push(Replacement { name: name.to_owned(), file }),
            (None, Some((_, alias))) if Alias::is_at(name) => self.settled.extend(alias.soname),
            (None, Some((path, binary))) => {
                binary.check_is_no_mpi(&path).map_err(|refusal| refusal.of(&path))?;
                let folders = binary.folders(&path, inherited);
                self.unread.push_back((path, binary, folders));
            }
            (None, None) => return Ok(()),
        }
        self.settled.insert(name.to_owned());
        Ok(())
    }

    /// Whether the loader would find a library of this name.
    pub fn finds(&self, name: &OsStr, folders: &SearchPaths) -> bool {
        self.settled.contains(name) || self.locate(name, folders).is_some()
    }

    fn locate(&self, name: &OsStr, folders: &SearchPaths) -> Option<(PathBuf, Binary)> {
        let read = |path: PathBuf| Binary::read(&path).map(|binary| (path, binary));
        if name.as_bytes().contains(&b'/') {
            return read(name.into());
        }
        let (before, after) = match &folders.runpath {
            Some(runpath) => (&[][..], &runpath[..]),
            None => (&folders.rpath[..], &[][..]),
        };
        let listed = before.iter().chain(&self.library_path).chain(after);
        let system = SYSTEM_FOLDERS.iter().map(|folder| Path::new(folder).join(name));
        let found = listed.map(|folder| folder.join(name)).find_map(read);
        found.or_else(|| self.cached(name).into_iter().chain(system).find_map(read))
    }

    /// In each of its formats, the cache holds the libraries' paths as C strings.
    fn cached(&self, name: &OsStr) -> Vec<PathBuf> {
        let cache = self.cache.get_or_init(|| Mapped::open(Path::new("/etc/ld.so.cache")));
        let cache = cache.as_ref().map_or(&[][..], Mapped::bytes);
        let end = [b"/", name.as_bytes(), b"\0"].concat();
        let path = |at| {
            let start = memchr::memrchr(0, &cache[..at]).map_or(0, |zero| zero + 1);
            OsStr::from_bytes(&cache[start..at + end.len() - 1]).into()
        };
        memmem::find_iter(cache, &end).map(path).collect()
    }
}
