//! Merges the output of many ranks into one stream of whole lines. No byte is added or dropped.
//!
//! Text without a newline may be a prompt, so it is shown after a moment. Its rank then owns the
//! stream: the others wait until the line ends, or for a time-out.

use std::collections::BTreeMap;
use std::time::Duration;

/// How long a fragment waits for the rest of its line.
const PROMPT_DELAY: Duration = Duration::from_millis(50);
/// How long other ranks wait for an open line.
const OPEN_LINE_TIMEOUT: Duration = Duration::from_secs(2);
/// stdio empties a full buffer in multiples of this size, in the middle of a line. Such a fragment
/// is hardly a prompt, and its rest may be long in coming.
const STDIO_BLOCK: usize = 4096;
const STDIO_DELAY: Duration = Duration::from_secs(60);
const MAX_FRAGMENT_LEN: usize = 1 << 20;
const MAX_HELD: usize = 32 << 20;

#[derive(Debug, Default)]
struct Held {
    bytes: Vec<u8>,
    /// The length of the whole lines, which wait only for another source's open line.
    complete: usize,
    /// When the oldest of `bytes` came.
    since: Duration,
    cut_by_stdio: bool,
    ended: bool,
}

impl Held {
    fn due(&self) -> Duration {
        match self.bytes.len() {
            length if self.complete > 0 || length >= MAX_FRAGMENT_LEN => self.since,
            _ if self.cut_by_stdio => self.since + STDIO_DELAY,
            _ => self.since + PROMPT_DELAY,
        }
    }
}

/// Times are readings of any clock that never goes back.
#[derive(Debug)]
pub(super) struct Lines<S> {
    held: BTreeMap<S, Held>,
    /// The source whose line is partly shown.
    owner: Option<S>,
}

impl<S: Copy + Ord> Lines<S> {
    pub fn new() -> Self {
        Self { held: BTreeMap::new(), owner: None }
    }

    /// No bytes mean that `source` has ended. It wrote `written` of them; the rest are labels.
    pub fn push(&mut self, source: S, bytes: &[u8], written: usize, now: Duration) {
        let held =
            self.held.entry(source).or_insert_with(|| Held { since: now, ..Held::default() });
        held.ended = bytes.is_empty();
        held.cut_by_stdio = written.is_multiple_of(STDIO_BLOCK);
        if let Some(newline) = bytes.iter().rposition(|&byte| byte == b'\n') {
            held.complete = held.bytes.len() + newline + 1;
        } else if held.ended {
            held.complete = held.bytes.len();
        }
        held.bytes.extend_from_slice(bytes);
    }

    /// Takes what may be shown now.
    pub fn release(&mut self, now: Duration) -> Vec<u8> {
        let mut shown = Vec::new();
        if let Some(holder) = self.owner {
            self.continue_line(holder, now, &mut shown);
        }
        let overfull = self.held.values().map(|held| held.bytes.len()).sum::<usize>() > MAX_HELD;
        if self.owner.is_some() && !overfull && self.deadline().is_none_or(|due| now < due) {
            return shown;
        }
        self.owner = None;
        self.held.retain(|_, held| {
            if held.complete > 0 {
                shown.extend_from_slice(&held.bytes[..held.complete]);
                held.bytes.drain(..std::mem::take(&mut held.complete));
                held.since = now;
            }
            !held.bytes.is_empty()
        });
        self.owner =
            self.held.iter().find(|(_, held)| held.due() <= now).map(|(&source, _)| source);
        if let Some(holder) = self.owner {
            self.continue_line(holder, now, &mut shown);
        }
        shown
    }

    fn continue_line(&mut self, holder: S, now: Duration, shown: &mut Vec<u8>) {
        let Some(mut held) = self.held.remove(&holder) else { return };
        if held.complete == 0 && !held.ended {
            return shown.append(&mut held.bytes);
        }
        shown.extend(held.bytes.drain(..std::mem::take(&mut held.complete)));
        self.owner = None;
        self.held.insert(holder, Held { since: now, ..held });
    }

    /// When [`Lines::release`] will next have something, if nothing more is pushed.
    pub fn deadline(&self) -> Option<Duration> {
        let waiting = self.held.values().filter(|held| !held.bytes.is_empty());
        let due = waiting.map(Held::due).min()?;
        Some(if self.owner.is_some() { due + OPEN_LINE_TIMEOUT } else { due })
    }

    /// Takes all that is left.
    pub fn finish(&mut self, now: Duration) -> Vec<u8> {
        let mut shown = self.release(now);
        self.owner = None;
        shown.extend(self.release(now));
        shown.extend(std::mem::take(&mut self.held).into_values().flat_map(|held| held.bytes));
        shown
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn step(lines: &mut Lines<u8>, millis: u64, input: Option<(u8, &str)>) -> String {
        let now = Duration::from_millis(millis);
        if let Some((source, text)) = input {
            lines.push(source, text.as_bytes(), text.len(), now);
        }
        String::from_utf8(lines.release(now)).unwrap()
    }

    #[test]
    fn a_fragment_waits_for_its_line_while_others_pass() {
        let lines = &mut Lines::new();
        assert_eq!(step(lines, 0, Some((0, "one\ntw"))), "one\n");
        assert_eq!(step(lines, 1, Some((1, "other\n"))), "other\n");
        assert_eq!(step(lines, 2, Some((0, "o\n"))), "two\n");
        assert_eq!(lines.deadline(), None);
    }

    #[test]
    fn a_shown_fragment_owns_the_stream_until_its_line_ends() {
        let lines = &mut Lines::new();
        assert_eq!(step(lines, 0, Some((0, "working"))), "");
        assert_eq!(step(lines, 50, None), "working");
        assert_eq!(step(lines, 60, Some((1, "other\n"))), "");
        assert_eq!(step(lines, 70, Some((0, "..."))), "...");
        assert_eq!(step(lines, 900, Some((0, "done\nnext"))), "done\nother\n");
        assert_eq!(step(lines, 901, Some((0, ""))), "next");
    }

    #[test]
    fn an_unanswered_prompt_does_not_silence_the_others() {
        let lines = &mut Lines::new();
        step(lines, 0, Some((0, "n? ")));
        assert_eq!(step(lines, 50, None), "n? ");
        assert_eq!(step(lines, 100, Some((1, "other\n"))), "");
        assert_eq!(lines.deadline(), Some(Duration::from_millis(2100)));
        assert_eq!(step(lines, 2100, None), "other\n");
    }

    #[test]
    fn the_end_of_a_source_releases_the_stream() {
        let lines = &mut Lines::new();
        step(lines, 0, Some((0, "last")));
        assert_eq!(step(lines, 50, Some((1, "a"))), "last");
        assert_eq!(step(lines, 51, Some((1, "\n"))), "");
        assert_eq!(step(lines, 52, Some((0, ""))), "a\n");
    }

    #[test]
    fn the_tail_of_a_full_stdio_buffer_is_no_prompt() {
        let lines = &mut Lines::new();
        let block = "x".repeat(STDIO_BLOCK - 3) + "\nab";
        assert_eq!(step(lines, 0, Some((0, &block))).len(), STDIO_BLOCK - 2);
        assert_eq!(step(lines, 10_000, Some((1, "other\n"))), "other\n");
        assert_eq!(lines.finish(Duration::from_secs(11)), b"ab");
    }
}
