//! The agents or relays that one connection leads to, and what each has said. No I/O.

use std::collections::BTreeMap;
use std::io;

use super::inbox::{Inbox, garbled};
use super::step;
use crate::wire::{GREETING, Up, VERSION};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Stage {
    #[default]
    Greeting,
    Serving,
    /// It is done, or has been given up.
    Left,
}

#[derive(Debug)]
pub(crate) enum Trouble {
    OtherVersion { host: String, version: String },
    Garbled { host: String, error: io::Error },
}

#[derive(Default)]
struct FarEnd {
    stage: Stage,
    inbox: Inbox,
    /// The beat at which it was last heard.
    heard_at: u32,
    /// As the head was last told.
    is_silent: bool,
}

/// By the names of their hosts. Only a [`step`] has several.
pub(crate) struct FarEnds {
    ends: BTreeMap<String, FarEnd>,
    pub is_step: bool,
}

impl FarEnds {
    pub fn new<'a>(hosts: impl IntoIterator<Item = &'a str>, is_step: bool) -> Self {
        let ends = hosts.into_iter().map(|host| (host.to_owned(), FarEnd::default())).collect();
        Self { ends, is_step }
    }

    pub fn hosts_at(&self, stage: Stage) -> Vec<&str> {
        self.ends.iter().filter(|(_, end)| end.stage == stage).map(|(host, _)| &**host).collect()
    }

    pub fn any_at(&self, stage: Stage) -> bool {
        self.ends.values().any(|end| end.stage == stage)
    }

    pub fn have_all_left(&self) -> bool {
        self.ends.values().all(|end| end.stage == Stage::Left)
    }

    /// Moves the messages in `inbox`, which have come at this `beat`, to `news`.
    pub fn read(
        &mut self,
        inbox: &mut Inbox,
        beat: u32,
        news: &mut Vec<Up>,
    ) -> Result<(), Trouble> {
        if !self.is_step {
            let bytes = inbox.unread().drain(..);
            let mut only = self.ends.iter_mut().filter(|_| bytes.len() > 0);
            return only.try_for_each(|(host, end)| end.read(host, bytes.as_slice(), beat, news));
        }
        while let Some(line) = inbox.next_line() {
            let Some((host, bytes)) = step::disclose(&line) else { continue };
            let (Some(end), Some(bytes)) = (self.ends.get_mut(host), bytes) else {
                return Err(Trouble::Garbled { host: host.to_owned(), error: garbled() });
            };
            end.read(host, &bytes, beat, news)?;
        }
        Ok(())
    }

    pub fn give_up_greetings(&mut self) {
        let waiting = self.ends.values_mut().filter(|end| end.stage == Stage::Greeting);
        waiting.for_each(|end| end.stage = Stage::Left);
    }

    /// The hosts that have now said nothing since before `beat`, with true, and those that have
    /// been heard again after that, with false.
    pub fn changes_of_silence(&mut self, beat: u32) -> impl Iterator<Item = (&str, bool)> {
        self.ends.iter_mut().filter_map(move |(host, end)| {
            let is_silent = end.heard_at < beat && (end.stage == Stage::Serving || end.is_silent);
            let was_silent = std::mem::replace(&mut end.is_silent, is_silent);
            (is_silent != was_silent).then_some((&**host, is_silent))
        })
    }

    /// Gives up those that have said nothing since before `beat`, and returns their hosts.
    pub fn give_up_silent(&mut self, beat: u32) -> Vec<&str> {
        let mut silent = Vec::new();
        for (host, end) in &mut self.ends {
            if end.stage == Stage::Serving && end.heard_at < beat {
                end.stage = Stage::Left;
                silent.push(&**host);
            }
        }
        silent
    }
}

impl FarEnd {
    fn read(
        &mut self,
        host: &str,
        bytes: &[u8],
        beat: u32,
        news: &mut Vec<Up>,
    ) -> Result<(), Trouble> {
        if self.stage != Stage::Left {
            self.inbox.unread().extend(bytes);
            self.heard_at = beat;
        }
        while self.stage == Stage::Greeting {
            let Some(line) = self.inbox.next_line() else { break };
            match line.split_once(GREETING) {
                Some((_, VERSION)) => self.stage = Stage::Serving,
                Some((_, other)) => {
                    return Err(Trouble::OtherVersion { host: host.into(), version: other.into() });
                }
                None => {}
            }
        }
        while self.stage == Stage::Serving {
            match self.inbox.next_message() {
                Ok(Some(Up::Done)) => self.stage = Stage::Left,
                Ok(Some(Up::Beat)) => {}
                Ok(Some(message)) => news.push(message),
                Ok(None) => break,
                Err(error) => return Err(Trouble::Garbled { host: host.into(), error }),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tree::inbox::frame;

    fn hear(ends: &mut FarEnds, beat: u32, text: &str) -> Result<Vec<Up>, Trouble> {
        let (mut inbox, mut news) = (Inbox::default(), Vec::new());
        inbox.unread().extend(text.bytes());
        ends.read(&mut inbox, beat, &mut news).map(|()| news)
    }

    fn greeting(host: &str, version: &str) -> String {
        step::enclose(host, format!("{GREETING}{version}\n").as_bytes())
    }

    #[test]
    fn the_hosts_of_a_step_are_heard_and_lost_one_by_one() {
        let mut ends = FarEnds::new(["a", "b", "c"], true);
        let text = format!("a prolog\n{}{}", greeting("a", VERSION), greeting("b", VERSION));
        hear(&mut ends, 0, &text).unwrap();
        assert_eq!(ends.hosts_at(Stage::Greeting), ["c"]);

        let long = |host: &str| step::enclose(host, &frame(&Up::Lost(host.repeat(2000))));
        let (a, b) = (long("a"), long("b"));
        let mixed: String =
            a.lines().zip(b.lines()).flat_map(|(a, b)| [a, "\n", b, "\n"]).collect();
        let news = hear(&mut ends, 1, &mixed).unwrap();
        let [Up::Lost(a), Up::Lost(b)] = &news[..] else { panic!("{news:?}") };
        assert_eq!([a, b], [&"a".repeat(2000), &"b".repeat(2000)]);

        hear(&mut ends, 5, &step::enclose("b", &frame(&Up::Beat))).unwrap();
        assert_eq!(Vec::from_iter(ends.changes_of_silence(2)), [("a", true)]);
        assert_eq!(ends.give_up_silent(2), ["a"]);
        assert_eq!(ends.changes_of_silence(2).count(), 0);
        assert_eq!(ends.hosts_at(Stage::Serving), ["b"]);
        let old = hear(&mut ends, 5, &greeting("c", "0.0.0"));
        assert!(matches!(old, Err(Trouble::OtherVersion { host, .. }) if host == "c"));
        assert!(hear(&mut ends, 5, &greeting("stranger", VERSION)).is_err());
    }
}
