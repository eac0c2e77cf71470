//! A program or a shared library: its unwind tables, its symbols and its source lines.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::ops::{Deref, Range};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use addr2line::Loader;
use framehop::ExplicitModuleSectionInfo;
use memmap2::Mmap;
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, SymbolKind};

/// One call in a stack. An inlined call has its own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    /// Demangled.
    pub function: Option<String>,
    /// The file and the line.
    pub source: Option<(String, u32)>,
    /// The path of the binary. It is empty for code that no file holds.
    pub binary: PathBuf,
    /// As the binary's own tables count it, and so the same in every process.
    pub address: u64,
}

/// The binaries that have been read. The ranks of a host mostly share theirs.
#[derive(Default)]
pub struct Binaries(RefCell<HashMap<(u64, u64), Rc<Binary>>>);

impl Binaries {
    /// `name` is the path that the user knows, and `path` one that leads to the file from here.
    pub fn open(&self, name: &Path, path: &Path) -> Option<Rc<Binary>> {
        let metadata = path.metadata().ok().filter(|metadata| metadata.is_file())?;
        let key = (metadata.dev(), metadata.ino());
        if let Some(binary) = self.0.borrow().get(&key) {
            return Some(binary.clone());
        }
        let binary = Rc::new(Binary::new(name, Some(path), Box::new(map(path)?))?);
        self.0.borrow_mut().insert(key, binary.clone());
        Some(binary)
    }
}

fn map(path: &Path) -> Option<Mmap> {
    // SAFETY: the bytes are only parsed, with checked bounds. If someone cuts the file short this
    // process dies, which the crate's documentation allows for.
    unsafe { Mmap::map(&File::open(path).ok()?) }.ok()
}

pub struct Binary {
    name: PathBuf,
    path: Option<PathBuf>,
    bytes: Box<dyn Deref<Target = [u8]>>,
    /// The part of the file that each segment holds, and its address.
    segments: Vec<(Range<u64>, u64)>,
    pub(crate) unwind_tables: ExplicitModuleSectionInfo<Rc<[u8]>>,
    debug_info: OnceCell<Option<(Loader, Mmap)>>,
    frames: RefCell<HashMap<u64, Vec<Frame>>>,
}

impl Binary {
    pub(crate) fn new(
        name: &Path,
        path: Option<&Path>,
        bytes: Box<dyn Deref<Target = [u8]>>,
    ) -> Option<Self> {
        let elf = object::File::parse(&bytes[..]).ok()?;
        let range =
            |name| elf.section_by_name(name).map(|it| it.address()..it.address() + it.size());
        let data = |name| Some(Rc::from(elf.section_by_name(name)?.data().ok()?));
        let unwind_tables = ExplicitModuleSectionInfo {
            text_svma: range(".text"),
            got_svma: range(".got"),
            eh_frame_svma: range(".eh_frame"),
            eh_frame: data(".eh_frame"),
            eh_frame_hdr_svma: range(".eh_frame_hdr"),
            eh_frame_hdr: data(".eh_frame_hdr"),
            ..Default::default()
        };
        let segments = elf.segments().map(|segment| {
            let (offset, size) = segment.file_range();
            (offset..offset + size, segment.address())
        });
        let segments = segments.collect();
        let (name, path) = (name.to_owned(), path.map(Path::to_owned));
        let (debug_info, frames) = Default::default();
        Some(Self { name, path, bytes, segments, unwind_tables, debug_info, frames })
    }

    /// The address that the binary's tables give to the byte at `offset` in the file.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let (part, address) = self.segments.iter().find(|(part, _)| part.contains(&offset))?;
        Some(address + (offset - part.start))
    }

    /// The calls that the instruction at `address` is in, from the innermost. There is at least one.
    pub fn frames_at(&self, address: u64) -> Vec<Frame> {
        self.frames.borrow_mut().entry(address).or_insert_with(|| self.look_up(address)).clone()
    }

    fn look_up(&self, address: u64) -> Vec<Frame> {
        let bare = Frame { binary: self.name.clone(), address, ..Frame::default() };
        let debug_info = self.debug_info.get_or_init(|| {
            let path = self.separate_debug_file().or(self.path.clone())?;
            Some((Loader::new(&path).ok()?, map(&path)?))
        });
        let mut frames = Vec::new();
        if let Some(Ok(mut found)) = debug_info.as_ref().map(|it| it.0.find_frames(address)) {
            while let Ok(Some(frame)) = found.next() {
                let function = frame.function.and_then(|it| Some(it.demangle().ok()?.into_owned()));
                let source = frame.location.and_then(|it| Some((it.file?.to_owned(), it.line?)));
                frames.push(Frame { function, source, ..bare.clone() });
            }
        }
        let mut outermost = frames.pop().unwrap_or(bare);
        outermost.function = (outermost.function.or_else(|| symbol_at(&self.bytes, address)))
            .or_else(|| symbol_at(&debug_info.as_ref()?.1, address));
        frames.push(outermost);
        frames
    }

    /// Looks where gdb does.
    fn separate_debug_file(&self) -> Option<PathBuf> {
        let elf = object::File::parse(&self.bytes[..]).ok().filter(|it| !it.has_debug_symbols())?;
        let (system, mut paths) = (Path::new("/usr/lib/debug"), Vec::new());
        let id = elf.build_id().ok().flatten();
        if let Some([first, rest @ ..]) = id {
            let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
            paths.push(system.join(format!(".build-id/{first:02x}/{rest}.debug")));
        }
        if let (Ok(Some((link, _))), Some(folder)) = (elf.gnu_debuglink(), self.name.parent()) {
            let below_system = system.join(folder.strip_prefix("/").unwrap_or(folder));
            let folders = [folder.to_owned(), folder.join(".debug"), below_system];
            paths.extend(folders.map(|folder| folder.join(OsStr::from_bytes(link))));
        }
        // One that is left from an earlier build would give wrong lines.
        let is_of_this_build = |bytes: Mmap| {
            object::File::parse(&bytes[..]).is_ok_and(|it| it.build_id().ok().flatten() == id)
        };
        paths.into_iter().find(|path| map(path).is_some_and(is_of_this_build))
    }
}

/// The nearest symbol will not do: in a stripped library it is mostly another function's.
fn symbol_at(bytes: &[u8], address: u64) -> Option<String> {
    let elf = object::File::parse(bytes).ok()?;
    let symbol = elf.symbols().chain(elf.dynamic_symbols()).find(|symbol| {
        symbol.kind() == SymbolKind::Text && address.wrapping_sub(symbol.address()) < symbol.size()
    })?;
    Some(addr2line::demangle_auto(symbol.name().ok()?.into(), None).into_owned())
}
