//! One call from Fortran: converting its arguments, and then its results.

use std::ffi::c_int;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::copies::Lookup;
use super::library::{Interface, Library, Sentinels, translate};
use super::pass::Pass;
use super::section::{Copied, Section};
use super::text::{self, Strings};
use super::{callbacks, collective, kinds};
use crate::api::attribute::fortran as attribute;
use crate::call::Call;
use crate::function::Function;
use crate::handle::HandleClass;
use crate::prelude::*;

/// `MPI_Rget_accumulate` has the most.
const MOST_ARGUMENTS: usize = 13;

/// The `MPI_BUFFER_AUTOMATIC` that was last attached, which its caller expects to get back.
static ATTACHED_AS_AUTOMATIC: AtomicUsize = AtomicUsize::new(0);

/// The arguments of a C entry point.
pub type Words = [i64; MOST_ARGUMENTS];

/// Calls `entry`, stores its result in `ierror` if there is one, and returns the result.
///
/// # Safety
/// `given` must be what a Fortran caller passed to `function`: an address for each of `passes`,
/// that of `ierror` or zero, and the length of each string.
#[inline(never)]
pub unsafe fn call(
    library: &Library,
    interface: Interface,
    form: Form,
    given: &[usize],
    function: &'static Function,
    passes: &'static [Pass],
    entry: unsafe fn(Abi, Form, &Words) -> i64,
) -> i64 {
    let sentinels = if interface == Interface::Mpif { &library.mpif } else { &library.f08 };
    let (abi, copies) = (library.abi, Lookup::new(library.symbols));
    let caller = Caller { abi, form, interface, sentinels, copies, given, function, passes };
    let mut words = [0; MOST_ARGUMENTS];
    let mut is_simple = true;
    for (index, &pass) in passes.iter().enumerate() {
        match caller.simple(pass, index) {
            Some(word) => words[index] = word,
            None => is_simple = false,
        }
    }
    // SAFETY: the words are the caller's arguments as C would have passed them.
    let run = |words: &Words| unsafe { entry(abi, form, words) };
    let matched =
        if interface == Interface::F08ts { caller.match_kinds(&mut words) } else { Ok(()) };
    let result = match matched {
        Ok(()) if is_simple => run(&words),
        Ok(()) => Invocation::run(&caller, words, &run),
        Err(error) => caller.raise(&words, error),
    };
    if given[passes.len()] != 0 {
        caller.write(passes.len(), result as c_int);
    }
    result
}

/// A caller's arguments. The standard demands that they be valid, so the methods are safe.
struct Caller<'a> {
    abi: Abi,
    form: Form,
    interface: Interface,
    sentinels: &'a Sentinels,
    copies: Lookup,
    given: &'a [usize],
    function: &'static Function,
    passes: &'static [Pass],
}

