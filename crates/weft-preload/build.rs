fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // If the process has to start again, no other library's constructor should have run.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,initfirst");
    order_text();
}

include!("../../link/link.rs");
