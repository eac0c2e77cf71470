//! The RDMA libraries, as the loader finds them.

use serde::{Deserialize, Serialize};

use super::tree::Tree;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Library {
    pub name: String,
    /// The file that was loaded, whose name ends with its release.
    pub path: Option<String>,
    /// The loader's error, if it failed.
    pub error: Option<String>,
}

pub fn load() -> Vec<Library> {
    ["libibverbs.so.1", "librdmacm.so.1"].into_iter().map(load_one).collect()
}

fn load_one(name: &str) -> Library {
    // SAFETY: the libraries' initialisers have no preconditions. They are never unloaded.
    let loaded = unsafe { libloading::Library::new(name) }.map(std::mem::forget);
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let path = maps
        .lines()
        .find(|line| line.contains(name))
        .and_then(|line| Some(&line[line.find('/')?..]));
    Library {
        name: name.to_owned(),
        path: path.map(str::to_owned),
        error: loaded.err().map(|error| error.to_string()),
    }
}

pub fn verbs_have_dma_buf() -> bool {
    // SAFETY: `load` has run the library's initialisers already, and the symbol is not used.
    unsafe {
        libloading::Library::new("libibverbs.so.1")
            .is_ok_and(|library| library.get::<*const ()>(b"ibv_reg_dmabuf_mr").is_ok())
    }
}

pub fn providers(root: &Tree) -> Vec<String> {
    let files = root.at("etc/libibverbs.d").names();
    files.iter().filter_map(|file| Some(file.strip_suffix(".driver")?.to_owned())).collect()
}
