//! Arguments as they arrive from C.
//!
//! Every argument of an MPI function is an integer or a pointer. The exported functions widen each
//! to an `i64`, a *word*, which is what lets one compiled body serve every ABI and both forms.

use std::ffi::{c_int, c_void};
use std::fmt;

use weft_core::{Error, ErrorClass};

use crate::abi::{Abi, Form};

/// Which argument a value is, and how it was called: all that decoding and error messages need.
#[derive(Clone, Copy, Debug)]
pub struct Arg {
    /// A thin reference, so that it fits one register.
    name: &'static &'static str,
    index: u32,
    pub abi: Abi,
    pub form: Form,
}

impl Arg {
    const WHOLE: u32 = u32::MAX;

    #[inline]
    pub const fn new(name: &'static &'static str, abi: Abi, form: Form) -> Self {
        Self { name, index: Self::WHOLE, abi, form }
    }

    /// One element of this array argument.
    #[inline]
    pub const fn element(self, index: usize) -> Self {
        Self { index: index as u32, ..self }
    }

    /// The error for a null pointer where memory was needed.
    #[inline(always)]
    pub fn null(self) -> Error {
        self.aside(|arg| Error::new(ErrorClass::Arg, format!("{arg} is a null pointer")))
    }

    /// Runs the rare branch of a check out of line. Passed whole, an `Arg` would be stored to the
    /// stack ahead of the check, in every call.
    #[inline(always)]
    pub fn aside<R>(self, rare: impl FnOnce(Self) -> R) -> R {
        #[cold]
        #[inline(never)]
        fn run<R>(
            name: &'static &str,
            index: u32,
            abi: Abi,
            form: Form,
            rare: impl FnOnce(Arg) -> R,
        ) -> R {
            rare(Arg { name, index, abi, form })
        }
        run(self.name, self.index, self.abi, self.form, rare)
    }
}

impl fmt::Display for Arg {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.index {
            Self::WHOLE => formatter.write_str(self.name),
            index => write!(formatter, "{}[{index}]", self.name),
        }
    }
}

/// The machine type of a value in each form. `H` is the ABI's handle type.
pub trait Width {
    type Small<H>;
    type Large<H>;

    fn bytes(arg: Arg) -> usize;

    /// Reads element `index` of the array at `address`.
    ///
    /// # Safety
    /// That element must be readable.
    #[inline]
    unsafe fn load(address: *const u8, index: usize, arg: Arg) -> i64 {
        // SAFETY: the element is readable, `bytes` gives its width, and the read is unaligned.
        unsafe {
            match Self::bytes(arg) {
                4 => address.cast::<i32>().add(index).read_unaligned().into(),
                _ => address.cast::<i64>().add(index).read_unaligned(),
            }
        }
    }

    /// Writes element `index` of the array at `address`.
    ///
    /// # Safety
    /// That element must be writable.
    #[inline]
    unsafe fn store(address: *mut u8, index: usize, arg: Arg, word: i64) {
        // SAFETY: the element is writable, `bytes` gives its width, and the write is unaligned.
        unsafe {
            match Self::bytes(arg) {
                4 => address.cast::<i32>().add(index).write_unaligned(word as i32),
                _ => address.cast::<i64>().add(index).write_unaligned(word),
            }
        }
    }
}

macro_rules! widths {
    ($($(#[$doc:meta])* $name:ident: $small:ty, $large:ty;)*) => {$(
        $(#[$doc])*
        pub enum $name {}

        impl Width for $name {
            type Small<H> = $small;
            type Large<H> = $large;

            #[inline]
            fn bytes(arg: Arg) -> usize {
                if arg.form.is_large() { size_of::<$large>() } else { size_of::<$small>() }
            }
        }
    )*};
}

widths! {
    AsInt: c_int, c_int;
    AsAint: isize, isize;
    /// `MPI_Count` and `MPI_Offset`.
    AsLong: i64, i64;
    AsPointer: *mut c_void, *mut c_void;
    AsIntOrLong: c_int, i64;
    AsIntOrAint: c_int, isize;
    AsAintOrLong: isize, i64;
}

pub enum AsHandle {}

impl Width for AsHandle {
    type Small<H> = H;
    type Large<H> = H;

    #[inline]
    fn bytes(arg: Arg) -> usize {
        arg.abi.handle_bytes()
    }
}
