//! The classes of handle, and their translation between codes and each ABI.

use weft_core::{Error, ErrorClass};

use crate::abi::Abi;
use crate::constants::{Constant, handles, tool};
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

/// MPICH's value and our code, for each slot.
static MPICH_DATATYPES: [(i32, i32); 512] = {
    let mut slots = [(0, GARBAGE); 512];
    let mut rest = handles::DATATYPES.constants;
    while let [datatype, others @ ..] = rest {
        let handle = datatype.value(Abi::Mpich);
        slots[mpich_datatype_slot(handle)] = (handle, datatype.code());
        rest = others;
    }
    slots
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

    /// The code of a caller's handle. A bad handle gives a code that nothing has.
    #[inline]
    pub fn decode(self, word: i64, abi: Abi) -> i32 {
        let Ok(handle) = i32::try_from(word) else { return GARBAGE };
        match abi {
            Abi::Standard => handle,
            Abi::Mpich if handle as u32 >= MADE_AT_RUN_TIME => handle,
            Abi::Mpich if self == Self::Datatype => {
                let (known, code) = MPICH_DATATYPES[mpich_datatype_slot(handle)];
                if known == handle { code } else { GARBAGE }
            }
            Abi::Mpich => {
                let found = self.builtins().iter().find(|builtin| builtin.value(abi) == handle);
                found.map_or(GARBAGE, |builtin| builtin.code())
            }
        }
    }

    /// The word by which a caller knows the handle with this code.
    #[inline]
    pub fn encode(self, code: i32, abi: Abi) -> i64 {
        if code < 0 || abi == Abi::Standard {
            return code.into();
        }
        let found = self.builtins().iter().find(|builtin| builtin.code() == code);
        found.map_or(code, |builtin| builtin.value(abi)).into()
    }

    /// A handle as its user would recognise it: its name, or else its value.
    pub fn show(self, word: i64, abi: Abi) -> String {
        match self.builtins().iter().find(|builtin| builtin.matches(word, abi)) {
            Some(builtin) => builtin.name.to_owned(),
            None => i32::try_from(word).map_or(format!("{word:#x}"), |word| format!("{word:#x}")),
        }
    }

    /// The error for a handle that leads to no object.
    #[cold]
    #[inline(never)]
    pub fn invalid(self, word: i64, arg: Arg) -> Error {
        let (shown, noun) = (self.show(word, arg.abi), self.noun());
        let message = if self.null().matches(word, arg.abi) {
            format!("{arg} is {shown}")
        } else if self.builtins().iter().any(|builtin| builtin.matches(word, arg.abi)) {
            format!("{arg} is {shown}, which is not available here")
        } else if self.payload(self.decode(word, arg.abi)).is_some() {
            format!("{arg} is {shown}, but that {noun} has been freed or never existed")
        } else {
            format!("{arg} is {shown}, which is not the handle of any {noun}")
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
                for abi in [Abi::Standard, Abi::Mpich] {
                    assert_eq!(class.decode(class.encode(code, abi), abi), code, "{class:?}");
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
