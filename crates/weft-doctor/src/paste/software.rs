//! Which libraries a report comes from.

use serde::{Serialize, Serializer};

use super::text::Text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Software {
    OpenMpi,
    Mvapich,
    /// Also Intel MPI and Cray MPICH, which print the same errors and take libfabric's settings.
    Mpich,
    Ucx,
    Nccl,
    Weft,
}

impl Software {
    pub fn name(self) -> &'static str {
        match self {
            Self::OpenMpi => "Open MPI",
            Self::Mvapich => "MVAPICH",
            Self::Mpich => "MPICH",
            Self::Ucx => "UCX",
            Self::Nccl => "NCCL",
            Self::Weft => "Weft",
        }
    }

    fn marks(self) -> &'static [&'static str] {
        match self {
            Self::OpenMpi => &[
                "Open MPI",
                "OpenFabrics",
                "btl_openib",
                "-mca btl",
                "-mca pml",
                "pml_ucx",
                "OMPI_",
                "errno says",
                "status number",
            ],
            Self::Mvapich => &[
                "MVAPICH",
                "MV2_",
                "mpirun_rsh",
                "mpi_rank_",
                "rdma_open_hca",
                "rdma_iba_",
                "MPIDI_CH3I_RDMA",
                "channels/mrail",
            ],
            Self::Mpich => &[
                "MPICH",
                "MPIR_Init_thread",
                "MPII_Init_thread",
                "MPIDI_",
                "Intel MPI",
                "MPI startup():",
                "ofi_init.",
                "I_MPI_",
                "libfabric",
            ],
            Self::Ucx => &[
                "UCX ERROR",
                "UCX WARN",
                "UCX DIAG",
                "UCX function",
                "UCX_",
                "pml_ucx",
                "libucs",
                "ib_mlx5_log.c",
                "ud_ep.c",
                "rc_verbs_",
            ],
            Self::Nccl => &[
                "NCCL WARN",
                "NCCL INFO",
                "NCCL error",
                "NCCL_",
                "NET/IB",
                "ncclSystemError",
                "ncclRemoteError",
            ],
            Self::Weft => &["WEFT_", "weft doctor", "TCP, not RDMA"],
        }
    }

    pub(super) fn find(text: &Text) -> Vec<Self> {
        let all = [Self::OpenMpi, Self::Mvapich, Self::Mpich, Self::Ucx, Self::Nccl, Self::Weft];
        let mut found: Vec<_> =
            all.into_iter().filter(|one| text.any(one.marks()).is_some()).collect();
        // MVAPICH 2 has MPICH's error stacks, but takes none of libfabric's settings.
        if found.contains(&Self::Mvapich) && text.any(&["MPIDI_OFI", "libfabric"]).is_none() {
            found.retain(|&one| one != Self::Mpich);
        }
        found
    }
}

impl Serialize for Software {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
