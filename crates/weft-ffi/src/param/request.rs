//! Requests. A handle holds the engine's own index, so they need no table here.

use weft_core::process::Request;
use weft_core::{Error, Result};

use super::traits::{Element, Param, Store};
use crate::abi::Form;
use crate::constants::Constant;
use crate::constants::names::MPI_REQUEST_NULL;
use crate::handle::HandleClass;
use crate::word::{Arg, AsHandle};

const CLASS: HandleClass = HandleClass::Request;

/// A request argument that has not been checked yet.
#[derive(Clone, Copy)]
pub struct RequestHandle {
    word: i64,
    pub arg: Arg,
}

impl RequestHandle {
    /// A request that must not be null. The engine checks that it is still alive.
    #[inline(always)]
    pub fn get(&self) -> Result<Request> {
        let index = i32::try_from(self.word).ok().and_then(|code| CLASS.payload(code));
        match index {
            Some(index) => Ok(Request::from_index(index)),
            None => Err(self.invalid()),
        }
    }

    /// `None` for `MPI_REQUEST_NULL`.
    #[inline(always)]
    pub fn optional(&self) -> Result<Option<Request>> {
        if self.word == CLASS.word_of(MPI_REQUEST_NULL, self.arg.abi) {
            return Ok(None);
        }
        self.get().map(Some)
    }

    /// The error for a handle that leads to no request.
    #[inline(always)]
    pub fn invalid(&self) -> Error {
        let word = self.word;
        self.arg.aside(move |arg| CLASS.invalid(word, arg))
    }
}

impl Element for Request {
    type Width = AsHandle;
    type Item = RequestHandle;

    fn c_type(_: Form) -> &'static str {
        CLASS.c_type()
    }

    #[inline]
    fn item(word: i64, arg: Arg) -> RequestHandle {
        RequestHandle { word, arg }
    }
}

impl Param for RequestHandle {
    type Width = AsHandle;

    fn declare(name: &str, _: Form) -> String {
        format!("{} {name}", CLASS.c_type())
    }

    #[inline]
    unsafe fn convert(word: i64, arg: Arg) -> Result<Self> {
        Ok(Self { word, arg })
    }
}

impl Store<Request> for Request {
    #[inline]
    fn into_word(self, _: Arg) -> Result<i64> {
        Ok(CLASS.code(self.index()).into())
    }
}

impl Store<Request> for Constant {
    #[inline]
    fn into_word(self, arg: Arg) -> Result<i64> {
        Ok(CLASS.word_of(self, arg.abi))
    }
}
