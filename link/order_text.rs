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
