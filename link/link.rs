/// For build scripts: links a release build of the package with `text-order.ld`.
fn order_text() {
    const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../link/text-order.ld");
    println!("cargo::rerun-if-changed={SCRIPT}");
    let variable = |name| std::env::var(name).unwrap_or_default();
    // These two linkers do not know the script's `INSERT`.
    let linker = variable("CARGO_ENCODED_RUSTFLAGS") + &variable("RUSTC_LINKER");
    let is_unable = linker.contains("mold") || linker.contains("gold");
    // GNU ld takes minutes over the patterns, and only on x86-64 is lld Rust's default.
    let is_quick = variable("CARGO_CFG_TARGET_ARCH") == "x86_64" || linker.contains("lld");
    if variable("PROFILE") == "release" && is_quick && !is_unable {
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
