//! What carries a test's messages, and the settings that make it so.

use std::str::FromStr;

use anyhow::{Context, Error, Result};

use crate::lab::Driver;
use crate::libfabric::Provider;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    Shm,
    TwoCopy,
    Inbox,
    OneRing,
    Tcp,
    OneSocket,
    Mixed,
    InMemory,
    OneQueuePair,
    Connected,
    Lab(Driver),
    RxeConnected,
    Gpu,
    GpuTcp,
    GpuMixed,
    GpuInMemory,
    GpuConnected,
    Ofi(Provider),
    OfiMixed,
    GpuOfi,
}

impl Route {
    /// The routes on which every suitable test also runs with device buffers.
    pub const GPU: [Route; 5] =
        [Route::Gpu, Route::GpuTcp, Route::GpuMixed, Route::GpuInMemory, Route::GpuConnected];

    pub fn has_gpu(self) -> bool {
        self.without_gpu() != self
    }

    /// The route that has the same transport and no CUDA driver.
    pub fn without_gpu(self) -> Route {
        match self {
            Route::Gpu => Route::Shm,
            Route::GpuTcp => Route::Tcp,
            Route::GpuMixed => Route::Mixed,
            Route::GpuInMemory => Route::InMemory,
            Route::GpuConnected => Route::Connected,
            Route::GpuOfi => Route::Ofi(Provider::Efa),
            other => other,
        }
    }

    pub fn provider(self) -> Option<Provider> {
        match self.without_gpu() {
            Route::Ofi(provider) => Some(provider),
            Route::OfiMixed => Some(Provider::Cxi),
            _ => None,
        }
    }

    /// Installs what the route needs beside its settings, and gives the variables that lead to it.
    pub fn variables(self) -> Result<Vec<String>> {
        self.provider().map_or(Ok(Vec::new()), Provider::variables)
    }

    /// The route that has TCP where this one has libfabric.
    pub fn with_tcp_for_ofi(self) -> Option<Route> {
        match self {
            Route::Ofi(_) => Some(Route::Tcp),
            Route::OfiMixed => Some(Route::Mixed),
            Route::GpuOfi => Some(Route::GpuTcp),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Route::Shm => "shm",
            Route::TwoCopy => "two-copy",
            Route::Inbox => "inbox",
            Route::OneRing => "one-ring",
            Route::Tcp => "tcp",
            Route::OneSocket => "one-socket",
            Route::Mixed => "mixed",
            Route::InMemory => "in-memory",
            Route::OneQueuePair => "one-queue-pair",
            Route::Connected => "connected",
            Route::Lab(driver) => driver.name(),
            Route::RxeConnected => "rxe-connected",
            Route::Gpu => "gpu",
            Route::GpuTcp => "gpu-tcp",
            Route::GpuMixed => "gpu-mixed",
            Route::GpuInMemory => "gpu-in-memory",
            Route::GpuConnected => "gpu-connected",
            Route::Ofi(provider) => provider.route_name(),
            Route::OfiMixed => "ofi-mixed",
            Route::GpuOfi => "gpu-ofi",
        }
    }

    pub fn settings(self) -> &'static [&'static str] {
        match self {
            Route::Shm => &[],
            Route::TwoCopy => &["WEFT_SINGLE_COPY=off"],
            Route::Inbox => &["WEFT_SHM_RINGS=0"],
            Route::OneRing => &["WEFT_SHM_RINGS=1"],
            Route::Tcp => &["WEFT_TRANSPORTS=tcp"],
            Route::OneSocket => &["WEFT_TRANSPORTS=tcp", "WEFT_CONNECTIONS=1"],
            Route::Mixed => &["WEFT_TRANSPORTS=shm,tcp", "WEFT_PRETEND_HOSTS=2"],
            // With TCP ruled out, only RDMA can carry a message between the hosts.
            Route::InMemory | Route::Lab(_) => &["WEFT_TRANSPORTS=shm,rdma"],
            Route::OneQueuePair => &["WEFT_TRANSPORTS=shm,rdma", "WEFT_CONNECTIONS=1"],
            Route::Connected | Route::RxeConnected => {
                &["WEFT_TRANSPORTS=shm,rdma", "WEFT_DATAGRAMS=off"]
            }
            Route::Ofi(Provider::Verbs) => &["WEFT_TRANSPORTS=shm,ofi"],
            Route::Ofi(_) => &["WEFT_TRANSPORTS=ofi"],
            Route::OfiMixed => &["WEFT_TRANSPORTS=shm,ofi", "WEFT_PRETEND_HOSTS=2"],
            Route::Gpu
            | Route::GpuOfi
            | Route::GpuTcp
            | Route::GpuMixed
            | Route::GpuInMemory
            | Route::GpuConnected => self.without_gpu().settings(),
        }
    }

    pub fn lab_driver(self) -> Option<Driver> {
        match self {
            Route::Lab(driver) => Some(driver),
            Route::RxeConnected | Route::Ofi(Provider::Verbs) => Some(Driver::Rxe),
            _ => None,
        }
    }

    /// Whether it uses the verbs device in memory.
    pub fn is_in_memory(self) -> bool {
        matches!(self.without_gpu(), Route::InMemory | Route::OneQueuePair | Route::Connected)
    }

    /// Whether the ranks run on node1 and node2, which see only the variables that are sent there.
    pub fn has_two_hosts(self) -> bool {
        self.is_in_memory() || self.lab_driver().is_some()
    }

    /// `mpirun`'s arguments that send variables, written as `NAME=VALUE`, to the ranks' hosts.
    pub fn exports(self, variables: &[String]) -> Vec<&str> {
        let names = variables.iter().filter_map(|text| Some(text.split_once('=')?.0));
        names.filter(|_| self.has_two_hosts()).flat_map(|name| ["-x", name]).collect()
    }

    /// `mpirun`'s arguments that place the ranks evenly over the hosts.
    pub fn placement(self, ranks: u32) -> Vec<String> {
        let hosts = format!("node1:{},node2:{}", ranks.div_ceil(2), (ranks / 2).max(1));
        if self.has_two_hosts() { vec!["-host".to_owned(), hosts] } else { Vec::new() }
    }
}

impl FromStr for Route {
    type Err = Error;

    fn from_str(word: &str) -> Result<Route> {
        use Route::*;
        let local = [Shm, TwoCopy, Inbox, OneRing, Tcp, OneSocket, Mixed];
        let rdma = [InMemory, OneQueuePair, Connected, RxeConnected];
        let ofi = Provider::ALL.map(Ofi).into_iter().chain([OfiMixed, GpuOfi]);
        let mut routes = local
            .into_iter()
            .chain(rdma)
            .chain(Route::GPU)
            .chain(Driver::ALL.map(Route::Lab))
            .chain(ofi);
        routes.find(|route| route.name() == word).with_context(|| format!("no route `{word}`"))
    }
}
