//! Compares every declaration with the installed C headers.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use super::{cm, ibv};

pub struct Structure {
    pub name: &'static str,
    /// `None` where only the first fields are declared.
    pub size: Option<usize>,
    /// Name, offset and size.
    pub fields: Vec<(&'static str, usize, usize)>,
}

/// C expressions, each with the value that the Rust side assumes.
fn assumptions() -> Vec<(String, usize)> {
    let constants = ibv::CONSTANTS.iter().chain(cm::CONSTANTS);
    let mut all: Vec<_> = constants.map(|&(name, value)| (name.to_owned(), value)).collect();
    for Structure { name, size, fields } in ibv::structures().into_iter().chain(cm::structures()) {
        all.extend(size.map(|size| (format!("sizeof(struct {name})"), size)));
        for (field, offset, size) in fields.into_iter().filter(|field| !field.0.starts_with('_')) {
            all.push((format!("offsetof(struct {name}, {field})"), offset));
            all.push((format!("sizeof(((struct {name} *)0)->{field})"), size));
        }
    }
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
    let mut probe = "#include <stddef.h>\n#include <rdma/rdma_cma.h>\n".to_owned();
    for (expression, value) in assumptions() {
        writeln!(probe, "_Static_assert(({expression}) == {value}, \"{expression}\");").unwrap();
    }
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
