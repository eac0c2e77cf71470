//! What an ELF file says about its MPI.

use std::fs::File;
use std::path::Path;

use memchr::memmem;
use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH, DT_SONAME, FileHeader64};
use object::elf::{SHT_DYNSYM, SHT_SYMTAB};
use object::read::elf::{Dyn, FileHeader, SectionHeader, SectionTable, Sym};
use object::{Endianness, ReadCache, StringTable};

use crate::libraries::Libraries;
use crate::name::LibraryName;
use crate::refusal::Refusal;

/// Every MPI defines this. A profiler and a serial stand-in define only `MPI_Init`.
const MARK_OF_AN_MPI: &[u8] = b"PMPI_Init";

/// Strings that stay in each vendor's code when it is stripped. A semicolon stands for the zero that
/// ends them there, so that this library is not taken for either.
const VENDOR_STRINGS: [(&str, &str); 2] =
    [("Open MPI", "help-mpi-api.txt;"), ("MPICH", "**mpi_init %p %p;")];

/// A program or a shared library.
#[derive(Debug, Default)]
pub struct Binary {
    needed: Vec<String>,
    pub soname: Option<String>,
    /// An old-style RPATH is searched before `LD_LIBRARY_PATH`.
    pub has_rpath: bool,
    pub exports_an_mpi: bool,
    /// Open MPI's handles are the addresses of objects whose names start with `ompi_`.
    mentions_ompi: bool,
    uses_cxx_bindings: bool,
}

impl Binary {
    /// Empty for a script, a static program, or anything else that names no libraries.
    pub fn read(path: &Path) -> Self {
        with_sections(path, |elf| {
            let (entries, strings) = elf.sections.dynamic(elf.endian, elf.data).ok()??;
            let strings = elf.strings(strings)?;
            let tagged =
                |tag| entries.iter().filter(move |entry| entry.tag32(elf.endian) == Some(tag));
            let texts = |tag| {
                let texts = tagged(tag).filter_map(|entry| entry.string(elf.endian, strings).ok());
                texts.map(|text| String::from_utf8_lossy(text).into_owned())
            };
            let mut binary = Self {
                needed: texts(DT_NEEDED).collect(),
                soname: texts(DT_SONAME).next(),
                has_rpath: tagged(DT_RPATH).next().is_some() && tagged(DT_RUNPATH).next().is_none(),
                ..Self::default()
            };
            for (name, address) in elf.symbols(SHT_DYNSYM).into_iter().flatten() {
                binary.exports_an_mpi |= address.is_some() && name == MARK_OF_AN_MPI;
                binary.mentions_ompi |= name.starts_with(b"ompi_mpi_");
                binary.uses_cxx_bindings |= name == b"_ZN3MPI10COMM_WORLDE";
            }
            Some(binary)
        })
        .unwrap_or_default()
    }

    /// The libraries that it lists and that might be part of an MPI.
    pub fn mpi_libraries(&self) -> impl Iterator<Item = LibraryName<'_>> {
        let names = self.needed.iter().filter_map(|needed| LibraryName::parse(needed));
        names.filter(|name| name.suggests_mpi())
    }

    /// Checks that Weft can take the place of the MPI that it lists, if it lists one.
    pub fn check(&self, libraries: Libraries) -> Result<(), Refusal> {
        for name in self.mpi_libraries() {
            // Symbols come before names: old versions of Open MPI had those that are MPICH's today.
            let is_early = name.stem == "libmpi" && matches!(name.version, Some(..40));
            if name.is_old_open_mpi() || is_early && self.mentions_ompi {
                return Err(Refusal::OldOpenMpi(name.to_string()));
            }
            if name.is_an_mpi() && libraries.stand_in(name).is_none() {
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
        if self.uses_cxx_bindings { Err(Refusal::CxxBindings) } else { Ok(()) }
    }

    /// Checks that no MPI is linked into the program at `path`, which is the one that was read.
    pub fn check_not_static(&self, path: &Path, libraries: Libraries) -> Result<(), Refusal> {
        // This reads much of the file, so it is left out where the answer is known.
        if self.mpi_libraries().any(|name| libraries.stand_in(name).is_some()) {
            return Ok(());
        }
        let found = with_sections(path, |elf| {
            let constants = elf.sections.section_by_name(elf.endian, b".rodata");
            let constants = constants.and_then(|(_, found)| found.data(elf.endian, elf.data).ok());
            let vendor = VENDOR_STRINGS.iter().find(|(_, text)| {
                let text = text.replace(';', "\0");
                memmem::find(constants.unwrap_or_default(), text.as_bytes()).is_some()
            });
            let is_marked = || {
                let mut symbols = elf.symbols(SHT_SYMTAB).into_iter().flatten();
                self.exports_an_mpi
                    || symbols.any(|(name, at)| name == MARK_OF_AN_MPI && at.is_some())
            };
            vendor.map(|(name, _)| *name).or_else(|| is_marked().then_some("an MPI"))
        });
        found.map_or(Ok(()), |mpi| Err(Refusal::Static(mpi)))
    }
}

/// The address of each of `names` in the file's full symbol table, if it has one.
pub fn unexported_definitions(path: &Path, names: &[&str]) -> Option<Vec<Option<usize>>> {
    with_sections(path, |elf| {
        let mut symbols = elf.symbols(SHT_SYMTAB)?.peekable();
        symbols.peek()?;
        let mut found = vec![None; names.len()];
        for (name, address) in symbols {
            if let Some(at) = names.iter().position(|wanted| wanted.as_bytes() == name) {
                found[at] = address;
            }
        }
        Some(found)
    })
}

type Data<'a> = &'a ReadCache<File>;

struct Elf<'a> {
    data: Data<'a>,
    endian: Endianness,
    sections: SectionTable<'a, FileHeader64<Endianness>, Data<'a>>,
}

fn with_sections<T>(path: &Path, read: impl FnOnce(Elf) -> Option<T>) -> Option<T> {
    // Opening a pipe would wait for a writer.
    let data = &ReadCache::new(path.is_file().then(|| File::open(path))?.ok()?);
    let header = FileHeader64::<Endianness>::parse(data).ok()?;
    let endian = header.endian().ok()?;
    read(Elf { data, endian, sections: header.sections(endian, data).ok()? })
}

impl<'a> Elf<'a> {
    /// One read for all names, instead of one for each.
    fn strings(&self, index: object::SectionIndex) -> Option<StringTable<'a>> {
        let bytes = self.sections.section(index).ok()?.data(self.endian, self.data).ok()?;
        Some(StringTable::new(bytes, 0, bytes.len() as u64))
    }

    /// The name of each symbol in one table, and its address if the file defines it.
    fn symbols(&self, table: u32) -> Option<impl Iterator<Item = (&'a [u8], Option<usize>)>> {
        let (table, endian) =
            (self.sections.symbols(self.endian, self.data, table).ok()?, self.endian);
        let strings = self.strings(table.string_section())?;
        Some(table.iter().filter_map(move |symbol| {
            let address = (!symbol.is_undefined(endian)).then(|| symbol.st_value(endian) as usize);
            Some((symbol.name(endian, strings).ok()?, address))
        }))
    }
}
