//! The last step of a call that failed.

use std::ffi::c_int;

use super::code;
use super::failure::{Cause, Failure};
use super::owner::Owner;
use crate::abi::{Abi, Form};
use crate::constants::names::{MPI_ERR_IN_STATUS, MPI_T_ERR_INVALID};
use crate::function::Function;

/// Reports the failure of `function`, and returns the code that it should return.
#[cold]
#[inline(never)]
pub fn raise(function: &Function, abi: Abi, form: Form, owner: i64, failure: Failure) -> c_int {
    let (error, owner) = match *failure.0 {
        Cause::Code(code) => return code.value(abi),
        Cause::Error(error) => (error, Owner::named_by(function, owner, abi)),
        Cause::ErrorOn(error, owner) => (error, owner),
        Cause::InStatus(first) => {
            raise(function, abi, form, owner, first);
            return MPI_ERR_IN_STATUS.value(abi);
        }
    };
    let name = format!("{}{}", function.name, form.suffix());
    let code = code::encode(&error, &name, abi);
    owner.handle(code, &format!("{name}: {error}"), abi)
}

/// The same for the tool interface, which only ever returns its own codes.
#[cold]
#[inline(never)]
pub fn raise_in_tool(_: &Function, abi: Abi, _: Form, _: i64, failure: Failure) -> c_int {
    match *failure.0 {
        Cause::Code(code) => code.value(abi),
        _ => MPI_T_ERR_INVALID.value(abi),
    }
}
