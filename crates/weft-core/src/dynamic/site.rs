//! A job on one host listens on no network. It starts to only when it meets a job elsewhere.

use weft_transport::net::Reach;

use crate::Result;
use crate::comm::Comm;

/// Stands for a group that is on several machines.
pub const SPREAD: u64 = 0;

/// Equal in processes that have the same loopback interface.
pub fn this_machine() -> u64 {
    weft_transport::host_id(0)
}

/// The one machine that all of `comm` is on, or [`SPREAD`]. Collective.
pub fn site_of(comm: &Comm) -> Result<u64> {
    let common = |a, b| if a == b { a } else { SPREAD };
    comm.process().progress.block_on(comm.team().begin().allreduce_value(this_machine(), common))
}

pub fn are_apart(ours: u64, theirs: u64) -> bool {
    ours != theirs || ours == SPREAD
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
            .agree(contacts.iter().try_for_each(|contact| process.peers.meet(contact).map(drop)))
            .await
    })
}
