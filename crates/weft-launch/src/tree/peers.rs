//! The agents or relays that one connection leads to, and the state of each. No I/O.

use std::collections::BTreeMap;
use std::io;

use super::inbox::{Inbox, malformed};
use super::step;
use crate::wire::{BANNER, Up, VERSION};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Stage {
    #[default]
    Connecting,
    Connected,
    /// It is done, has timed out or was abandoned.
    Closed,
}

#[derive(Debug)]
pub(crate) enum PeerError {
    OtherVersion { host: String, version: String },
    Malformed { host: String, error: io::Error },
}

#[derive(Default)]
struct Peer {
    stage: Stage,
    inbox: Inbox,
    /// The heartbeat at which it last sent something.
    last_received: u32,
    /// As the head was last told.
    is_silent: bool,
}

/// By the names of their hosts. Only a [`step`] has several.
pub(crate) struct Peers {
    ends: BTreeMap<String, Peer>,
    pub is_step: bool,
}

impl Peers {
    pub fn new<'a>(hosts: impl IntoIterator<Item = &'a str>, is_step: bool) -> Self {
        let ends = hosts.into_iter().map(|host| (host.to_owned(), Peer::default())).collect();
        Self { ends, is_step }
    }

    pub fn hosts_at(&self, stage: Stage) -> Vec<&str> {
        self.ends.iter().filter(|(_, end)| end.stage == stage).map(|(host, _)| &**host).collect()
    }

    pub fn any_at(&self, stage: Stage) -> bool {
        self.ends.values().any(|end| end.stage == stage)
    }

    pub fn are_all_closed(&self) -> bool {
        self.ends.values().all(|end| end.stage == Stage::Closed)
    }

    /// Moves the messages in `inbox`, which have come at this `heartbeat`, to `messages`.
    pub fn read(
        &mut self,
        inbox: &mut Inbox,
        heartbeat: u32,
        messages: &mut Vec<Up>,
    ) -> Result<(), PeerError> {
        if !self.is_step {
            let bytes = inbox.unread().drain(..);
            let mut only = self.ends.iter_mut().filter(|_| bytes.len() > 0);
            return only
                .try_for_each(|(host, end)| end.read(host, bytes.as_slice(), heartbeat, messages));
        }
        while let Some(line) = inbox.next_line() {
            let Some((host, bytes)) = step::decode(&line) else { continue };
            let (Some(end), Some(bytes)) = (self.ends.get_mut(host), bytes) else {
                return Err(PeerError::Malformed { host: host.to_owned(), error: malformed() });
            };
            end.read(host, &bytes, heartbeat, messages)?;
        }
        Ok(())
    }

    pub fn abandon_connecting(&mut self) {
        let waiting = self.ends.values_mut().filter(|end| end.stage == Stage::Connecting);
        waiting.for_each(|end| end.stage = Stage::Closed);
    }

    /// The hosts that have now sent nothing since before `heartbeat`, with true, and those that
    /// have resumed after that, with false.
    pub fn changes_of_silence(&mut self, heartbeat: u32) -> impl Iterator<Item = (&str, bool)> {
        self.ends.iter_mut().filter_map(move |(host, end)| {
            let is_silent =
                end.last_received < heartbeat && (end.stage == Stage::Connected || end.is_silent);
            let was_silent = std::mem::replace(&mut end.is_silent, is_silent);
            (is_silent != was_silent).then_some((&**host, is_silent))
        })
    }

    /// Times out those that have sent nothing since before `heartbeat`, and returns their hosts.
    pub fn time_out_silent(&mut self, heartbeat: u32) -> Vec<&str> {
        let mut silent = Vec::new();
        for (host, end) in &mut self.ends {
            if end.stage == Stage::Connected && end.last_received < heartbeat {
                end.stage = Stage::Closed;
                silent.push(&**host);
            }
        }
        silent
    }
}

impl Peer {
    fn read(
        &mut self,
        host: &str,
        bytes: &[u8],
        heartbeat: u32,
        messages: &mut Vec<Up>,
    ) -> Result<(), PeerError> {
        if self.stage != Stage::Closed {
            self.inbox.unread().extend(bytes);
            self.last_received = heartbeat;
        }
        while self.stage == Stage::Connecting {
            let Some(line) = self.inbox.next_line() else { break };
            match line.split_once(BANNER) {
                Some((_, VERSION)) => self.stage = Stage::Connected,
                Some((_, other)) => {
                    return Err(PeerError::OtherVersion {
                        host: host.into(),
                        version: other.into(),
                    });
                }
                None => {}
            }
        }
        while self.stage == Stage::Connected {
            match self.inbox.next_message() {
                Ok(Some(Up::Done)) => self.stage = Stage::Closed,
                Ok(Some(Up::Heartbeat)) => {}
                Ok(Some(message)) => messages.push(message),
                Ok(None) => break,
                Err(error) => return Err(PeerError::Malformed { host: host.into(), error }),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tree::inbox::frame;

    fn hear(ends: &mut Peers, heartbeat: u32, text: &str) -> Result<Vec<Up>, PeerError> {
        let (mut inbox, mut messages) = (Inbox::default(), Vec::new());
        inbox.unread().extend(text.bytes());
        ends.read(&mut inbox, heartbeat, &mut messages).map(|()| messages)
    }

    fn banner(host: &str, version: &str) -> String {
        step::encode(host, format!("{BANNER}{version}\n").as_bytes())
    }

    #[test]
    fn the_hosts_of_a_step_are_heard_and_lost_one_by_one() {
        let mut ends = Peers::new(["a", "b", "c"], true);
        let text = format!("a prolog\n{}{}", banner("a", VERSION), banner("b", VERSION));
        hear(&mut ends, 0, &text).unwrap();
        assert_eq!(ends.hosts_at(Stage::Connecting), ["c"]);

        let long =
            |host: &str| step::encode(host, &frame(&Up::Lost(host.repeat(2000), Vec::new())));
        let (a, b) = (long("a"), long("b"));
        let mixed: String =
            a.lines().zip(b.lines()).flat_map(|(a, b)| [a, "\n", b, "\n"]).collect();
        let messages = hear(&mut ends, 1, &mixed).unwrap();
        let [Up::Lost(a, _), Up::Lost(b, _)] = &messages[..] else { panic!("{messages:?}") };
        assert_eq!([a, b], [&"a".repeat(2000), &"b".repeat(2000)]);

        hear(&mut ends, 5, &step::encode("b", &frame(&Up::Heartbeat))).unwrap();
        assert_eq!(Vec::from_iter(ends.changes_of_silence(2)), [("a", true)]);
        assert_eq!(ends.time_out_silent(2), ["a"]);
        assert_eq!(ends.changes_of_silence(2).count(), 0);
        assert_eq!(ends.hosts_at(Stage::Connected), ["b"]);
        let old = hear(&mut ends, 5, &banner("c", "0.0.0"));
        assert!(matches!(old, Err(PeerError::OtherVersion { host, .. }) if host == "c"));
        assert!(hear(&mut ends, 5, &banner("stranger", VERSION)).is_err());
    }
}
