//! What an ELF file says about its libraries and its MPI.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use memchr::memmem;
use object::Endianness;
use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH, DT_SONAME, FileHeader64};
use object::elf::{EM_AARCH64, EM_X86_64, SHT_DYNSYM, SHT_SYMTAB};
use object::read::elf::{Dyn, FileHeader, SectionHeader, SectionTable, Sym};

use crate::files::Mapped;
use crate::libraries::Libraries;
use crate::name::LibraryName;
use crate::refusal::Refusal;
use crate::search::SearchPaths;

pub(crate) const MACHINE: u16 = if cfg!(target_arch = "aarch64") { EM_AARCH64 } else { EM_X86_64 };

/// Every MPI defines this. A profiler and a serial stub define only `MPI_Init`.
const MARK_OF_AN_MPI: &[u8] = b"PMPI_Init";

/// Strings that stay in each vendor's code when it is stripped. A semicolon stands for the zero that
/// ends them there, so that this library is not taken for either.
const VENDOR_STRINGS: [(&str, &str); 2] =
    [("Open MPI", "help-mpi-api.txt;"), ("MPICH", "**mpi_init %p %p;")];

/// A program or a shared library.
pub struct Binary {
    file: Mapped,
    pub(crate) needed: Vec<OsString>,
    pub(crate) soname: Option<OsString>,
    rpath: Option<OsString>,
    runpath: Option<OsString>,
}

impl Binary {
    /// `None` for a script, or anything else that is not an ELF file for this processor. The loader
    /// passes over those too, where login and compute nodes differ and share a search path.
    pub fn read(path: &Path) -> Option<Self> {
        let file = Mapped::open(path)?;
        let elf = Elf::parse(file.bytes())?;
        let needed = elf.texts(DT_NEEDED);
        let [soname, rpath, runpath] =
            [DT_SONAME, DT_RPATH, DT_RUNPATH].map(|tag| elf.texts(tag).pop());
        Some(Self { file, needed, soname, rpath, runpath })
    }

    pub(crate) fn folders(&self, path: &Path, inherited: &SearchPaths) -> SearchPaths {
        inherited.of_dependency(path, self.rpath.as_deref(), self.runpath.as_deref())
    }

