//! The classes of handle, and their translation between codes and each ABI.

use weft_core::{Error, ErrorClass};

use super::objects;
use crate::abi::{Abi, Family};
use crate::constants::{Constant, handles, tool, vendor};
use crate::fortran::kinds;
use crate::other_abis;
use crate::word::Arg;

macro_rules! classes {
    ($($class:ident = $bits:literal, $c_type:literal, $noun:literal, $error:ident, $builtins:path;)*) => {
        /// What a handle stands for. The numbers are MPICH's, where it has one.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum HandleClass {
            $($class = $bits,)*
        }

        impl HandleClass {
            pub const ALL: &[Self] = &[$(Self::$class,)*];

            pub const fn c_type(self) -> &'static str {
                match self { $(Self::$class => $c_type,)* }
            }

            pub const fn noun(self) -> &'static str {
                match self { $(Self::$class => $noun,)* }
            }

            /// The class of the error that a bad handle causes.
            pub const fn error_class(self) -> ErrorClass {
                match self { $(Self::$class => ErrorClass::$error,)* }
            }

            /// The built-in handles, the null one first.
            #[inline]
            pub const fn builtins(self) -> &'static [Constant] {
                match self { $(Self::$class => $builtins.constants,)* }
            }
        }
    };
}

classes! {
    ToolEnum = 0, "MPI_T_enum", "enumeration", Arg, tool::ENUMS;
    Comm = 1, "MPI_Comm", "communicator", Comm, handles::COMMS;
    Group = 2, "MPI_Group", "group", Group, handles::GROUPS;
    Datatype = 3, "MPI_Datatype", "datatype", Type, handles::DATATYPES;
    File = 4, "MPI_File", "file", File, handles::FILES;
    Errhandler = 5, "MPI_Errhandler", "error handler", Errhandler, handles::ERRHANDLERS;
    Op = 6, "MPI_Op", "operation", Op, handles::OPS;
    Info = 7, "MPI_Info", "info object", Info, handles::INFOS;
    Win = 8, "MPI_Win", "window", Win, handles::WINDOWS;
    Keyval = 9, "int", "attribute key", Keyval, handles::KEYVALS;
    Message = 10, "MPI_Message", "matched message", Request, handles::MESSAGES;
    Request = 11, "MPI_Request", "request", Request, handles::REQUESTS;
    Cvar = 12, "MPI_T_cvar_handle", "control variable", Arg, tool::CVAR_HANDLES;
    Pvar = 13, "MPI_T_pvar_handle", "performance variable", Arg, tool::PVAR_HANDLES;
    Session = 14, "MPI_Session", "session", Session, handles::SESSIONS;
    PvarSession = 15, "MPI_T_pvar_session", "tool session", Arg, tool::PVAR_SESSIONS;
}

const PAYLOAD_BITS: u32 = 26;
const PAYLOAD_MASK: u32 = (1 << PAYLOAD_BITS) - 1;
const MADE_AT_RUN_TIME: u32 = 0b11 << 30;

/// The code of a word that is no handle of any class.
const GARBAGE: i32 = i32::MAX;

/// MPICH's built-in datatypes differ in their low seven bits, but for the pair types and the null
/// one, which differ from the rest in their top two.
const fn mpich_datatype_slot(handle: i32) -> usize {
    (handle as u32 >> 30 << 7 | handle as u32 & 0x7f) as usize
}

/// The vendors' come first, so that in a table the null datatype replaces those that an ABI lacks.
const ALL_DATATYPES: [Constant;
    vendor::DATATYPES.constants.len() + handles::DATATYPES.constants.len()] = {
    let mut all = [HandleClass::Datatype.null(); _];
    let (theirs, standard) = all.split_at_mut(vendor::DATATYPES.constants.len());
    theirs.copy_from_slice(vendor::DATATYPES.constants);
    standard.copy_from_slice(handles::DATATYPES.constants);
    all
};

