//! The parameter types that every chapter uses. Each says what a value is, how C spells it, and how
//! it is checked.
//!
//! Most are checked only when the entry point asks for their value, because many arguments matter
//! only at the root, or only when another argument has a certain value. Each remembers its name for
//! the error message. A type that holds a pointer is made only from a C caller's argument, whose
//! validity the standard demands, so its methods are safe.

mod array;
mod buffer;
mod datatype;
mod handle;
mod info;
mod integer;
mod out;
mod pointer;
mod request;
mod status;
mod text;
mod traits;

pub use array::{Array, OutArray};
pub use buffer::{LOWEST_ADDRESS, RecvBuffer, SendBuffer};
pub use handle::Handle;
pub use info::{Info, hints};
pub use integer::{
    Aint, CInteger, Count, Displacement, Extent, Int, Integer, LargeCount, Offset, Tag,
};
pub use out::{InOut, Out};
pub use pointer::{OutPointer, Pointer};
pub use request::RequestHandle;
pub use status::{OutStatus, OutStatuses, StatusRef};
pub use text::{OutText, Text};
pub use traits::{Element, Param, Returned, Role, Store};
