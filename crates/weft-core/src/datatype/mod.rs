//! Datatypes (MPI 5.0, chapter 5).
//!
//! A datatype is immutable and has three descriptions, each in proportion to the arguments that
//! made it and not to its number of elements:
//!
//! - the [`Constructor`] call, for `MPI_Type_get_contents`;
//! - a shape, which is the type map in a few normal forms, for work that depends on the types of
//!   the elements;
//! - a layout, which knows only bytes and is what pack and unpack run.
//!
//! Each is made from the finished ones of the old types, so nothing is left to do at commit.

mod array;
mod buffer;
mod build;
mod constructor;
mod copy;
mod device;
mod external;
mod fortran;
mod handle;
mod host_copy;
mod kernel;
mod layout;
mod order;
mod predefined;
#[cfg(test)]
pub(crate) mod reference;
mod rescale;
mod runs;
mod shape;
mod signature;
#[cfg(test)]
mod tests;
mod walk;
pub(crate) mod wide_float;
mod wire;

pub use buffer::{Buffer, RetainedBuffer};
pub use constructor::{Constructor, DarrayDimension, Distribution, Order, SubarrayDimension};
pub(crate) use device::Stage;
pub use fortran::TypeClass;
pub use handle::Datatype;
pub use host_copy::HostCopy;
pub use order::Progression;
pub use predefined::{Class, Element, Format, Predefined};
pub use runs::Run;
pub use signature::Signature;
pub use weft_transport::{Memory, MemoryKind, Place, Pointer};
