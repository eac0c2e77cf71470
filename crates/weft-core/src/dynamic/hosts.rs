//! A job on one host listens on no network. It starts to only when it connects to a job on another host.

use weft_transport::net::Reach;

use crate::Result;
use crate::comm::Comm;

/// Stands for a group that is on several hosts.
pub const SEVERAL_HOSTS: u64 = 0;

/// Equal in processes that have the same loopback interface.
pub fn this_host() -> u64 {
    weft_transport::host_id(0)
}

/// The one host that all of `comm` is on, or [`SEVERAL_HOSTS`]. Collective.
pub fn common_host(comm: &Comm) -> Result<u64> {
    let common = |a, b| if a == b { a } else { SEVERAL_HOSTS };
    comm.process().progress.block_on(comm.team().begin().allreduce_value(this_host(), common))
}

pub fn needs_network(ours: u64, theirs: u64) -> bool {
    ours != theirs || ours == SEVERAL_HOSTS
}

/// Makes all of `comm` reachable from other hosts, if `root` finds that `needed`. Collective. An
/// error in `needed` at any rank fails them all.
pub fn open_to_other_hosts(comm: &Comm, root: usize, needed: Result<bool>) -> Result<()> {
    let (process, exchange) = (comm.process(), comm.team().begin());
    process.progress.block_on(async {
        let mut needed = u8::from(exchange.agree(needed).await?);
        exchange.bcast_value(&mut needed, root).await?;
        if needed == 0 {
            return Ok(());
        }
        let contact = process
            .peers
            .open_network(Reach::Anywhere)
            .and_then(|()| process.peers.contact(process.me()));
        let contact = exchange.agree(contact).await?;
        // The contacts from the start of the job lack the new addresses, and any rank may be the
        // one that passes them on later.
        let contacts = exchange.allgather_vec(&contact).await?;
        exchange
            .agree(contacts.iter().try_for_each(|contact| process.peers.import(contact).map(drop)))
            .await
    })
}
