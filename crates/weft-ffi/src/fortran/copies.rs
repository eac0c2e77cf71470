//! The copies that other objects have of the variables that hold Fortran's sentinels.
//!
//! Every object that includes `mpif.h` defines its common blocks. The loader unites them only
//! among objects that see each other's symbols, so a library that `dlopen` loads after Weft passes
//! an `MPI_IN_PLACE` of its own. Such copies are looked up again whenever the set of objects has
//! changed. Asking the loader whether it has takes a lock, which most calls are spared.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};

use weft_loader::{Binary, Loaded};

use super::library::Symbol;

/// The kernel maps nothing of its own choosing within twice this distance of the stack's top.
const MOST_STACK: u64 = 64 << 20;

/// The main thread's stack and the program's own memory, where no library can be loaded.
static WITHOUT_COPIES: OnceLock<[Range<usize>; 2]> = OnceLock::new();

thread_local! {
    static KNOWN: RefCell<Copies> = const { RefCell::new(Copies::NONE) };
}

/// For one call, which asks the loader at most once.
pub struct Lookup {
    symbols: &'static [Symbol],
    is_current: Cell<bool>,
}

impl Lookup {
    #[inline]
    pub fn new(symbols: &'static [Symbol]) -> Self {
        Self { symbols, is_current: Cell::new(false) }
    }

    /// For an address in a copy, the same place in the variable that Weft is bound to.
    #[inline(always)]
    pub fn original(&self, address: usize) -> Option<usize> {
        match WITHOUT_COPIES.get() {
            Some([stack, program]) if stack.contains(&address) || program.contains(&address) => {
                None
            }
            _ => self.ask_loader(address),
        }
    }

    #[inline(never)]
    fn ask_loader(&self, address: usize) -> Option<usize> {
        let look = |known: &RefCell<Copies>| {
            let mut known = known.borrow_mut();
            if !self.is_current.replace(true) && known.generation != Loaded::generation() {
                *known = Copies::find(self.symbols);
            }
            known.original(address)
        };
        // The thread's list is gone in a call made by an exit handler.
        KNOWN.try_with(look).unwrap_or_else(|_| Copies::find(self.symbols).original(address))
    }
}

struct Copies {
    generation: [u64; 2],
    /// The addresses of each copy, in order, and where its original starts.
    sorted: Vec<(Range<usize>, usize)>,
    /// The objects that may have copies which cannot be found.
    stripped: Vec<(Range<usize>, PathBuf)>,
}

impl Copies {
    const NONE: Self = Self { generation: [0; 2], sorted: Vec::new(), stripped: Vec::new() };

    fn original(&self, address: usize) -> Option<usize> {
        if let Some((_, file)) = self.stripped.iter().find(|(range, _)| range.contains(&address)) {
            warn_of_stripped(file);
        }
        let at = self.sorted.partition_point(|(copy, _)| copy.end <= address);
        let (copy, original) = self.sorted.get(at)?;
        Some(original + address.checked_sub(copy.start)?)
    }

    #[cold]
    fn find(symbols: &[Symbol]) -> Self {
        let mut copies = Self { generation: Loaded::generation(), ..Self::NONE };
        let program = Loaded::find_map(|program| Some(program.addresses())).unwrap_or_default();
        let mut hiding = Vec::new();
        Loaded::for_each(|object| {
            let exported = symbols.iter().map(|symbol| object.definition(symbol.name));
            if copies.add(symbols, exported) == 0 && may_hide(object, symbols) {
                hiding.push((object.addresses(), object.bias()));
            }
        });
        // A version script keeps the blocks out of the loader's tables, but not out of the file's.
        let names: Vec<_> = symbols.iter().map(|symbol| symbol.name).collect();
        for (range, bias) in hiding {
            let Some(file) = file_mapped_at(range.start) else { continue };
            let Some(binary) = Binary::read(&file) else { continue };
            match binary.unexported_definitions(&names) {
                Some(found) => drop(copies.add(symbols, found.iter().map(|&at| Some(bias + at?)))),
                // The linker exports a program's blocks, so one that has none exported uses none.
                None if range == program => {}
                None => copies.stripped.push((range, file)),
            }
        }
        copies.sorted.sort_by_key(|(copy, _)| copy.start);
        let program_has_one = copies.sorted.iter().any(|(copy, _)| program.contains(&copy.start));
        WITHOUT_COPIES.get_or_init(|| [main_stack(), if program_has_one { 0..0 } else { program }]);
        copies
    }

    /// Takes one object's address for each symbol, and returns how many it has.
    fn add(&mut self, symbols: &[Symbol], starts: impl Iterator<Item = Option<usize>>) -> usize {
        let defined = symbols.iter().zip(starts).filter_map(|(each, start)| Some((each, start?)));
        let add = |&(symbol, start): &(&Symbol, usize)| {
            if !symbol.original.is(start) {
                self.sorted.push((start..start + symbol.len, symbol.original.0.addr()));
            }
        };
        defined.inspect(add).count()
    }
}

/// Whether it calls MPI from Fortran, but takes none of the variables from elsewhere.
fn may_hide(object: Loaded, symbols: &[Symbol]) -> bool {
    let is_variable = |name: &[u8]| symbols.iter().any(|symbol| symbol.name.as_bytes() == name);
    // The vendors' `mpi_f08` has no common blocks.
    let has_f08_blocks = symbols.iter().any(|symbol| symbol.name.starts_with("weft_"));
    let is_f08 = |name: &[u8]| name.ends_with(b"_f08_") || name.ends_with(b"_f08ts_");
    let is_procedure = |name: &[u8]| {
        name.starts_with(b"mpi_") && name.ends_with(b"_") && (has_f08_blocks || !is_f08(name))
    };
    object.imports().any(is_procedure) && !object.imports().any(is_variable)
}

/// The loader's own name for the file may be relative, or lead to a newer one by now.
fn file_mapped_at(address: usize) -> Option<PathBuf> {
    let start = format!("{address:08x}-");
    let maps = std::fs::read("/proc/self/maps").ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let line = maps.lines().find(|line| line.starts_with(&start))?;
    Some(line[line.find('/')?..].into())
}

#[cold]
fn warn_of_stripped(file: &PathBuf) {
    static WARNED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    let mut warned = WARNED.lock().unwrap();
    if let Some(process) = crate::runtime::started().filter(|_| !warned.contains(file)) {
        process.warn(&weft_core::Warning::StrippedFortran { file: file.display().to_string() });
        warned.push(file.clone());
    }
}

fn main_stack() -> Range<usize> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is writable. The kernel puts the bytes of `AT_RANDOM` above the first frame.
    let top = unsafe {
        libc::getrlimit(libc::RLIMIT_STACK, &mut limit);
        libc::getauxval(libc::AT_RANDOM) as usize
    };
    // The environment lies above, and takes up to a quarter of the limit.
    top.saturating_sub((limit.rlim_cur.min(MOST_STACK) / 4 * 3) as usize)..top
}