/// MPICH's value and our code, for each slot.
static MPICH_DATATYPES: [(i32, i32); 512] = {
    let mut slots = [(0, GARBAGE); 512];
    let mut rest = ALL_DATATYPES.as_slice();
    while let [datatype, others @ ..] = rest {
        let handle = datatype.value(Abi::Mpich);
        slots[mpich_datatype_slot(handle)] = (handle, datatype.code());
        rest = others;
    }
    slots
};

/// Our code for each of Open MPI's Fortran numbers.
static OPEN_MPI_DATATYPES: [i32; 128] = {
    let mut codes = [GARBAGE; 128];
    let mut rest = ALL_DATATYPES.as_slice();
    while let [datatype, others @ ..] = rest {
        codes[datatype.value(Abi::OpenMpi) as usize] = datatype.code();
        rest = others;
    }
    codes
};

impl HandleClass {
    #[inline]
    pub const fn null(self) -> Constant {
        self.builtins()[0]
    }

    /// The code of a handle made at run time. `payload` must fit in 26 bits.
    #[inline]
    pub const fn code(self, payload: u32) -> i32 {
        (MADE_AT_RUN_TIME | (self as u32) << PAYLOAD_BITS | payload) as i32
    }

    /// Undoes [`Self::code`]; `None` for built-in handles and those of other classes.
    #[inline]
    pub const fn payload(self, code: i32) -> Option<u32> {
        let payload = code as u32 & PAYLOAD_MASK;
        if self.code(payload) == code { Some(payload) } else { None }
    }

    /// Whether C knows the built-in handles as the addresses of [`objects`].
    #[inline]
    const fn has_objects(self, abi: Abi) -> bool {
        use HandleClass::*;
        matches!(abi, Abi::OpenMpi)
            && !matches!(self, Keyval | ToolEnum | Cvar | Pvar | PvarSession)
    }