impl Caller<'_> {
    /// The word for an argument that needs no storage, and nothing done after the call.
    #[inline(always)]
    fn simple(&self, pass: Pass, index: usize) -> Option<i64> {
        let (address, abi, copies) = (self.given[index], self.abi, Some(&self.copies));
        Some(match pass {
            Pass::Int => self.int(index),
            Pass::Count if !self.form.is_large() => self.int(index),
            Pass::PartitionLength if abi == Abi::StandardFortran => self.int(index),
            Pass::Long | Pass::Count | Pass::PartitionLength => self.read(index),
            Pass::Key => attribute::key(self.int(index), abi),
            Pass::Absent
            | Pass::Reference
            | Pass::StartedCollective
            | Pass::PersistentCollective => address as i64,
            Pass::Status => translate(address, abi, self.sentinels.statuses(), copies),
            Pass::Weights => translate(address, abi, self.sentinels.weights(), copies),
            Pass::ErrorCodes => translate(address, abi, self.sentinels.error_codes(), copies),
            Pass::Message | Pass::Read | Pass::Written | Pass::Memory | Pass::Location => {
                let start = match self.interface {
                    // SAFETY: through this interface a buffer comes as a descriptor.
                    Interface::F08ts => unsafe { Section::contiguous_start(address) }?,
                    _ => address,
                };
                // A message may start at `MPI_BOTTOM` only if its datatype is a derived one.
                let is_plain = pass == Pass::Message
                    && HandleClass::Datatype.payload(self.read(index + 2)).is_none();
                let copies = copies.filter(|_| !is_plain);
                let word = translate(start, abi, self.sentinels.buffers(), copies);
                if pass == Pass::Memory && MPI_BUFFER_AUTOMATIC.matches(word, abi) {
                    ATTACHED_AS_AUTOMATIC.store(start, Ordering::Relaxed);
                }
                word
            }
            _ => return None,
        })
    }

    /// Compares each datatype with the first buffer since the datatype before it.
    #[inline(always)]
    fn match_kinds(&self, words: &mut Words) -> Result<()> {
        let mut buffer = None;
        for (index, (pass, parameter)) in
            self.passes.iter().zip(self.function.parameters).enumerate()
        {
            if matches!(pass, Pass::Message | Pass::Read | Pass::Written | Pass::Memory) {
                let is_sentinel = MPI_IN_PLACE.matches(words[index], self.abi);
                buffer = buffer.or((!is_sentinel).then_some(index));
            } else if parameter.role == Role::Handle(HandleClass::Datatype)
                && let Some(buffer) = buffer.take()
                // SAFETY: through this interface a buffer comes as a descriptor.
                && let Some(elements) = unsafe { Section::elements(self.given[buffer]) }
                && (elements.1 > 4 || kinds::is_marked(words[index] as i32))
                && !self.is_packed(buffer)
            {
                let may_replace = || !self.has_own_operation();
                words[index] =
                    kinds::for_elements(words[index], elements, may_replace, self.arg(index))?;
            }
        }
        Ok(())
    }

    /// Whether a buffer is the input of an unpacking, which the datatype says nothing about.
    #[inline(always)]
    fn is_packed(&self, index: usize) -> bool {
        self.passes[index] == Pass::Read && self.function.name.starts_with("MPI_Unpack")
    }

    fn has_own_operation(&self) -> bool {
        let mut roles = self.function.parameters.iter().map(|parameter| parameter.role);
        let at = roles.position(|role| role == Role::Handle(HandleClass::Op));
        at.is_some_and(|at| HandleClass::Op.payload(self.read(at)).is_some())
    }

    #[cold]
    fn raise(&self, words: &Words, error: Error) -> i64 {
        let owner = self.function.owner().map_or(0, |index| words[index]);
        crate::error::raise(self.function, self.abi, self.form, owner, error.into()).into()
    }

    #[inline(always)]
    fn read<T>(&self, index: usize) -> T {
        // SAFETY: Fortran passes by reference, and the declaration gives this argument type `T`.
        // The read is unaligned.
        unsafe { (self.given[index] as *const T).read_unaligned() }
    }

    #[inline(always)]
    fn int(&self, index: usize) -> i64 {
        self.read::<c_int>(index).into()
    }

    #[inline(always)]
    fn write<T>(&self, index: usize, value: T) {
        // SAFETY: as for a read, and the declaration makes this argument an output.
        unsafe { (self.given[index] as *mut T).write_unaligned(value) }
    }

    /// The declared length of a string argument, or of each string in an array.
    fn string_len(&self, index: usize) -> usize {
        use Pass::{Argv, Argvs, Commands, Name, OutText, Text};
        let is_string =
            |pass: &&Pass| matches!(pass, Text | Name | OutText | Argv | Commands | Argvs);
        let earlier = self.passes[..index].iter().filter(is_string).count();
        // Some compilers pass it as a 4-byte integer.
        self.given[self.passes.len() + 1 + earlier] as u32 as usize
    }

    fn string(&self, index: usize, element: usize) -> &[u8] {
        let len = self.string_len(index);
        if len == 0 {
            return &[];
        }
        // SAFETY: Fortran lays an array's strings end to end, each of the hidden length `len`.
        unsafe { std::slice::from_raw_parts((self.given[index] + element * len) as *const u8, len) }
    }

    fn arg(&self, index: usize) -> Arg {
        Arg::new(&self.function.parameters[index].name, self.abi, self.form)
    }

    /// Only the root of a spawn need pass meaningful lists. Its rank comes before the communicator.
    fn is_root(&self) -> bool {
        self.function.owner().is_some_and(|at| {
            let comm = Comm::item(self.int(at), self.arg(at)).get();
            comm.is_ok_and(|comm| comm.rank() as i64 == self.int(at - 1))
        })
    }
}

/// Room for a value that C has in another width than Fortran.
#[derive(Clone, Copy)]
union Cell {
    narrow: c_int,
    wide: i64,
}

/// A call whose arguments need storage, or work after it.
struct Invocation<'a> {
    caller: &'a Caller<'a>,
    words: Words,
    cells: [Cell; MOST_ARGUMENTS],
    strings: Strings,
    out_text: Vec<u8>,
    addresses: Vec<isize>,
    datatypes: Vec<Id<Datatype>>,
    copies: Vec<Copied>,
}