    /// The libraries that it lists and that might be part of an MPI.
    pub fn mpi_libraries(&self) -> impl Iterator<Item = LibraryName<'_>> {
        let names = self.needed.iter().filter_map(|needed| LibraryName::of(needed));
        names.filter(|name| name.suggests_mpi())
    }

    /// Checks that Weft can take the place of the MPI that it lists, if it lists one.
    pub fn check(&self, libraries: Libraries) -> Result<(), Refusal> {
        if self.mpi_libraries().next().is_none() {
            return Ok(());
        }
        let (mut mentions_ompi, mut uses_cxx_bindings) = (false, false);
        for (name, _) in self.symbols(SHT_DYNSYM) {
            // Open MPI's handles are the addresses of objects whose names start so.
            mentions_ompi |= name.starts_with(b"ompi_mpi_");
            uses_cxx_bindings |= name == b"_ZN3MPI10COMM_WORLDE";
        }
        for name in self.mpi_libraries() {
            // Symbols come before names: old versions of Open MPI had those that are MPICH's today.
            let is_early = name.stem == "libmpi" && matches!(name.version, Some(..40));
            if name.is_old_open_mpi() || is_early && mentions_ompi {
                return Err(Refusal::OldOpenMpi(name.to_string()));
            }
            if name.is_an_mpi() && libraries.replacement_for(name).is_none() {
                let ours = ["libmpi_abi.so.1", "libmpi.so.12", "libmpi.so.40"];
                let name = name.to_string();
                let is_ours = ours.contains(&name.as_str());
                return Err(if is_ours {
                    Refusal::Missing(name)
                } else {
                    Refusal::UnknownMpi(name)
                });
            }
        }
        if uses_cxx_bindings { Err(Refusal::CxxBindings) } else { Ok(()) }
    }

    /// For a library at `path` that Weft has no replacement for.
    pub fn check_is_no_mpi(&self, path: &Path) -> Result<(), Refusal> {
        let is_suspect = LibraryName::of(path.as_os_str()).is_some_and(LibraryName::mentions_mpi);
        if is_suspect && self.defines_an_mpi(SHT_DYNSYM) {
            return Err(Refusal::UnknownMpi(path.display().to_string()));
        }
        Ok(())
    }

    /// Checks that no MPI is linked into this program.
    pub fn check_not_static(&self, libraries: Libraries) -> Result<(), Refusal> {
        // This reads much of the file, so it is left out where the answer is known.
        if self.mpi_libraries().any(|name| libraries.replacement_for(name).is_some()) {
            return Ok(());
        }
        let constants = Elf::parse(self.file.bytes()).and_then(|elf| {
            let (_, section) = elf.sections.section_by_name(elf.endian, b".rodata")?;
            section.data(elf.endian, elf.data).ok()
        });
        let vendor = VENDOR_STRINGS.iter().find(|(_, text)| {
            // Or the optimiser would put the finished string among our own constants.
            let text = std::hint::black_box(text).replace(';', "\0");
            memmem::find(constants.unwrap_or_default(), text.as_bytes()).is_some()
        });
        let is_marked = || self.defines_an_mpi(SHT_DYNSYM) || self.defines_an_mpi(SHT_SYMTAB);
        let found = vendor.map(|(name, _)| *name).or_else(|| is_marked().then_some("an MPI"));
        found.map_or(Ok(()), |mpi| Err(Refusal::Static(mpi)))
    }

    /// The address of each of `names` in the full symbol table, if the file has one.
    pub fn unexported_definitions(&self, names: &[&str]) -> Option<Vec<Option<usize>>> {
        let mut symbols = self.symbols(SHT_SYMTAB).peekable();
        symbols.peek()?;
        let mut found = vec![None; names.len()];
        for (name, address) in symbols {
            if let Some(at) = names.iter().position(|wanted| wanted.as_bytes() == name) {
                found[at] = address;
            }
        }
        Some(found)
    }

    fn defines_an_mpi(&self, table: u32) -> bool {
        self.symbols(table).any(|(name, address)| name == MARK_OF_AN_MPI && address.is_some())
    }

    /// The name of each symbol in one table, and its address if the file defines it.
    fn symbols(&self, table: u32) -> impl Iterator<Item = (&[u8], Option<usize>)> {
        let tables = Elf::parse(self.file.bytes()).and_then(|Elf { data, endian, sections }| {
            let table = sections.symbols(endian, data, table).ok()?;
            Some(table.symbols().iter().filter_map(move |symbol| {
                let address = (!symbol.is_undefined(endian)).then(|| symbol.st_value(endian));
                Some((symbol.name(endian, table.strings()).ok()?, address.map(|at| at as usize)))
            }))
        });
        tables.into_iter().flatten()
    }
}

struct Elf<'a> {
    data: &'a [u8],
    endian: Endianness,
    sections: SectionTable<'a, FileHeader64<Endianness>>,
}

impl<'a> Elf<'a> {
    fn parse(data: &'a [u8]) -> Option<Self> {
        let header = FileHeader64::<Endianness>::parse(data).ok()?;
        let endian = header.endian().ok().filter(|&endian| header.e_machine(endian) == MACHINE)?;
        Some(Self { data, endian, sections: header.sections(endian, data).ok()? })
    }

    /// The strings of the dynamic section's entries with this tag.
    fn texts(&self, tag: u32) -> Vec<OsString> {
        let Self { data, endian, sections } = *self;
        let Ok(Some((entries, index))) = sections.dynamic(endian, data) else { return Vec::new() };
        let Ok(strings) = sections.strings(endian, data, index) else { return Vec::new() };
        let tagged = entries.iter().filter(|entry| entry.tag32(endian) == Some(tag));
        let texts = tagged.filter_map(|entry| entry.string(endian, strings).ok());
        texts.map(|text| OsStr::from_bytes(text).to_owned()).collect()
    }
}
