//! The line of a Python program that has called MPI through mpi4py, whose own lines help nobody.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::LazyLock;

type Object = *mut c_void;

macro_rules! api {
    ($($name:ident: $type:ty;)*) => {
        /// These are in Python's stable ABI since 3.10.
        #[allow(non_snake_case)]
        struct Api {
            $($name: $type,)*
        }

        static API: LazyLock<Option<Api>> = LazyLock::new(|| {
            Some(Api {$(
                // SAFETY: the name ends in a null, and Python gives that function this type.
                $name: unsafe {
                    let name = concat!(stringify!($name), "\0").as_ptr().cast();
                    std::mem::transmute::<*mut c_void, Option<$type>>(libc::dlsym(libc::RTLD_DEFAULT, name))?
                },
            )*})
        });
    };
}

api! {
    Py_IsInitialized: unsafe extern "C" fn() -> c_int;
    Py_DecRef: unsafe extern "C" fn(Object);
    PyErr_Clear: unsafe extern "C" fn();
    PyErr_Occurred: unsafe extern "C" fn() -> Object;
    PyEval_GetFrame: unsafe extern "C" fn() -> Object;
    PyFrame_GetCode: unsafe extern "C" fn(Object) -> Object;
    PyFrame_GetLineNumber: unsafe extern "C" fn(Object) -> c_int;
    PyGILState_Ensure: unsafe extern "C" fn() -> c_int;
    PyGILState_Release: unsafe extern "C" fn(c_int);
    PyObject_GetAttrString: unsafe extern "C" fn(Object, *const c_char) -> Object;
    PyUnicode_AsUTF8AndSize: unsafe extern "C" fn(Object, *mut isize) -> *const c_char;
}

/// Such as `step at solver.py:12`. Only for a thread that is in a call from mpi4py: that thread has
/// had the interpreter's lock, and will take it again in any case.
pub fn current_line() -> Option<String> {
    let api = API.as_ref()?;
    // SAFETY: the interpreter runs, and its lock is held from `Ensure` to `Release`. Each new
    // reference is given up after its last use.
    unsafe {
        if (api.Py_IsInitialized)() == 0 {
            return None;
        }
        let state = (api.PyGILState_Ensure)();
        let frame = (api.PyErr_Occurred)().is_null().then(|| (api.PyEval_GetFrame)());
        let line = frame.filter(|frame| !frame.is_null()).map(|frame| {
            let code = (api.PyFrame_GetCode)(frame);
            let [function, file] = [c"co_name", c"co_filename"].map(|name| api.text_of(code, name));
            (api.Py_DecRef)(code);
            format!("{function} at {file}:{}", (api.PyFrame_GetLineNumber)(frame))
        });
        (api.PyGILState_Release)(state);
        line
    }
}

impl Api {
    /// # Safety
    /// The interpreter's lock is held, no exception is set, and `object` is alive.
    unsafe fn text_of(&self, object: Object, attribute: &CStr) -> String {
        // SAFETY: the text lives as long as `value`, and `Py_DecRef` takes null.
        unsafe {
            let value = (self.PyObject_GetAttrString)(object, attribute.as_ptr());
            let text = (!value.is_null())
                .then(|| (self.PyUnicode_AsUTF8AndSize)(value, std::ptr::null_mut()));
            let text = text
                .filter(|text| !text.is_null())
                .map(|text| CStr::from_ptr(text).to_string_lossy().into_owned());
            (self.Py_DecRef)(value);
            (self.PyErr_Clear)();
            text.unwrap_or_else(|| "?".to_owned())
        }
    }
}
