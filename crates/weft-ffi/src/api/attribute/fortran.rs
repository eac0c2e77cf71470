//! Attributes, which are integers in Fortran and addresses in C (MPI 5.0, section 19.3.7).
//!
//! An integer that Fortran sets is kept in a cell, and the attribute is the cell's address: that is
//! what C must get. Fortran gets the contents of a cell, and any other attribute as it is.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::mem::transmute;
use std::sync::{Mutex, MutexGuard};

use crate::abi::Abi;
use crate::constants::Constant;
use crate::constants::integers::{COMM_KEYS, WINDOW_KEYS};
use crate::constants::names::{MPI_WIN_BASE, MPI_WIN_SIZE};
use crate::constants::vendor::FAULT_KEYS;

/// The value is not first, so that its address is none that `malloc` gave a C program, which may
/// have freed the memory and left the address in an attribute.
#[repr(C, align(16))]
struct Cell {
    references: usize,
    value: isize,
}

/// The cells, by the addresses of their values.
fn cells() -> MutexGuard<'static, BTreeMap<usize, Box<Cell>>> {
    static CELLS: Mutex<BTreeMap<usize, Box<Cell>>> = Mutex::new(BTreeMap::new());
    CELLS.lock().unwrap()
}

/// The attribute for a Fortran integer, with one reference.
pub(crate) fn store(value: isize) -> usize {
    let cell = Box::new(Cell { references: 1, value });
    let address = &raw const cell.value as usize;
    cells().insert(address, cell);
    address
}

/// Notes that one more object has this attribute.
pub fn retain(attribute: usize) {
    if let Some(cell) = cells().get_mut(&attribute) {
        cell.references += 1;
    }
}

pub fn release(attribute: usize) {
    let mut cells = cells();
    let Some(cell) = cells.get_mut(&attribute) else { return };
    cell.references -= 1;
    if cell.references == 0 {
        cells.remove(&attribute);
    }
}

fn integer(attribute: usize) -> isize {
    cells().get(&attribute).map_or(attribute as isize, |cell| cell.value)
}

fn predefined(key: i64, abi: Abi) -> Option<&'static Constant> {
    let mut all = [COMM_KEYS, WINDOW_KEYS, FAULT_KEYS].into_iter().flat_map(|it| it.constants);
    all.find(|known| known.matches(key, abi))
}

/// C's number for a Fortran key.
pub(crate) fn key(key: i64, abi: Abi) -> i64 {
    if abi == Abi::MpichFortran && predefined(key - 1, abi).is_some() { key - 1 } else { key }
}

/// What Fortran gets for an attribute.
///
/// # Safety
/// `attribute` must be what C has just been given for `key`.
pub(crate) unsafe fn found(key: i64, attribute: usize, abi: Abi) -> isize {
    match predefined(key, abi) {
        None => integer(attribute),
        Some(&MPI_WIN_BASE) => attribute as isize,
        // SAFETY: in C this attribute is the address of an `MPI_Aint`.
        Some(&MPI_WIN_SIZE) => unsafe { *(attribute as *const isize) },
        // SAFETY: in C the other predefined attributes are addresses of an `int`.
        Some(_) => unsafe { *(attribute as *const c_int) as isize },
    }
}

/// An attribute or the extra state, as a callback takes it.
#[repr(C)]
union Integer {
    narrow: c_int,
    wide: isize,
}

type CopyFunction = unsafe extern "C" fn(
    object: *mut c_int,
    key: *mut c_int,
    extra_state: *mut Integer,
    value: *mut Integer,
    copy: *mut Integer,
    flag: *mut c_int,
    ierror: *mut c_int,
);
type DeleteFunction = unsafe extern "C" fn(
    object: *mut c_int,
    key: *mut c_int,
    value: *mut Integer,
    extra_state: *mut Integer,
    ierror: *mut c_int,
);

/// What both of a key's Fortran callbacks are given.
pub struct Callback {
    pub object: c_int,
    pub key: c_int,
    pub extra_state: usize,
    pub attribute: usize,
    /// The key is from `MPI_KEYVAL_CREATE`, whose callbacks take default integers.
    pub is_narrow: bool,
}

impl Callback {
    fn argument(&self, value: isize) -> Integer {
        if self.is_narrow { Integer { narrow: value as c_int } } else { Integer { wide: value } }
    }

    fn value(&self, argument: &Integer) -> isize {
        // SAFETY: this is the member that `argument` set.
        unsafe { if self.is_narrow { argument.narrow as isize } else { argument.wide } }
    }

    /// The callback's error code, and the copy if it made one, with one reference.
    ///
    /// # Safety
    /// `function` must be a Fortran copy callback for this key.
    pub unsafe fn copy(mut self, function: usize) -> (c_int, Option<usize>) {
        let [mut state, mut value, mut copy] =
            [self.extra_state as isize, integer(self.attribute), 0].map(|each| self.argument(each));
        let (original, mut flag, mut code) = (self.value(&value), 0, 0);
        // SAFETY: `function` has this signature, and each argument is a local that outlives the call.
        unsafe {
            let (function, object) = (transmute::<usize, CopyFunction>(function), &mut self.object);
            function(
                object,
                &mut self.key,
                &mut state,
                &mut value,
                &mut copy,
                &mut flag,
                &mut code,
            );
        }
        let copied = (code == 0 && flag != 0).then(|| match self.value(&copy) {
            // So that an address that C set is still that address to C.
            same if same == original => {
                retain(self.attribute);
                self.attribute
            }
            other => store(other),
        });
        (code, copied)
    }

    /// The callback's error code.
    ///
    /// # Safety
    /// `function` must be a Fortran delete callback for this key.
    pub unsafe fn delete(mut self, function: usize) -> c_int {
        let [mut state, mut value] =
            [self.extra_state as isize, integer(self.attribute)].map(|each| self.argument(each));
        let mut code = 0;
        // SAFETY: `function` has this signature, and each argument is a local that outlives the call.
        unsafe {
            let function = transmute::<usize, DeleteFunction>(function);
            function(&mut self.object, &mut self.key, &mut value, &mut state, &mut code);
        }
        code
    }
}
