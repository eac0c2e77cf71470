/// For build scripts: links a release build of the package with `text-order.ld`.
fn order_text() {
    const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../link/text-order.ld");
    println!("cargo::rerun-if-changed={SCRIPT}");
    let variable = |name| std::env::var(name).unwrap_or_default();
    // These two linkers do not know the script's `INSERT`.
    let linker = variable("CARGO_ENCODED_RUSTFLAGS") + &variable("RUSTC_LINKER");
    if variable("PROFILE") == "release" && !linker.contains("mold") && !linker.contains("gold") {
        println!("cargo::rustc-link-arg=-T{SCRIPT}");
    }
}

/// For the build script of an MPI library.
#[allow(dead_code, reason = "other packages include this file too")]
fn link_mpi_library(soname: &str) {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{soname}");
    // The service thread and the exit handlers must not outlive their code after a `dlclose`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // Each new thread would call this, which waits for the loader's lock. A program holds that lock
    // if it calls MPI from a constructor under `dlopen`. With the symbol hidden, Rust uses
    // `pthread_key_create`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,--wrap=__cxa_thread_atexit_impl");
    order_text();
}
