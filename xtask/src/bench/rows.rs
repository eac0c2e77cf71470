//! The rows of the comparison.

/// How a job is launched. Rows with the same setting share a launch.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Setting {
    pub ranks: u32,
    pub tcp: bool,
}

pub struct Row {
    /// What `--only` calls it.
    pub name: &'static str,
    pub title: &'static str,
    pub setting: Setting,
    /// The argument for bench/c. With none, the row is the time that the whole job takes.
    pub kernel: Option<&'static str>,
}

impl Row {
    /// Whether it times messages, and so counts in the mean.
    pub fn is_data_path(&self) -> bool {
        self.kernel.is_some() && !["memory", "cache-line", "memcpy", "file"].contains(&self.name)
    }
}

const PAIR: Setting = Setting { ranks: 2, tcp: false };
const TCP: Setting = Setting { ranks: 2, tcp: true };
const OVERSUBSCRIBED: Setting = Setting { ranks: 16, tcp: false };

const fn row(
    name: &'static str,
    setting: Setting,
    kernel: &'static str,
    title: &'static str,
) -> Row {
    Row { name, title, setting, kernel: Some(kernel) }
}

/// With `--ofi`: latency, message rate and bandwidth.
pub const OFI_ROWS: &[Row] = &[
    row("pingpong-8", PAIR, "pingpong:8", "ping-pong 8 B, one way"),
    row("pingpong-1k", PAIR, "pingpong:1024", "ping-pong 1 KiB"),
    row("pingpong-32k", PAIR, "touched:32768", "ping-pong 32 KiB, written and read"),
    row("pingpong-1m", PAIR, "touched:1048576", "ping-pong 1 MiB, written and read"),
    row("rate", PAIR, "rate:8", "8 B messages, 64 in flight, each"),
    row("stream-64k", PAIR, "stream:65536", "64 KiB messages, 4 in flight, each"),
    row("stream-4m", PAIR, "stream:4194304", "4 MiB messages, 4 in flight, each"),
];

// `memory` comes before the rows that would swell it.
pub const ROWS: &[Row] = &[
    row("memory", PAIR, "memory", "resident memory of a rank (MB)"),
    row("cache-line", PAIR, "cache_line:8", "one cache line between the cores, no MPI call"),
    row("pingpong-8", PAIR, "pingpong:8", "ping-pong 8 B, one way"),
    row("pingpong-1k", PAIR, "pingpong:1024", "ping-pong 1 KiB"),
    row("pingpong-32k", PAIR, "touched:32768", "ping-pong 32 KiB, written and read"),
    row("pingpong-1m", PAIR, "touched:1048576", "ping-pong 1 MiB, written and read"),
    row("pingpong-16m", PAIR, "pingpong:16777216", "ping-pong 16 MiB"),
    row("memcpy", PAIR, "copy:16777216", "memcpy of 16 MiB, no MPI call"),
    row("rate", PAIR, "rate:8", "8 B messages, 64 in flight, each"),
    row("barrier", PAIR, "barrier:8", "barrier"),
    row("allreduce-8", PAIR, "allreduce:8", "allreduce 8 B"),
    row("allreduce-1m", PAIR, "allreduce:1048576", "allreduce 1 MiB of doubles"),
    row("bcast", PAIR, "bcast:1048576", "bcast 1 MiB"),
    row("alltoall", PAIR, "alltoall:65536", "alltoall 64 KiB"),
    row("strided", PAIR, "strided:65536", "sendrecv of 65,536 doubles at stride 2"),
    row("reverse", PAIR, "reverse:10000", "10,000 tags received in reverse order"),
    row("fetch-add", PAIR, "fetch_and_op_flush_allocated:8", "fetch-and-add with flush"),
    row(
        "file",
        PAIR,
        "interleaved_all:4194304",
        "collective write and read of 4 MiB each, interleaved by 64 B",
    ),
    row("tcp-8", TCP, "pingpong:8", "TCP loopback ping-pong 8 B"),
    row("tcp-1m", TCP, "touched:1048576", "TCP loopback 1 MiB, written and read"),
    row("tcp-rate", TCP, "rate:8", "TCP loopback 8 B, 64 in flight, each"),
    row("oversubscribed-allreduce", OVERSUBSCRIBED, "allreduce:8", "16 ranks, allreduce 8 B"),
    row("oversubscribed-alltoall", OVERSUBSCRIBED, "alltoall:65536", "16 ranks, alltoall 64 KiB"),
    Row { name: "start-2", title: "start to exit, 2 ranks (ms)", setting: PAIR, kernel: None },
    Row {
        name: "start-16",
        title: "start to exit, 16 ranks (ms)",
        setting: OVERSUBSCRIBED,
        kernel: None,
    },
];
