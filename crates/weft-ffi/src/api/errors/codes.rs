//! Error classes, codes and strings, the standard's and the program's own.

use crate::error::code::{self, ADDED, Added};
use crate::prelude::*;

fn explain(errorcode: Int) -> Result<(i32, Vec<u8>)> {
    code::explain(errorcode.int(), errorcode.arg.abi)
        .ok_or_else(|| errorcode.invalid(ErrorClass::Arg, "which is not an error code"))
}

pub fn MPI_Error_class(errorcode: Int, errorclass: Out<Int>) -> Result<()> {
    errorclass.set(explain(errorcode)?.0)
}

pub fn MPI_Error_string(errorcode: Int, string: OutText, resultlen: Out<Int>) -> Result<()> {
    resultlen.set(string.set(explain(errorcode)?.1, MPI_MAX_ERROR_STRING)?)
}

/// Adds a code to `class`, or else a class.
fn add(class: Option<i32>, abi: Abi) -> Result<i32> {
    let mut added = ADDED.lock().unwrap();
    let last = added.last_key_value().map_or(MPI_ERR_LASTCODE.value(abi), |(&code, _)| code);
    let code = last.checked_add(1).ok_or_else(|| error!(Other, "no error codes are left"))?;
    added.insert(code, Added { class: class.unwrap_or(code), string: None });
    Ok(code)
}

pub fn MPI_Add_error_class(abi: Abi, errorclass: Out<Int>) -> Result<()> {
    errorclass.set(add(None, abi)?)
}

pub fn MPI_Add_error_code(abi: Abi, errorclass: Int, errorcode: Out<Int>) -> Result<()> {
    let class = errorclass.int();
    if class == 0 || code::explain(class, abi).is_none_or(|(found, _)| found != class) {
        return Err(errorclass.invalid(ErrorClass::Arg, "which is not an error class"));
    }
    errorcode.set(add(Some(class), abi)?)
}

fn not_added(code: Int) -> Error {
    code.invalid(ErrorClass::Arg, "which the program has not added, or has removed")
}

pub fn MPI_Add_error_string(abi: Abi, errorcode: Int, string: Text) -> Result<()> {
    let (text, limit) = (string.bytes()?, MPI_MAX_ERROR_STRING.value(abi) as usize);
    if text.len() > limit {
        return Err(error!(Arg, "string has {} characters, but the most is {limit}", text.len()));
    }
    let mut added = ADDED.lock().unwrap();
    added.get_mut(&errorcode.int()).ok_or_else(|| not_added(errorcode))?.string = Some(text.into());
    Ok(())
}

pub fn MPI_Remove_error_string(errorcode: Int) -> Result<()> {
    let mut added = ADDED.lock().unwrap();
    match added.get_mut(&errorcode.int()).ok_or_else(|| not_added(errorcode))?.string.take() {
        Some(_) => Ok(()),
        None => Err(errorcode.invalid(ErrorClass::Arg, "which has no string")),
    }
}

fn remove(code: Int, as_class: bool) -> Result<()> {
    let mut added = ADDED.lock().unwrap();
    let found = added.get(&code.int()).ok_or_else(|| not_added(code))?;
    let members = added.values().filter(|other| other.class == code.int()).count();
    let obstacle = match found.class == code.int() {
        true if !as_class => "which is a class",
        false if as_class => "which is a code and not a class",
        _ if found.string.is_some() => "whose string must be removed first",
        _ if members > 1 => "whose codes must be removed first",
        _ => {
            added.remove(&code.int());
            return Ok(());
        }
    };
    Err(code.invalid(ErrorClass::Arg, obstacle))
}

pub fn MPI_Remove_error_code(errorcode: Int) -> Result<()> {
    remove(errorcode, false)
}

pub fn MPI_Remove_error_class(errorclass: Int) -> Result<()> {
    remove(errorclass, true)
}