impl<'a> Invocation<'a> {
    #[inline(never)]
    fn run(caller: &'a Caller<'a>, words: Words, entry: &dyn Fn(&Words) -> i64) -> i64 {
        let _keeps_objects = Call::begin_any_time(&caller.function.name);
        let mut invocation = Self {
            caller,
            words,
            cells: [Cell { wide: 0 }; _],
            strings: Strings::default(),
            out_text: Vec::new(),
            addresses: Vec::new(),
            datatypes: Vec::new(),
            copies: Vec::new(),
        };
        let outcome = invocation.convert_and_call(entry);
        // An operation that is still under way has its own reference.
        invocation.datatypes.iter().for_each(|datatype| drop(datatype.release()));
        outcome.unwrap_or_else(|error| caller.raise(&words, error))
    }

    fn convert_and_call(&mut self, entry: &dyn Fn(&Words) -> i64) -> Result<i64> {
        let caller = self.caller;
        for (index, &pass) in caller.passes.iter().enumerate() {
            if caller.simple(pass, index).is_none() {
                self.words[index] = self.before(pass, index)?;
            }
        }
        let code = entry(&self.words);
        for (index, &pass) in caller.passes.iter().enumerate() {
            self.after(pass, index, code == 0)?;
        }
        self.copies.iter().for_each(Copied::write_back);
        Ok(code)
    }

    fn temporary(&mut self, index: usize, cell: Cell) -> i64 {
        self.cells[index] = cell;
        &raw mut self.cells[index] as i64
    }

    fn narrow(&self, index: usize) -> c_int {
        // SAFETY: these bytes of a cell are always set.
        unsafe { self.cells[index].narrow }
    }

    fn wide(&self, index: usize) -> i64 {
        // SAFETY: this is called only for cells that `before` initialised as `wide`.
        unsafe { self.cells[index].wide }
    }

    fn before(&mut self, pass: Pass, index: usize) -> Result<i64> {
        let caller = self.caller;
        let (address, sentinels) = (caller.given[index], caller.sentinels);
        let undefined = MPI_UNDEFINED.value(caller.abi);
        Ok(match pass {
            Pass::File => self.temporary(index, Cell { wide: caller.int(index) }),
            Pass::Index => self.temporary(index, Cell { narrow: undefined }),
            Pass::Indices => {
                // A call that fails early leaves the number as it finds it.
                caller.write(index - 1, undefined);
                address as i64
            }
            Pass::Detached
            | Pass::NarrowAddress
            | Pass::OutAttribute
            | Pass::OutNarrowAttribute => self.temporary(index, Cell { wide: 0 }),
            Pass::NarrowAddresses => {
                let narrow = address as *const c_int;
                // SAFETY: the first argument is the length of this array.
                let widened = (0..caller.int(0)).map(|at| unsafe { *narrow.add(at as _) } as isize);
                self.addresses = widened.collect();
                self.addresses.as_ptr() as i64
            }
            Pass::Text => self.strings.add(text::trim(caller.string(index, 0))) as i64,
            Pass::Name => self.strings.add(text::trim_end(caller.string(index, 0))) as i64,
            Pass::OutText => {
                self.out_text = text::unwritten(caller.string_len(index));
                self.out_text.as_mut_ptr() as i64
            }
            Pass::Room => self.temporary(index, Cell { narrow: self.room(index) }),
            Pass::Argv if sentinels.argv_null.is_or_is_copied_at(address, &caller.copies) => 0,
            Pass::Argvs if sentinels.argvs_null.is_or_is_copied_at(address, &caller.copies) => 0,
            Pass::Argv | Pass::Commands | Pass::Argvs if !caller.is_root() => 0,
            Pass::Argv => self.strings.add_until_blank(|at| caller.string(index, at)) as i64,
            Pass::Commands => {
                let command = |at| self.strings.add(text::trim(caller.string(index, at as usize)));
                let commands = (0..caller.int(0)).map(command).collect();
                self.strings.add_list(commands) as i64
            }
            Pass::Argvs => {
                let count = caller.int(0).max(0) as usize;
                let list = |command| {
                    self.strings.add_until_blank(|at| caller.string(index, command + at * count))
                };
                let lists = (0..count).map(list).collect();
                self.strings.add_list(lists) as i64
            }
            Pass::Attribute => attribute::store(caller.read(index)) as i64,
            Pass::NarrowAttribute => attribute::store(caller.int(index) as isize) as i64,
            Pass::RequestCallbacks => callbacks::of_request(self.three_before(index), address),
            Pass::ConversionCallbacks => {
                let is_large = caller.function.name.ends_with("_c");
                let (functions, state) = (self.three_before(index), caller.read(index));
                callbacks::of_representation(functions, state, is_large, sentinels)
            }
            _ => self.section(pass, index)?,
        })
    }

    fn three_before(&mut self, index: usize) -> &mut [i64; 3] {
        self.words[..index].last_chunk_mut().expect("three callbacks come before their state")
    }

