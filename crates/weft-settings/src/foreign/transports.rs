//! Open MPI's `btl` and `pml` lists, and the like of other MPIs.

use crate::selection::split_list;
use crate::value::Transports;

const SHARED_MEMORY: &[&str] = &["vader", "sm", "smcuda"];
const RDMA: &[&str] = &["openib", "uct", "ofi", "usnic", "udapl", "ugni", "portals4"];

/// Whether a `pml` list asks for a layer that brings its own networks, as UCX does. The `btl` list
/// beside it only keeps Open MPI from opening them twice.
pub fn bypasses_btl(pml: &str) -> bool {
    let (excludes, names) = split_list(pml);
    excludes == names.contains(&"ob1")
}

/// `None` for a list that leaves the choice of network to another layer.
pub fn of_btl(btl: &str) -> Result<Option<Transports>, String> {
    let (excludes, names) = split_list(btl);
    let has = |group: &[&str]| names.iter().any(|name| group.contains(name));
    if excludes {
        // `^openib` makes way for UCX, so no list of this kind turns RDMA off.
        let (shm, tcp) = (!has(&["vader", "sm"]), !has(&["tcp"]));
        let (leaves_all, leaves_nothing) = (shm && tcp, !shm && !tcp && has(RDMA));
        let wanted = Transports { shm, rdma: true, ofi: false, tcp };
        return Ok((!(leaves_all || leaves_nothing)).then_some(wanted));
    }
    let is_known = |name| [SHARED_MEMORY, RDMA, &["tcp", "self"]].iter().any(|g| g.contains(name));
    if let Some(name) = names.iter().find(|&name| !is_known(name)) {
        return Err(format!("`{name}` is none of openib, vader, sm, tcp and self"));
    }
    let (shm, rdma, tcp) = (has(SHARED_MEMORY), has(RDMA), has(&["tcp"]));
    let wanted = Transports { shm, rdma, ofi: false, tcp };
    Ok((wanted.rdma || wanted.tcp).then_some(wanted))
}

/// Whether TCP is the only network in a list of UCX's transports, of libfabric's providers or of
/// Intel MPI's fabrics.
pub fn allows_only_tcp(list: &str) -> bool {
    const LOCAL: [&str; 10] =
        ["self", "sm", "shm", "mm", "posix", "sysv", "cma", "knem", "xpmem", "ofi_rxm"];
    const FOR_GPUS: [&str; 5] = ["cuda", "cuda_copy", "cuda_ipc", "gdr_copy", "rocm"];
    let list = list.replace([':', ';'], ",");
    let (excludes, mut names) = split_list(&list);
    if excludes {
        return names.contains(&"ib") && !names.contains(&"tcp");
    }
    names.retain(|name| !LOCAL.contains(name) && !FOR_GPUS.contains(name));
    !names.is_empty() && names.iter().all(|name| matches!(*name, "tcp" | "sockets"))
}
