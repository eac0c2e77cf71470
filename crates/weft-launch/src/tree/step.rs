//! How the hosts of one Slurm step share the standard output of its `srun`.
//!
//! A job may make only so many steps, and each is work for Slurm's controller, so one step starts
//! a relay on many hosts. `srun` copies its input to them all, and each passes over what is for
//! others. It merges their output by lines, so each sends its bytes as lines that name it.

use std::fmt::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

/// What a site's prolog prints has no such mark, and is skipped.
const MARK: &str = "weft-from=";
/// Slurm cuts a line of 1,024 bytes. This leaves room for the longest name.
const BYTES_IN_A_LINE: usize = 510;

pub(super) fn encode(host: &str, bytes: &[u8]) -> String {
    let mut lines = String::new();
    for piece in bytes.chunks(BYTES_IN_A_LINE) {
        let _ = writeln!(lines, "{MARK}{host} {}", STANDARD.encode(piece));
    }
    lines
}

/// The host that a line is from, and its bytes unless they are damaged.
pub(super) fn decode(line: &str) -> Option<(&str, Option<Vec<u8>>)> {
    let (host, text) = line.split_once(MARK)?.1.split_once(' ')?;
    Some((host, STANDARD.decode(text).ok()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_come_back_from_lines_that_slurm_keeps_whole() {
        let (host, bytes) = ("n".repeat(320), Vec::from_iter((0..=255).cycle().take(5000)));
        let mut read = Vec::new();
        for line in encode(&host, &bytes).lines() {
            assert!(line.len() + 1 < 1024);
            let (from, piece) = decode(line).unwrap();
            assert_eq!(from, host);
            read.extend(piece.unwrap());
        }
        assert_eq!(read, bytes);
    }
}
