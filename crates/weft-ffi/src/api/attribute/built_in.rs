//! `MPI_COMM_DUP_FN` and its kin, for the ABIs in which they are functions and not constants.

/// Exports callbacks that copy an attribute's value, that copy nothing, and that delete nothing.
/// None reads the object's handle, so its type does not matter.
#[macro_export]
macro_rules! export_attribute_callbacks {
    (duplicate: $duplicate:tt, skip: $skip:tt, delete: $delete:tt) => {
        $crate::export_as!($duplicate
            (_: usize, _: i32, _: usize, value: usize, copy: *mut usize, flag: *mut i32) -> i32 {
                // SAFETY: a copy callback is given room for both results.
                unsafe { (*copy, *flag) = (value, 1) };
                0
            });
        $crate::export_as!($skip
            (_: usize, _: i32, _: usize, _: usize, _: usize, flag: *mut i32) -> i32 {
                // SAFETY: a copy callback is given room for the flag.
                unsafe { *flag = 0 };
                0
            });
        $crate::export_as!($delete (_: usize, _: i32, _: usize, _: usize) -> i32 { 0 });
    };
}
