//! The names that declarations use.

pub use weft_core::comm::Comm;
pub use weft_core::datatype::Datatype;
pub use weft_core::group::Group;
pub use weft_core::process::Request;
pub use weft_core::{Error, ErrorClass, Result, error};

pub use crate::abi::{Abi, Form};
pub use crate::constants::Constant;
pub use crate::constants::names::*;
pub use crate::error::Failure;
pub use crate::error::errhandler::{self, Errhandler};
pub use crate::handle::{Id, Kind, RawHandle, Ref};
pub use crate::param::*;
pub use crate::runtime::process;
pub use crate::word::Arg;
pub use crate::{handle_kind, pointer_param};