    /// What C is told of the room for a string. Zero asks only for the length.
    fn room(&self, index: usize) -> c_int {
        match self.caller.read::<c_int>(index) {
            room @ ..=0 => room,
            room => room.min(text::capacity(self.caller.string_len(index + 1)) as c_int - 1) + 1,
        }
    }

    /// The address to pass for a buffer that is not contiguous.
    fn section(&mut self, pass: Pass, index: usize) -> Result<i64> {
        let (caller, arg) = (self.caller, self.caller.arg(index));
        // SAFETY: only a buffer that came as a descriptor is found not to be contiguous.
        let section = unsafe { Section::described_at(caller.given[index]) };
        let start = section.start() as i64;
        match pass {
            Pass::Message => {
                let count = Count::item(self.words[index + 1], caller.arg(index + 1)).count()?;
                let old = Datatype::item(self.words[index + 2], caller.arg(index + 2));
                if count > 0 {
                    let described =
                        Id::register(section.datatype(count, old.committed()?, arg)?)?;
                    self.datatypes.push(described);
                    self.words[index + 1] = 1;
                    self.words[index + 2] = described.raw(caller.abi) as i64;
                }
                Ok(start)
            }
            Pass::Read | Pass::Written => {
                let mut copy = Copied::new(section, pass == Pass::Written);
                if caller.passes.contains(&Pass::StartedCollective) {
                    copy.watch();
                }
                let address = copy.address();
                self.copies.push(copy);
                Ok(address as i64)
            }
            Pass::Memory => Err(error!(
                Buffer,
                "{arg} is an array section with gaps, but this call needs contiguous memory"
            )),
            _ => Ok(start),
        }
    }

    fn after(&mut self, pass: Pass, index: usize, succeeded: bool) -> Result<()> {
        let caller = self.caller;
        let from_one = |position: c_int| if position < 0 { position } else { position + 1 };
        match pass {
            Pass::File => caller.write(index, self.wide(index) as c_int),
            Pass::Index => caller.write(index, from_one(self.narrow(index))),
            Pass::Indices => {
                let positions = caller.given[index] as *mut c_int;
                // SAFETY: the call has written so many positions there.
                (0..caller.int(index - 1)).for_each(|at| unsafe { *positions.add(at as _) += 1 });
            }
            Pass::Attribute | Pass::NarrowAttribute => attribute::release(self.words[index] as _),
            // SAFETY: `before` made the state, and a call that fails does not keep it.
            Pass::RequestCallbacks if !succeeded => unsafe {
                callbacks::discard::<callbacks::Generalized>(self.words[index])
            },
            // SAFETY: `before` made this state too, and a call that fails does not keep it.
            Pass::ConversionCallbacks if !succeeded => unsafe {
                callbacks::discard::<callbacks::Representation>(self.words[index])
            },
            _ if !succeeded => {}
            Pass::Detached if caller.interface != Interface::Mpif => {
                let is_automatic = MPI_BUFFER_AUTOMATIC.matches(self.wide(index), caller.abi);
                let automatic = match ATTACHED_AS_AUTOMATIC.load(Ordering::Relaxed) {
                    0 => caller.sentinels.buffer_automatic.0 as i64,
                    attached => attached as i64,
                };
                caller.write(index, if is_automatic { automatic } else { self.wide(index) });
            }
            Pass::NarrowAddress => caller.write(index, self.wide(index) as c_int),
            Pass::OutText => {
                let (string, len) = (caller.given[index] as *mut u8, caller.string_len(index));
                // SAFETY: `len` is the hidden length that the compiler passes with this string.
                unsafe { text::deliver(&self.out_text, string, len) };
            }
            Pass::Room if self.narrow(index) != self.room(index) => {
                caller.write(index, self.narrow(index) - 1);
            }
            Pass::OutAttribute | Pass::OutNarrowAttribute if caller.int(index + 1) != 0 => {
                let (key, found) = (self.words[index - 1], self.wide(index) as usize);
                // SAFETY: C's entry point has just given this for that key.
                let value = unsafe { attribute::found(key, found, caller.abi) };
                match pass {
                    Pass::OutAttribute => caller.write(index, value),
                    _ => caller.write(index, value as c_int),
                }
            }
            Pass::StartedCollective | Pass::PersistentCollective if !self.copies.is_empty() => {
                // SAFETY: `words` holds the `MPI_Request *` that C's entry point has just written
                // through.
                let request = unsafe { Out::convert(self.words[index], caller.arg(index)) }?;
                let copies = std::mem::take(&mut self.copies);
                collective::adopt(request, copies, pass == Pass::PersistentCollective)?;
            }
            _ => {}
        }
        Ok(())
    }
}
