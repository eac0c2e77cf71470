//! Error classes (MPI 5.0, section 9.4) and the error that every fallible call returns.

use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! error_classes {
    ($($class:ident = $code:literal $name:literal $meaning:literal,)*) => {
        /// The standard's error classes, numbered as in its ABI, and then those of fault tolerance.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(i32)]
        pub enum ErrorClass {
            $(#[doc = $meaning] $class = $code,)*
        }

        impl ErrorClass {
            pub const ALL: &[ErrorClass] = &[$(Self::$class,)*];

            /// The constant's name in C.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$class if $code > Self::Abi as i32 => concat!("MPIX_ERR_", $name),)*
                    $(Self::$class => concat!("MPI_ERR_", $name),)*
                }
            }

            pub const fn meaning(self) -> &'static str {
                match self {
                    $(Self::$class => $meaning,)*
                }
            }
        }
    };
}

error_classes! {
    Buffer = 1 "BUFFER" "invalid buffer",
    Count = 2 "COUNT" "invalid count",
    Type = 3 "TYPE" "invalid datatype",
    Tag = 4 "TAG" "invalid tag",
    Comm = 5 "COMM" "invalid communicator",
    Rank = 6 "RANK" "invalid rank",
    Request = 7 "REQUEST" "invalid request",
    Root = 8 "ROOT" "invalid root",
    Group = 9 "GROUP" "invalid group",
    Op = 10 "OP" "invalid operation",
    Topology = 11 "TOPOLOGY" "invalid topology",
    Dims = 12 "DIMS" "invalid dimensions",
    Arg = 13 "ARG" "invalid argument",
    Unknown = 14 "UNKNOWN" "unknown error",
    Truncate = 15 "TRUNCATE" "message longer than the receive buffer",
    Other = 16 "OTHER" "error of no other class",
    Intern = 17 "INTERN" "internal error",
    Pending = 18 "PENDING" "request still pending",
    InStatus = 19 "IN_STATUS" "the error code is in the status",
    Access = 20 "ACCESS" "permission denied",
    Amode = 21 "AMODE" "invalid file access mode",
    Assert = 22 "ASSERT" "invalid assertion",
    BadFile = 23 "BAD_FILE" "invalid file name",
    Base = 24 "BASE" "invalid base address",
    Conversion = 25 "CONVERSION" "a data conversion function failed",
    Disp = 26 "DISP" "invalid displacement",
    DupDatarep = 27 "DUP_DATAREP" "data representation already defined",
    FileExists = 28 "FILE_EXISTS" "file exists",
    FileInUse = 29 "FILE_IN_USE" "file in use",
    File = 30 "FILE" "invalid file handle",
    InfoKey = 31 "INFO_KEY" "invalid info key",
    InfoNoKey = 32 "INFO_NOKEY" "no such info key",
    InfoValue = 33 "INFO_VALUE" "invalid info value",
    Info = 34 "INFO" "invalid info object",
    Io = 35 "IO" "input or output failed",
    Keyval = 36 "KEYVAL" "invalid attribute key",
    LockType = 37 "LOCKTYPE" "invalid lock type",
    Name = 38 "NAME" "no such service name",
    NoMem = 39 "NO_MEM" "out of memory",
    NotSame = 40 "NOT_SAME" "a collective argument differs between processes",
    NoSpace = 41 "NO_SPACE" "no space left",
    NoSuchFile = 42 "NO_SUCH_FILE" "no such file",
    Port = 43 "PORT" "invalid port name",
    Quota = 44 "QUOTA" "quota exceeded",
    ReadOnly = 45 "READ_ONLY" "file or file system is read-only",
    RmaAttach = 46 "RMA_ATTACH" "memory cannot be attached",
    RmaConflict = 47 "RMA_CONFLICT" "conflicting accesses to a window",
    RmaRange = 48 "RMA_RANGE" "target memory is outside the window",
    RmaShared = 49 "RMA_SHARED" "memory cannot be shared",
    RmaSync = 50 "RMA_SYNC" "wrong synchronisation of one-sided calls",
    Service = 51 "SERVICE" "invalid service name",
    Size = 52 "SIZE" "invalid size",
    Spawn = 53 "SPAWN" "processes could not be spawned",
    UnsupportedDatarep = 54 "UNSUPPORTED_DATAREP" "unsupported data representation",
    UnsupportedOperation = 55 "UNSUPPORTED_OPERATION" "unsupported operation",
    Win = 56 "WIN" "invalid window",
    RmaFlavor = 57 "RMA_FLAVOR" "wrong kind of window for this call",
    ProcAborted = 58 "PROC_ABORTED" "a peer process has aborted",
    ValueTooLarge = 59 "VALUE_TOO_LARGE" "value too large to store",
    Session = 60 "SESSION" "invalid session",
    Errhandler = 61 "ERRHANDLER" "invalid error handler",
    Abi = 62 "ABI" "invalid use of the ABI",
    ProcFailed = 63 "PROC_FAILED" "a process that the operation needs has failed",
    ProcFailedPending = 64 "PROC_FAILED_PENDING" "a process that could match the receive has failed",
    Revoked = 65 "REVOKED" "the communicator has been revoked",
}

impl ErrorClass {
    /// Whether it tells of a death or a revocation.
    pub fn is_process_fault(self) -> bool {
        matches!(self, Self::ProcFailed | Self::ProcFailedPending | Self::Revoked)
    }
}

/// A class, and a message that names the argument and its value. The caller adds the function.
///
/// Boxed, so that a `Result<()>` is one register on the hot path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    class: ErrorClass,
    message: String,
    user_code: Option<i32>,
}

impl Error {
    #[cold]
    #[inline(never)]
    pub fn new(class: ErrorClass, message: impl Into<String>) -> Self {
        let message = weft_pmi::printable_message(&message.into());
        Self(Box::new(Details { class, message, user_code: None }))
    }

    /// The failure of a user's callback, whose code must reach the caller unchanged.
    #[cold]
    pub fn from_callback(code: i32, callback: &str) -> Self {
        let mut error = Self::new(ErrorClass::Other, format!("{callback} returned {code}"));
        error.0.user_code = Some(code);
        error
    }

    pub fn class(&self) -> ErrorClass {
        self.0.class
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The code that a user's callback returned, if that is what failed.
    pub fn user_code(&self) -> Option<i32> {
        self.0.user_code
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} ({})", self.message(), self.class().name())
    }
}

impl std::error::Error for Error {}

/// Builds an [`Error`]: `error!(Rank, "dest is {dest}, but the communicator has {size} ranks")`.
#[macro_export]
macro_rules! error {
    ($class:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorClass::$class, format!($($message)+))
    };
}
