fn main() {
    println!("cargo::rerun-if-changed=src/head/mpir.c");
    // A debugger reads the layout of the table from the debug information.
    let here = format!("-fdebug-prefix-map={}=.", env!("CARGO_MANIFEST_DIR"));
    let mut build = cc::Build::new();
    build.file("src/head/mpir.c").debug(true).opt_level(0).flag("-gdwarf-4").flag(here);
    build.compile("mpir");
}