    /// The built-in handles, with those that only this vendor has.
    #[inline]
    fn named(self, abi: Abi) -> impl Iterator<Item = &'static Constant> {
        let more = if self == Self::Datatype { vendor::DATATYPES.constants } else { &[] };
        let exists = move |extra: &&Constant| extra.value(abi) != self.null().value(abi);
        self.builtins().iter().chain(more.iter().filter(exists))
    }

    /// The word by which a caller knows a built-in handle.
    #[inline]
    pub fn word_of(self, builtin: Constant, abi: Abi) -> i64 {
        if self.has_objects(abi) {
            return objects::address_of(builtin.code());
        }
        builtin.value(abi).into()
    }

    /// The code of a caller's handle. A bad handle gives a code that nothing has.
    #[inline]
    pub fn decode(self, word: i64, abi: Abi) -> i32 {
        if self.has_objects(abi) && word >= 0 {
            return objects::code_at(word).unwrap_or(GARBAGE);
        }
        i32::try_from(word).map_or(GARBAGE, |handle| self.code_of_integer(handle, abi))
    }

    /// The word by which a caller knows the handle with this code.
    #[inline]
    pub fn encode(self, code: i32, abi: Abi) -> i64 {
        if self.has_objects(abi) && code >= 0 {
            return objects::address_of(code);
        }
        self.integer_of_code(code, abi).into()
    }

    /// The code of a handle as Fortran knows it.
    #[inline]
    pub fn code_of_integer(self, handle: i32, abi: Abi) -> i32 {
        match abi.family() {
            Family::Standard => handle,
            Family::Mpich if handle as u32 >= MADE_AT_RUN_TIME => handle,
            Family::Mpich if self == Self::Datatype => {
                let (known, code) = MPICH_DATATYPES[mpich_datatype_slot(handle)];
                if known == handle { code } else { GARBAGE }
            }
            Family::OpenMpi if self.payload(handle).is_some() => handle,
            Family::OpenMpi if self == Self::Datatype => {
                OPEN_MPI_DATATYPES.get(handle as usize).copied().unwrap_or(GARBAGE)
            }
            Family::Mpich | Family::OpenMpi => {
                let found = self.builtins().iter().find(|builtin| builtin.value(abi) == handle);
                found.map_or(GARBAGE, |builtin| builtin.code())
            }
        }
    }

    /// The integer by which Fortran knows the handle with this code.
    #[inline]
    pub fn integer_of_code(self, code: i32, abi: Abi) -> i32 {
        if code < 0 || abi.family() == Family::Standard {
            return code;
        }
        let found = self.named(abi).find(|builtin| builtin.code() == code);
        found.map_or(code, |builtin| builtin.value(abi))
    }

    /// A handle of C as Fortran knows it. An invalid handle stays invalid.
    #[inline]
    pub fn to_integer(self, word: i64, abi: Abi) -> i32 {
        if self.has_objects(abi) {
            return self.integer_of_code(self.decode(word, abi), abi);
        }
        word.try_into().unwrap_or(GARBAGE)
    }

    /// Undoes [`Self::to_integer`].
    #[inline]
    pub fn from_integer(self, handle: i32, abi: Abi) -> i64 {
        if self.has_objects(abi) {
            return self.encode(self.code_of_integer(handle, abi), abi);
        }
        handle.into()
    }

    fn named_by(self, word: i64, abi: Abi) -> Option<&'static Constant> {
        self.named(abi).find(|&&builtin| self.word_of(builtin, abi) == word)
    }

    /// A handle as its user would recognise it: its name, or else its value.
    pub fn show(self, word: i64, abi: Abi) -> String {
        match self.named_by(word, abi) {
            Some(builtin) => builtin.name.to_owned(),
            None => i32::try_from(word).map_or(format!("{word:#x}"), |word| format!("{word:#x}")),
        }
    }

    /// The error for a handle that leads to no object.
    #[cold]
    #[inline(never)]
    pub fn invalid(self, word: i64, arg: Arg) -> Error {
        let (shown, noun) = (self.show(word, arg.abi), self.noun());
        let message = if self.word_of(self.null(), arg.abi) == word {
            format!("{arg} is {shown}")
        } else if self.named_by(word, arg.abi).is_some() {
            format!("{arg} is {shown}, which is not available here")
        } else if self.payload(self.decode(word, arg.abi)).is_some() {
            format!("{arg} is {shown}, but that {noun} has been freed or never existed")
        } else if let Some(ambiguous) = kinds::explain(self.decode(word, arg.abi))
            && self == Self::Datatype
        {
            format!("{arg} is {ambiguous}")
        } else {
            let cause = other_abis::explanation().map(|cause| format!(", and {cause}"));
            let cause = cause.unwrap_or_default();
            format!("{arg} is {shown}, which is not the handle of any {noun}{cause}")
        };
        Error::new(self.error_class(), message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_handle_survives_every_abi() {
        for &class in HandleClass::ALL {
            let builtin = class.builtins().iter().map(|builtin| builtin.code());
            for code in builtin.chain([class.code(0), class.code(PAYLOAD_MASK)]) {
                for abi in [Abi::Standard, Abi::Mpich, Abi::OpenMpi, Abi::OpenMpiFortran] {
                    let integer = class.integer_of_code(code, abi);
                    assert_eq!(class.code_of_integer(integer, abi), code, "{class:?}");
                    if code < 0 || !class.has_objects(abi) {
                        assert_eq!(class.decode(class.encode(code, abi), abi), code, "{class:?}");
                    }
                }
            }
        }
    }

    #[test]
    fn one_abi_does_not_accept_the_other_ones_builtins() {
        for builtin in [handles::COMMS, handles::DATATYPES].iter().flat_map(|all| all.constants) {
            for class in [HandleClass::Comm, HandleClass::Datatype] {
                assert_eq!(class.decode(builtin.code().into(), Abi::Mpich), GARBAGE);
            }
        }
    }
}
