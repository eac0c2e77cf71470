//! `cargo xtask bench --ofi`: every MPI on one provider of one libfabric.

use anyhow::{Result, ensure};

use super::Contender;
use crate::libfabric;
use crate::mpi::{Mpi, Peer};

/// The traffic that shows who carries the data, and the least that it moves.
const TRACED_KERNEL: &str = "stream:1048576";
const TRACED_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Provider {
    Tcp,
    /// `tcp;ofi_rxm`
    Rxm,
}

impl Provider {
    /// Puts an MPI on this provider. `peer` is absent for Weft.
    pub fn under(self, mpi: Mpi, peer: Option<Peer>) -> Result<Mpi> {
        if self == Provider::Tcp && peer == Some(Peer::OpenMpi) {
            // Its endpoint on the bare provider fails in `fi_enable`.
            return Provider::Rxm.under(mpi.named("Open MPI (rxm)"), peer);
        }
        let name = match self {
            Provider::Tcp => "tcp",
            Provider::Rxm => "tcp;ofi_rxm",
        };
        let own: &[&str] = match peer {
            None => &["WEFT_TRANSPORTS=ofi"],
            Some(Peer::OpenMpi) => &["OMPI_MCA_pml=cm", "OMPI_MCA_mtl=ofi", "OMPI_MCA_btl=self"],
            Some(Peer::Mpich | Peer::Mvapich) => {
                &["MPIR_CVAR_NOLOCAL=1", "MPIR_CVAR_CH4_NETMOD=ofi"]
            }
            Some(Peer::Intel) => &["I_MPI_FABRICS=ofi"],
        };
        // Each peer brings a libfabric of its own, and Intel MPI its own providers too.
        let folder = libfabric::conda_forge_folder()?;
        let library = folder.join("libfabric.so.1");
        Ok(mpi.with_variables(own).with_variables([
            format!("LD_PRELOAD={}", library.display()),
            format!("I_MPI_OFI_LIBRARY={}", library.display()),
            format!("FI_PROVIDER_PATH={}", folder.display()),
            format!("FI_PROVIDER={name}"),
            "FI_TCP_IFACE=lo".to_owned(),
            format!("OMPI_MCA_opal_common_ofi_provider_include={name}"),
        ]))
    }
}

/// Fails unless libfabric's own trace shows that it was given the messages.
pub fn check(contender: &Contender) -> Result<()> {
    let job = contender.mpi.launch(2).assign(["FI_HOOK=trace", "FI_LOG_LEVEL=trace"]);
    let outcome = job.arg(&contender.program).args(["0.001", TRACED_KERNEL]).limit(60).run()?;
    let name = contender.mpi.name;
    ensure!(outcome.status == 0, "{name} does not run on the provider: {outcome}");
    let (provider, bytes) = transmitted(&outcome.stderr);
    ensure!(bytes >= TRACED_BYTES, "{name} gave libfabric only {bytes} bytes");
    eprintln!("{name} sends through libfabric's {provider}");
    Ok(())
}

/// The provider that a trace names, and the bytes of its sends, reads and writes.
fn transmitted(trace: &str) -> (&str, u64) {
    let calls = trace.lines().filter_map(|line| {
        let (origin, call) = line.split_once(":ep_data:trace_")?;
        let (function, arguments) = call.split_once("()")?;
        let length = arguments.split_once(" len ")?.1.split(' ').next()?.parse::<u64>().ok()?;
        (!function.contains("recv")).then_some((origin.rsplit(':').next()?, length))
    });
    calls.fold(("", 0), |(_, sum), (provider, length)| (provider, sum + length))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn posted_receives_and_completions_are_not_traffic() {
        let trace = "libfabric:8:1::tcp:ep_data:trace_tsend():1<trace> buf 0x1 len 40 addr 1\n\
                     libfabric:8:1::tcp:ep_data:trace_trecv():2<trace> buf 0x2 len 500 addr 1\n\
                     libfabric:8:1::tcp:cq:trace_cq_read():3<trace> ctx 0x3 flags 0x8 len 40 buf\n\
                     libfabric:8:1::tcp:ep_data:trace_read():4<trace> buf 0x4 len 2 addr 1\n";
        assert_eq!(transmitted(trace), ("tcp", 42));
    }
}
