//! The protocol table of `weft info`: what the library's own table picks under these settings.

use std::fmt::Write as _;

use serde::Serialize;
use weft_protocol::{Message, SendMode, by_length};
use weft_settings::{Bytes, Settings, Value};
use weft_transport::net::FRAME_BYTES;
use weft_transport::{Advice, Capabilities, MemoryKind, Pieces, Rma, rdma, shm_capabilities};

/// One kind of message on one transport.
#[derive(Serialize)]
pub struct Row {
    transport: &'static str,
    message: &'static str,
    /// By rising length.
    protocols: Vec<Span>,
}

#[derive(Serialize)]
struct Span {
    protocol: String,
    /// The last span has no end.
    max_bytes: Option<usize>,
}

pub fn rows(settings: &Settings) -> Vec<Row> {
    let blocking = Message {
        kind: MemoryKind::Host,
        len: 0,
        is_contiguous: true,
        mode: SendMode::Blocking,
        has_credit: true,
        advice: Advice::READ,
    };
    let strided = Message { is_contiguous: false, ..blocking };
    let mut rows = Vec::new();
    let mut add = |transport, path, message, example| {
        let spans = by_length(&path, example).into_iter().map(|(lengths, protocol)| Span {
            protocol: format!("{protocol:?}"),
            max_bytes: Some(*lengths.end()).filter(|&end| end != usize::MAX),
        });
        rows.push(Row { transport, message, protocols: spans.collect() });
    };

    let transports = settings.general.transports;
    if transports.shm {
        let [own_cores, shared_cores] = [true, false]
            .map(|has_cores| shm_capabilities(settings.general.single_copy, has_cores));
        add("shm", own_cores, "blocking", blocking);
        add("shm", own_cores, "nonblocking", Message { mode: SendMode::Nonblocking, ..blocking });
        add("shm", own_cores, "noncontiguous", strided);
        add("shm", own_cores, "GPU memory", Message { kind: MemoryKind::Cuda, ..blocking });
        add("shm", shared_cores, "oversubscribed", blocking);
        let collective = Message { mode: SendMode::Collective, ..blocking };
        add("shm", shared_cores, "oversubscribed, in a collective", collective);
    }
    if transports.rdma {
        let path = Capabilities::new(FRAME_BYTES, rdma::eager_limit(&settings.rdma), Rma::Rdma);
        let advised = |advice| Message { advice, ..blocking };
        // An eager limit that is set takes the place of the measurements.
        if settings.rdma.rdma_eager_limit.is_some() {
            add("rdma", path, "contiguous", blocking);
        } else {
            let new = Advice { is_reused: false, ..Advice::READ };
            let pieces = Some(Pieces::new(1, 1, 1.0));
            add("rdma", path, "registering is faster", advised(Advice { pieces, ..new }));
            add("rdma", path, "copying is faster", advised(Advice { prefers_eager: true, ..new }));
        }
        add("rdma", path, "noncontiguous", strided);
    }
    if transports.ofi {
        let path = Capabilities::new(FRAME_BYTES, settings.ofi.ofi_eager_limit.0, Rma::Rdma);
        add("ofi", path, "contiguous", blocking);
        add("ofi", path, "noncontiguous", strided);
    }
    if transports.tcp {
        let path = Capabilities::new(FRAME_BYTES, settings.tcp.tcp_eager_limit.0, Rma::Tcp);
        add("tcp", path, "contiguous", blocking);
        add("tcp", path, "noncontiguous", strided);
    }
    rows
}

pub fn table(rows: &[Row]) -> String {
    let width = rows.iter().map(|row| row.message.len()).max().unwrap_or(0);
    let mut text = format!("TRANSPORT  {:width$}  PROTOCOL BY LENGTH IN BYTES\n", "MESSAGE");
    for Row { transport, message, protocols } in rows {
        let spans = protocols.iter().map(|Span { protocol, max_bytes }| match *max_bytes {
            Some(bytes) => format!("{protocol} to {}", Bytes(bytes).show()),
            None => format!("then {protocol}"),
        });
        let spans = spans.collect::<Vec<_>>().join(", ");
        let _ = writeln!(text, "{transport:9}  {message:width$}  {spans}");
    }
    text
}
