//! The statuses of failed work completions (`ibv_wc_status`), in every program's words.

use std::ops::Range;

use super::text::Text;

/// Bounds the work on a log in which every rank has failed.
const MAX_MENTIONS: usize = 10_000;

/// The number; the syndrome by which mlx5 knows it; and its names in verbs.h, in
/// `ibv_wc_status_str`, in UCX and in Open MPI's advice.
const STATUSES: [(u32, &str, &[&str]); 16] = [
    (1, "01", &["IBV_WC_LOC_LEN_ERR", "local length error", "Local length on"]),
    (2, "02", &["IBV_WC_LOC_QP_OP_ERR", "local QP operation error", "Local QP operation on"]),
    (4, "04", &["IBV_WC_LOC_PROT_ERR", "local protection error", "Local protection on"]),
    (5, "05", &["IBV_WC_WR_FLUSH_ERR", "Work Request Flushed", "WR flushed"]),
    (
        6,
        "06",
        &["IBV_WC_MW_BIND_ERR", "memory management operation error", "Memory window bind on"],
    ),
    (7, "10", &["IBV_WC_BAD_RESP_ERR", "bad response error", "Bad response on mlx"]),
    (8, "11", &["IBV_WC_LOC_ACCESS_ERR", "local access error", "Local access on mlx"]),
    (9, "12", &["IBV_WC_REM_INV_REQ_ERR", "remote invalid request error", "Invalid request on"]),
    (10, "13", &["IBV_WC_REM_ACCESS_ERR", "remote access error", "Remote access on"]),
    (11, "14", &["IBV_WC_REM_OP_ERR", "remote operation error", "Remote QP on"]),
    (
        12,
        "15",
        &[
            "IBV_WC_RETRY_EXC_ERR",
            "transport retry count",
            "InfiniBand retry count between two MPI processes",
        ],
    ),
    (
        13,
        "16",
        &[
            "IBV_WC_RNR_RETRY_EXC_ERR",
            "RNR retry count",
            "Receive-no-ready retry count",
            "receiver not ready retry count",
        ],
    ),
    (16, "22", &["IBV_WC_REM_ABORT_ERR"]),
    (19, "", &["IBV_WC_FATAL_ERR"]),
    (20, "", &["IBV_WC_RESP_TIMEOUT_ERR", "response timeout error"]),
    (21, "", &["IBV_WC_GENERAL_ERR"]),
];

/// What stands before and after a status that is given as a number.
const NUMBERED: [(&str, &str); 7] = [
    // Open MPI
    ("status number", "for"),
    ("verbs status", ""),
    // MVAPICH, and NCCL up to 2.9
    ("completion with error", ""),
    ("wc.status=", ""),
    // Later NCCL
    ("with error", ", opcode"),
    ("with status=", "opcode"),
    // perftest
    ("Failed status", ": wr_id"),
];

/// mlx5's provider prints a failed completion's 64 bytes after this. Byte 55 is the syndrome.
const DUMP: &str = "got completion with error:";

/// Each status that the report has, with the evidence for it.
pub fn read(text: &Text) -> Vec<(u32, String)> {
    let all = text.all();
    let mut found: Vec<(u32, String)> = Vec::new();
    let mut note = |status: u32, evidence: String| {
        let is_failure = STATUSES.iter().any(|&(known, ..)| known == status);
        if is_failure && found.iter().all(|&(known, _)| known != status) {
            found.push((status, evidence));
        }
    };
    let after = |phrase| {
        let rest = move |at: Range<usize>| all.part(at.end..at.end + 200);
        all.find_all(phrase).into_iter().take(MAX_MENTIONS).map(rest)
    };
    for (status, _, names) in STATUSES {
        let in_weft = weft_verbs::Status(status).to_string();
        if let Some(name) = text.any(&[names, &[&in_weft]].concat()) {
            note(status, format!("\"{name}\""));
        }
    }
    for (before, behind) in NUMBERED {
        for rest in after(before) {
            let tail = rest.part(rest.digits(10).len()..usize::MAX);
            if let Some(status) = rest.number().filter(|_| tail.starts_with(behind)) {
                let space = if before.ends_with('=') { "" } else { " " };
                note(status, format!("\"{before}{space}{status}\""));
            }
        }
    }
    for dump in after(DUMP) {
        let syndrome = dump.leading(|c| c.is_ascii_hexdigit()).as_str().get(110..112);
        if let Some((status, syndrome, _)) = STATUSES.iter().find(|it| Some(it.1) == syndrome) {
            note(*status, format!("the dump has the syndrome 0x{syndrome}"));
        }
    }
    found
}
