//! The objects that the loader has mapped into this process, read in place.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libc::{Elf64_Phdr, Elf64_Sym, PT_DYNAMIC, PT_LOAD, dl_phdr_info};
use object::elf::{self, DT_GNU_HASH, DT_HASH, DT_NEEDED, DT_RPATH, DT_RUNPATH, DT_SONAME};
use object::elf::{DT_STRTAB, DT_SYMTAB};

use crate::search::SearchPaths;

/// The program or a library. The loader cannot unmap it while this exists.
#[derive(Clone, Copy)]
pub struct Loaded<'a>(&'a dl_phdr_info);

impl<'a> Loaded<'a> {
    /// The first answer that `visit` gives. The program comes first. `visit` must not call the
    /// loader, whose list of objects is locked meanwhile.
    #[inline]
    pub fn find_map<T, F: FnMut(Loaded) -> Option<T>>(visit: F) -> Option<T> {
        unsafe extern "C" fn callback<T, F: FnMut(Loaded) -> Option<T>>(
            info: *mut dl_phdr_info,
            _: usize,
            state: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader passes an object's description, and the pair from below.
            let (info, (visit, found)) = unsafe { (&*info, &mut *state.cast::<(F, Option<T>)>()) };
            *found = visit(Loaded(info));
            found.is_some().into()
        }
        let mut state = (visit, None);
        // SAFETY: the callback takes this state.
        unsafe { libc::dl_iterate_phdr(Some(callback::<T, F>), (&raw mut state).cast()) };
        state.1
    }

    pub fn for_each(mut visit: impl FnMut(Loaded)) {
        Self::find_map::<(), _>(|object| {
            visit(object);
            None
        });
    }

    /// Counts that change whenever an object is loaded or unloaded.
    #[inline]
    pub fn generation() -> [u64; 2] {
        Self::find_map(|program| Some([program.0.dlpi_adds, program.0.dlpi_subs]))
            .unwrap_or_default()
    }

