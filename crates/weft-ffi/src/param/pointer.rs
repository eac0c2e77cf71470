//! Pointers that the binding layer does not look through.

use std::ffi::c_void;

use weft_core::Result;

/// Declares a parameter type for a kind of pointer, from its C declaration with `{}` for the name:
/// `pointer_param!(UserFunction, "MPI_User_function *{}")`.
#[macro_export]
macro_rules! pointer_param {
    ($(#[$doc:meta])* $name:ident, $declaration:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $name {
            pub address: *mut std::ffi::c_void,
            pub arg: $crate::word::Arg,
        }

        impl $name {
            #[inline]
            pub fn address(&self) -> *mut std::ffi::c_void {
                self.address
            }

            #[inline]
            pub fn non_null(&self) -> weft_core::Result<*mut std::ffi::c_void> {
                if self.address.is_null() { Err(self.arg.null()) } else { Ok(self.address) }
            }

            /// Whether this is a pointer with a special meaning.
            #[inline]
            pub fn is(&self, special: $crate::constants::Constant) -> bool {
                special.matches(self.address as i64, self.arg.abi)
            }
        }

        impl $crate::param::Param for $name {
            type Width = $crate::word::AsPointer;

            fn declare(name: &str, _: $crate::abi::Form) -> String {
                $declaration.replace("{}", name)
            }

            #[inline]
            unsafe fn convert(word: i64, arg: $crate::word::Arg) -> weft_core::Result<Self> {
                Ok(Self { address: word as *mut std::ffi::c_void, arg })
            }
        }
    };
}

pointer_param!(
    /// An address that means nothing to MPI, or whose length another argument gives.
    Pointer,
    "void *{}"
);

pointer_param!(
    /// A `void **`, which the standard declares as `void *` to spare its callers a cast.
    OutPointer,
    "void *{}"
);

impl OutPointer {
    pub fn set<T>(&self, pointer: *mut T) -> Result<()> {
        // SAFETY: MPI defines this parameter as a `void **`. It is not null, and the write is
        // unaligned.
        unsafe { self.non_null()?.cast::<*mut c_void>().write_unaligned(pointer.cast()) };
        Ok(())
    }
}
