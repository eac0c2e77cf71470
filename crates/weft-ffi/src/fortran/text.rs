//! Strings, which Fortran pads with blanks and C ends with a zero.

use crate::constants::names::MPI_MAX_LIBRARY_VERSION_STRING;

pub fn trim_end(string: &[u8]) -> &[u8] {
    &string[..string.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1)]
}

pub fn trim(string: &[u8]) -> &[u8] {
    let string = trim_end(string);
    &string[string.iter().position(|&byte| byte != b' ').unwrap_or(0)..]
}

/// C strings, and lists of addresses, that last for one call.
#[derive(Default)]
pub struct Strings {
    strings: Vec<Vec<u8>>,
    lists: Vec<Vec<usize>>,
}

impl Strings {
    pub fn add(&mut self, text: &[u8]) -> usize {
        self.strings.push_mut([text, &[0]].concat()).as_ptr() as usize
    }

    /// The list gets a null at its end.
    pub fn add_list(&mut self, mut addresses: Vec<usize>) -> usize {
        addresses.push(0);
        self.lists.push_mut(addresses).as_ptr() as usize
    }

    /// A program's arguments, which in Fortran end with a blank one.
    pub fn add_until_blank<'a>(&mut self, argument: impl Fn(usize) -> &'a [u8]) -> usize {
        let arguments =
            (0..).map(|index| trim(argument(index))).take_while(|text| !text.is_empty());
        let addresses = arguments.map(|text| self.add(text)).collect();
        self.add_list(addresses)
    }
}

/// The bytes that C gets to write a string in: no fewer than any limit of any ABI.
pub fn capacity(fortran_len: usize) -> usize {
    fortran_len.max(MPI_MAX_LIBRARY_VERSION_STRING.code() as usize) + 1
}

/// Room for a C string, in which there is none yet.
pub fn unwritten(fortran_len: usize) -> Vec<u8> {
    vec![b' '; capacity(fortran_len)]
}

/// Copies a C string, cut or padded to `len`. If `room` is still unwritten, nothing changes.
///
/// # Safety
/// `string` must be writable for `len` bytes.
pub unsafe fn deliver(room: &[u8], string: *mut u8, len: usize) {
    let Some(end) = room.iter().position(|&byte| byte == 0) else { return };
    // SAFETY: `string` is writable for `len` bytes, and neither write is longer.
    unsafe {
        string.write_bytes(b' ', len);
        string.copy_from_nonoverlapping(room.as_ptr(), end.min(len));
    }
}
