//! Strings.

use std::ffi::CStr;

use weft_core::{Result, error};

use super::integer::Int;
use super::out::InOut;
use crate::constants::Constant;
use crate::pointer_param;

pointer_param!(
    /// A string that ends with a zero byte.
    Text,
    "const char *{}"
);

impl Text {
    pub fn bytes(&self) -> Result<&[u8]> {
        // SAFETY: MPI defines this parameter as a C string. It is not null, and the slice ends with
        // `self`, within the call.
        Ok(unsafe { CStr::from_ptr(self.non_null()?.cast()) }.to_bytes())
    }

    pub fn get(&self) -> Result<&str> {
        let bytes = self.bytes()?;
        str::from_utf8(bytes).map_err(|_| {
            error!(Arg, "{} is \"{}\", which is not UTF-8", self.arg, bytes.escape_ascii())
        })
    }
}

pointer_param!(
    /// Room for a string.
    OutText,
    "char *{}"
);

impl OutText {
    /// Writes as much of `text` as fits in the ABI's `limit`, and returns the length written.
    pub fn set(&self, text: impl AsRef<[u8]>, limit: Constant) -> Result<usize> {
        self.set_within(text, limit.value(self.arg.abi) as usize)
    }

    /// Writes at most `capacity` bytes, the final zero included, and returns the length written.
    pub fn set_within(&self, text: impl AsRef<[u8]>, capacity: usize) -> Result<usize> {
        let Some(room) = capacity.checked_sub(1) else { return Ok(0) };
        let (text, start) = (text.as_ref(), self.non_null()?.cast::<u8>());
        let len = text.len().min(room);
        // SAFETY: `capacity` is the size that MPI gives this buffer, and `len` is less than that.
        unsafe {
            start.copy_from(text.as_ptr(), len);
            start.add(len).write(0);
        }
        Ok(len)
    }

    /// For a string whose `length` argument gives the room, and receives the room needed.
    pub fn set_sized(&self, text: impl AsRef<[u8]>, length: &InOut<Int>) -> Result<()> {
        self.set_within(&text, length.get().non_negative(weft_core::ErrorClass::Arg)?)?;
        length.set(text.as_ref().len() + 1)
    }
}
