//! Exporting functions that no declaration in `api` yields.

/// Exports one function under several names.
#[macro_export]
macro_rules! export_as {
    ([$($symbol:expr),* $(,)?] $parameters:tt -> $result:ty $body:block) => {$(
        const _: () = {
            #[unsafe(export_name = $symbol)]
            unsafe extern "C" fn exported $parameters -> $result $body
        };
    )*};
}
