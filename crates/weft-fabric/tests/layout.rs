//! Compares every bound structure and constant with libfabric's headers.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

const HEADERS: [&str; 6] = [
    "rdma/fabric.h",
    "rdma/fi_cm.h",
    "rdma/fi_domain.h",
    "rdma/fi_endpoint.h",
    "rdma/fi_errno.h",
    "rdma/fi_rma.h",
];

/// The system's headers, and those of libfabric 2 that `cargo xtask test --long` installs.
fn prefixes() -> Vec<PathBuf> {
    let is_installed = Path::new("/usr/include").join(HEADERS[0]).exists();
    if !is_installed {
        let message = "install libfabric-dev to check the libfabric binding";
        assert!(env::var("CI").as_deref() != Ok("true"), "{message}");
        eprintln!("skipped: {message}");
    }
    let newer = env::var_os("TEST_LIBFABRIC_HEADERS").map(PathBuf::from);
    is_installed.then(|| "/usr".into()).into_iter().chain(newer).collect()
}

/// The compiler's objections, if it has any.
fn objections(prefix: &Path, assumptions: &[(String, u64)]) -> Option<String> {
    let include = prefix.join("include");
    assert!(include.join(HEADERS[0]).exists(), "no headers in {}", include.display());
    let source = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
    std::fs::write(&source, weft_binding::probe(&HEADERS, assumptions)).unwrap();
    let mut compiler = Command::new("cc");
    let compiled = compiler.args(["-fsyntax-only", "-I"]).arg(include).arg(source.path()).output();
    let compiled = compiled.unwrap();
    (!compiled.status.success()).then(|| String::from_utf8_lossy(&compiled.stderr).into_owned())
}

#[test]
fn sizes_offsets_and_constants_match_the_headers() {
    for prefix in prefixes() {
        if let Some(text) = objections(&prefix, &weft_fabric::assumptions()) {
            panic!("under {}:\n{text}", prefix.display());
        }
    }
}

#[test]
fn each_assumption_is_refused_when_it_is_wrong() {
    let mut assumptions = weft_fabric::assumptions();
    assumptions.iter_mut().for_each(|(_, value)| *value ^= 1);
    for prefix in prefixes() {
        let text = objections(&prefix, &assumptions).unwrap();
        assert_eq!(text.matches("error:").count(), assumptions.len(), "{text}");
    }
}
