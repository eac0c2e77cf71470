//! What the generated code needs of a parameter type.

use weft_core::Result;

use crate::abi::{Abi, Form};
use crate::handle::HandleClass;
use crate::word::{Arg, Width};

/// Whether a parameter is a handle, and so may decide which error handler is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Data,
    Handle(HandleClass),
    PointerToHandle(HandleClass),
}

/// A parameter of an entry point.
pub trait Param: Sized {
    type Width: Width;
    const ROLE: Role = Role::Data;

    /// The parameter as it appears in a C prototype.
    fn declare(name: &str, form: Form) -> String;

    /// # Safety
    /// `word` must be what a C caller passed for such a parameter, in the current call.
    unsafe fn convert(word: i64, arg: Arg) -> Result<Self>;
}

/// What an array or an output pointer can hold.
pub trait Element {
    type Width: Width;
    /// What reading one gives.
    type Item;
    const CLASS: Option<HandleClass> = None;

    fn c_type(form: Form) -> &'static str;
    fn item(word: i64, arg: Arg) -> Self::Item;
}

/// A value that can be written to a `T`.
pub trait Store<T> {
    fn into_word(self, arg: Arg) -> Result<i64>;
}

/// The result of one of the few functions that return something other than an error code.
pub trait Returned {
    type Width: Width;
    const C_TYPE: &'static str;

    fn into_word(self, abi: Abi) -> i64;
}
