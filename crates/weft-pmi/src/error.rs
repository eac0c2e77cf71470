use std::io;

/// Why a rank could not get what it needed from its launcher.
#[derive(Debug, thiserror::Error)]
pub enum PmiError {
    #[error("the launcher set {name} to `{value}`, which is not usable")]
    Variable { name: &'static str, value: String },
    #[error(
        "{evidence} says that this process is one of several, but it has no channel to its \
         launcher: {fix}"
    )]
    NoChannel { evidence: String, fix: &'static str },
    #[error(
        "the launcher offers PMIx, but {0}\n  \
         fix      put the launcher's libpmix.so.2 in LD_LIBRARY_PATH, or use `srun --mpi=pmi2` \
         or Weft's mpirun"
    )]
    NoPmix(String),
    #[error("lost the connection to the launcher: {}", weft_limits::explain(.0))]
    Lost(#[from] io::Error),
    #[error("the launcher answered `{answer}` to `{request}`")]
    Unexpected { request: String, answer: String },
    #[error("no rank has published `{0}`")]
    Missing(String),
    #[error("{0}")]
    Refused(String),
}