    /// As the loader was given it or found it. Empty for the program.
    pub fn path(self) -> &'a Path {
        // SAFETY: the name is a C string that lives as long as the object.
        Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(self.0.dlpi_name) }.to_bytes()))
    }

    /// What the loader added to the addresses in the file.
    pub fn bias(self) -> usize {
        self.0.dlpi_addr as usize
    }

    /// From the start of its first segment to the end of its last.
    pub fn addresses(self) -> Range<usize> {
        let starts = self.segments(PT_LOAD).map(|segment| segment.p_vaddr);
        let ends = self.segments(PT_LOAD).map(|segment| segment.p_vaddr + segment.p_memsz);
        let [start, end] = [starts.min(), ends.max()].map(|at| at.unwrap_or(0) as usize);
        self.bias().wrapping_add(start)..self.bias().wrapping_add(end)
    }

    pub fn soname(self) -> Option<&'a OsStr> {
        self.texts(DT_SONAME).next()
    }

    pub fn needed(self) -> impl Iterator<Item = &'a OsStr> {
        self.texts(DT_NEEDED)
    }

    /// Where the libraries that it asks for are searched, if its file is at `path`.
    pub fn folders(self, path: &Path, inherited: &SearchPaths) -> SearchPaths {
        inherited.of_dependency(path, self.texts(DT_RPATH).next(), self.texts(DT_RUNPATH).next())
    }

    /// The address of its own definition of an exported name, whichever one the loader has chosen.
    pub fn definition(self, name: &str) -> Option<usize> {
        let mut candidates = self.hash_chain(name).filter_map(|index| self.symbol(index));
        let (_, symbol) = candidates
            .find(|(its_name, symbol)| *its_name == name.as_bytes() && symbol.st_shndx != 0)?;
        Some(self.bias().wrapping_add(symbol.st_value as usize))
    }

    /// The names that it needs other objects to define.
    pub fn imports(self) -> impl Iterator<Item = &'a [u8]> {
        // Both kinds of hash table have a bound in their second word: GNU's leaves imports out.
        let table = self.table::<u32>(DT_GNU_HASH).or_else(|| self.table(DT_HASH));
        // SAFETY: a table has at least two words.
        let end = table.map_or(0, |table| unsafe { *table.add(1) });
        let symbols = (1..end).filter_map(move |index| self.symbol(index));
        symbols.filter(|(_, symbol)| symbol.st_shndx == 0).map(|(name, _)| name)
    }

    /// The indices of the symbols that may have this name.
    fn hash_chain(self, name: &str) -> Range<u32> {
        let Some(table) = self.table::<u32>(DT_GNU_HASH) else {
            // SAFETY: the second word of the older table is the number of symbols.
            return 1..self.table::<u32>(DT_HASH).map_or(0, |table| unsafe { *table.add(1) });
        };
        // SAFETY: the table has a header of four words, a Bloom filter, the buckets, and a word for
        // each symbol from `first_hashed` on, which is odd at the end of a chain.
        unsafe {
            let [bucket_count, first_hashed, filter_len, _] = *table.cast::<[u32; 4]>();
            let buckets = table.add(4 + 2 * filter_len as usize);
            let bucket = elf::gnu_hash(name.as_bytes()).checked_rem(bucket_count);
            let start = bucket.map_or(0, |bucket| *buckets.add(bucket as usize));
            if start == 0 {
                return 0..0;
            }
            let mut last = start;
            while *buckets.add((bucket_count + last - first_hashed) as usize) & 1 == 0 {
                last += 1;
            }
            start..last + 1
        }
    }

    fn symbol(self, index: u32) -> Option<(&'a [u8], &'a Elf64_Sym)> {
        // SAFETY: the index comes from the object's hash table.
        let symbol = unsafe { &*self.table::<Elf64_Sym>(DT_SYMTAB)?.add(index as usize) };
        Some((self.string(symbol.st_name as usize)?.to_bytes(), symbol))
    }

    fn texts(self, tag: u32) -> impl Iterator<Item = &'a OsStr> {
        self.tagged(tag)
            .filter_map(move |offset| Some(OsStr::from_bytes(self.string(offset)?.to_bytes())))
    }

    fn string(self, offset: usize) -> Option<&'a CStr> {
        // SAFETY: the offset comes from the object's own tables.
        Some(unsafe { CStr::from_ptr(self.table::<c_char>(DT_STRTAB)?.add(offset)) })
    }

    fn table<T>(self, tag: u32) -> Option<*const T> {
        // The loader relocates these entries only where it can write to them.
        let address = self.tagged(tag).next()?;
        let is_relocated = self.addresses().contains(&address);
        Some(if is_relocated { address } else { self.bias().wrapping_add(address) } as *const T)
    }

    /// The values of the dynamic section's entries with this tag.
    fn tagged(self, tag: u32) -> impl Iterator<Item = usize> {
        let entries = self.segments(PT_DYNAMIC).flat_map(move |segment| {
            let start = self.bias().wrapping_add(segment.p_vaddr as usize) as *const [usize; 2];
            // SAFETY: the segment is mapped, and holds pairs of a tag and a value.
            unsafe { std::slice::from_raw_parts(start, segment.p_memsz as usize / 16) }
        });
        let entries = entries.take_while(|[its_tag, _]| *its_tag != 0);
        entries.filter(move |[its_tag, _]| *its_tag == tag as usize).map(|[_, value]| *value)
    }

    fn segments(self, kind: u32) -> impl Iterator<Item = &'a Elf64_Phdr> {
        // SAFETY: the loader gives the address and number of the program headers.
        let all = unsafe { std::slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        all.iter().filter(move |segment| segment.p_type == kind)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn libc_defines_what_the_program_imports() {
        let is_imported = |program: Loaded| Some(program.imports().any(|name| name == b"getenv"));
        assert_eq!(Loaded::find_map(is_imported), Some(true));
        let found = Loaded::find_map(|object| {
            assert_eq!(object.definition("no_such_name"), None);
            Some((object.definition("getenv")?, object.soname()?.to_owned()))
        });
        assert_eq!(found, Some((libc::getenv as *const () as usize, "libc.so.6".into())));
    }
}
