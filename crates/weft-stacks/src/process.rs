//! Another process of this user, as `/proc` shows it.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use framehop::{CacheNative, FrameAddress, Module, UnwinderNative};

use crate::binary::{Binaries, Binary, Frame};
use crate::thread::{self, Registers};

const MAX_DEPTH: usize = 256;

/// The calls of one thread, from the innermost.
#[derive(Clone, Debug, Default)]
pub struct Stack {
    pub frames: Vec<Frame>,
    /// False if there are outer calls that could not be found, or too many.
    pub is_whole: bool,
}

/// A range of executable memory.
struct Mapping {
    range: Range<u64>,
    offset: u64,
    name: PathBuf,
    binary: OnceCell<Option<Rc<Binary>>>,
}

impl Mapping {
    fn parse(line: &[u8]) -> Option<Self> {
        let fields = Vec::from_iter(line.splitn(6, |&byte| byte == b' '));
        let [range, [_, _, b'x', _], offset, _, _, name] = fields[..] else { return None };
        let number = |text: &str| u64::from_str_radix(text, 16).ok();
        let (start, end) = str::from_utf8(range).ok()?.split_once('-')?;
        Some(Self {
            range: number(start)?..number(end)?,
            offset: number(str::from_utf8(offset).ok()?)?,
            name: OsStr::from_bytes(name.trim_ascii_start()).into(),
            binary: OnceCell::new(),
        })
    }
}

pub struct Process<'a> {
    folder: PathBuf,
    memory: File,
    mappings: Vec<Mapping>,
    binaries: &'a Binaries,
}

impl<'a> Process<'a> {
    /// It takes the permission that a debugger needs.
    pub fn open(pid: i32, binaries: &'a Binaries) -> io::Result<Self> {
        let folder = PathBuf::from(format!("/proc/{pid}"));
        let (memory, maps) = (File::open(folder.join("mem"))?, fs::read(folder.join("maps"))?);
        let mappings = maps.split(|&byte| byte == b'\n').filter_map(Mapping::parse).collect();
        Ok(Self { folder, memory, mappings, binaries })
    }

    /// The id and the name of each.
    pub fn threads(&self) -> io::Result<Vec<(i32, String)>> {
        let thread = |entry: fs::DirEntry| {
            let name = fs::read(entry.path().join("comm")).ok()?;
            let name = String::from_utf8_lossy(name.trim_ascii_end()).into_owned();
            Some((entry.file_name().to_str()?.parse().ok()?, name))
        };
        Ok(fs::read_dir(self.folder.join("task"))?.flatten().filter_map(thread).collect())
    }

    /// The thread may be stopped for a moment, but not while source lines are looked up.
    pub fn stack_of(&self, thread: i32) -> io::Result<Stack> {
        let folder = self.folder.join(format!("task/{thread}"));
        thread::inspect(thread, &folder, |registers| self.unwind(registers)).map(|it| self.name(it))
    }

    /// For a thread that has told its registers, and waits.
    pub fn stack_from(&self, registers: Registers) -> Stack {
        self.name(self.unwind(registers))
    }

    /// The calls that the instruction at `address` is in, from the innermost. There is at least one.
    pub fn frames_at(&self, address: u64) -> Vec<Frame> {
        match self.locate(address) {
            Some((_, binary, address)) => binary.frames_at(address),
            None => {
                let binary = self.mapping(address).map(|it| it.name.clone()).unwrap_or_default();
                vec![Frame { binary, address, ..Frame::default() }]
            }
        }
    }

    fn name(&self, (addresses, is_whole): (Vec<u64>, bool)) -> Stack {
        let frames = addresses.into_iter().flat_map(|address| self.frames_at(address)).collect();
        Stack { frames, is_whole }
    }

    /// An address inside each call's instruction, and whether that is all of them.
    fn unwind(&self, registers: Registers) -> (Vec<u64>, bool) {
        let mut read = |address| {
            let mut word = [0; 8];
            self.memory.read_exact_at(&mut word, address).map_err(drop)?;
            Ok(u64::from_ne_bytes(word))
        };
        let (mut state, mut at) =
            (registers.native(), FrameAddress::InstructionPointer(registers.pc));
        let (mut unwinder, mut cache, mut addresses) = (
            UnwinderNative::new(),
            CacheNative::<framehop::MayAllocateDuringUnwind>::new(),
            Vec::new(),
        );
        // A call through a wild pointer has got no further than to save its return address.
        if self.mapping(registers.pc).is_none()
            && let Some(caller) = registers.after_return(read)
            && let Some(address) = FrameAddress::from_return_address(caller.pc)
        {
            addresses.push(registers.pc);
            (state, at) = (caller.native(), address);
        }
        while addresses.len() < MAX_DEPTH {
            let address = at.address_for_lookup();
            if self.mapping(address).is_none() && !addresses.is_empty() {
                break;
            }
            addresses.push(address);
            if !unwinder.is_address_in_module(address)
                && let Some((mapping, binary, own_address)) = self.locate(address)
            {
                let (base, tables) =
                    (address.wrapping_sub(own_address), binary.unwind_tables.clone());
                unwinder.add_module(Module::new(
                    String::new(),
                    mapping.range.clone(),
                    base,
                    tables,
                ));
            }
            match unwinder.unwind_frame(at, &mut state, &mut cache, &mut read) {
                Ok(Some(caller)) => at = caller,
                Ok(None) => return (addresses, true),
                Err(_) => break,
            }
        }
        (addresses, false)
    }

    fn mapping(&self, address: u64) -> Option<&Mapping> {
        self.mappings.iter().find(|mapping| mapping.range.contains(&address))
    }

    /// Also gives the address as the binary counts it.
    fn locate(&self, address: u64) -> Option<(&Mapping, &Binary, u64)> {
        let mapping = self.mapping(address)?;
        let binary = mapping.binary.get_or_init(|| self.open_binary(mapping)).as_ref()?;
        let own_address = binary.address_of(address - mapping.range.start + mapping.offset)?;
        Some((mapping, binary, own_address))
    }

    fn open_binary(&self, Mapping { name, range, .. }: &Mapping) -> Option<Rc<Binary>> {
        if name == Path::new("[vdso]") {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            self.memory.read_exact_at(&mut bytes, range.start).ok()?;
            return Binary::new(name, None, Box::new(bytes)).map(Rc::new);
        }
        // These paths lead into a container, and the first to a program that has since been rebuilt.
        let program = self.folder.join("exe");
        let path = match program.read_link().is_ok_and(|target| target == *name) {
            true => program,
            false => self.folder.join("root").join(name.strip_prefix("/").ok()?),
        };
        self.binaries.open(name, &path)
    }
}
