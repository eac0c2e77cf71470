//! C callbacks that call Fortran's, which take every argument by address and end with `ierror`.
//!
//! Reductions and error handlers need none: in C too they take addresses and return nothing.

use std::ffi::c_int;
use std::mem::transmute;

use super::library::Sentinels;
use crate::handle::RawHandle;

type Query = unsafe extern "C" fn(state: usize, status: *mut c_int, ierror: *mut c_int);
type Free = unsafe extern "C" fn(state: usize, ierror: *mut c_int);
type Cancel = unsafe extern "C" fn(state: usize, is_complete: *mut c_int, ierror: *mut c_int);

pub struct Generalized {
    query: Query,
    free: Free,
    cancel: Cancel,
    /// The address of the program's variable: programs count on their callbacks changing it.
    state: usize,
}

/// Replaces the callbacks of a generalized request with C's, and returns the state for those.
pub fn of_request(functions: &mut [i64; 3], state: usize) -> i64 {
    // SAFETY: the program passed three procedures, of these types.
    let fortran = unsafe {
        Generalized {
            query: transmute::<usize, Query>(functions[0] as usize),
            free: transmute::<usize, Free>(functions[1] as usize),
            cancel: transmute::<usize, Cancel>(functions[2] as usize),
            state,
        }
    };
    *functions = [query as *const (), free as _, cancel as _].map(|function| function as i64);
    Box::into_raw(Box::new(fortran)) as i64
}

/// # Safety
/// `state` is a `T` from [`of_request`] or [`of_representation`], and nothing else has it.
pub unsafe fn discard<T>(state: i64) {
    // SAFETY: both functions make their state with `Box::into_raw`.
    drop(unsafe { Box::from_raw(state as *mut T) });
}

fn ierror(call: impl FnOnce(*mut c_int)) -> c_int {
    let mut code = 0;
    call(&mut code);
    code
}

extern "C" fn query(fortran: &Generalized, status: *mut c_int) -> c_int {
    // SAFETY: the callback was registered with this signature and this state, and the request is
    // live.
    ierror(|code| unsafe { (fortran.query)(fortran.state, status, code) })
}

/// The last of a request's callbacks to be called.
extern "C" fn free(fortran: Box<Generalized>) -> c_int {
    // SAFETY: the callback was registered with this signature and this state, and the request is
    // live.
    ierror(move |code| unsafe { (fortran.free)(fortran.state, code) })
}

extern "C" fn cancel(fortran: &Generalized, mut is_complete: c_int) -> c_int {
    // SAFETY: the callback was registered with this signature and this state, and the request is
    // live.
    ierror(|code| unsafe { (fortran.cancel)(fortran.state, &mut is_complete, code) })
}

type Convert<Count> = unsafe extern "C" fn(
    *mut u8,
    *mut c_int,
    *mut Count,
    *mut u8,
    *mut i64,
    *mut isize,
    *mut c_int,
);
type Measure = unsafe extern "C" fn(*mut c_int, *mut isize, *mut isize, *mut c_int);

pub struct Representation {
    /// Those that read, write and measure.
    functions: [usize; 3],
    state: isize,
}

/// The same for a data representation, which lasts as long as the process.
pub fn of_representation(
    functions: &mut [i64; 3],
    state: isize,
    is_large: bool,
    sentinels: &Sentinels,
) -> i64 {
    let fortran = Representation { functions: functions.map(|function| function as usize), state };
    let in_c: [*const (); 3] = if is_large {
        [convert::<i64, 0> as _, convert::<i64, 1> as _, measure as _]
    } else {
        [convert::<c_int, 0> as _, convert::<c_int, 1> as _, measure as _]
    };
    for (function, in_c) in functions.iter_mut().zip(in_c) {
        let is_null = sentinels.no_conversion.iter().any(|null| null.is(*function as usize));
        *function = if is_null { 0 } else { in_c as i64 };
    }
    Box::into_raw(Box::new(fortran)) as i64
}

extern "C" fn convert<Count, const WHICH: usize>(
    memory: *mut u8,
    datatype: RawHandle,
    mut count: Count,
    in_file: *mut u8,
    mut position: i64,
    fortran: &Representation,
) -> c_int {
    let (mut datatype, mut state) = (datatype as c_int, fortran.state);
    // SAFETY: the callback was registered with this signature, and the arguments outlive the call.
    ierror(|code| unsafe {
        let function = transmute::<usize, Convert<Count>>(fortran.functions[WHICH]);
        function(memory, &mut datatype, &mut count, in_file, &mut position, &mut state, code);
    })
}

extern "C" fn measure(datatype: RawHandle, extent: *mut isize, fortran: &Representation) -> c_int {
    let (mut datatype, mut state) = (datatype as c_int, fortran.state);
    // SAFETY: the callback was registered with this signature, and the arguments outlive the call.
    ierror(|code| unsafe {
        transmute::<usize, Measure>(fortran.functions[2])(&mut datatype, extent, &mut state, code);
    })
}
