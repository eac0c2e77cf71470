//! Compares every declaration with the installed C headers.

use std::path::Path;
use std::process::Command;

use super::{cm, ibv};

fn assumptions() -> Vec<(String, u64)> {
    let mut all = weft_binding::assumptions(ibv::CONSTANTS, ibv::structures());
    all.extend(weft_binding::assumptions(cm::CONSTANTS, cm::structures()));
    // This one grows with new releases, and the caller allocates it.
    all.push((format!("sizeof(struct ibv_port_attr) <= {}", size_of::<ibv::ibv_port_attr>()), 1));
    all
}

fn headers_are_installed() -> bool {
    let headers = ["/usr/include/infiniband/verbs.h", "/usr/include/rdma/rdma_cma.h"];
    let installed = headers.iter().all(|header| Path::new(header).exists());
    if !installed {
        let message = "install libibverbs-dev and librdmacm-dev to check the verbs binding";
        assert!(std::env::var("CI").as_deref() != Ok("true"), "{message}");
        eprintln!("skipped: {message}");
    }
    installed
}

#[test]
fn sizes_offsets_and_constants_match_the_headers() {
    if !headers_are_installed() {
        return;
    }
    let probe = weft_binding::probe(&["rdma/rdma_cma.h"], &assumptions());
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("probe.c");
    std::fs::write(&source, probe).unwrap();
    let compiled = Command::new("cc").arg("-fsyntax-only").arg(source).output().unwrap();
    assert!(compiled.status.success(), "{}", String::from_utf8_lossy(&compiled.stderr));
}

#[test]
fn the_libraries_export_every_function() {
    if headers_are_installed() {
        assert_eq!(ibv::Ibv::get().err(), None);
        assert_eq!(cm::Cm::get().err(), None);
    }
}
