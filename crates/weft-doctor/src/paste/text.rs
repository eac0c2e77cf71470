//! A report, squeezed so that the way in which it was passed on no longer matters.
//!
//! Only printable ASCII is kept, less spaces and the marks of quoting. A line may then have been
//! broken anywhere, even within a word, or joined to the next. Phrases are squeezed alike before
//! they are looked for.

use std::ops::Range;

use memchr::memmem;
use quoted_printable::ParseMode;

use super::thread::{Age, QUOTE_END, QUOTE_START, Thread};

/// Far more than anyone pastes, and little enough to search at once.
pub const MAX_BYTES: usize = 8 << 20;

/// How many squeezed characters a `…` in a phrase may stand for. UCX's arguments come close.
const MAX_GAP_LEN: usize = 180;

/// Bounds the work on a log in which every line starts a phrase and none finishes it.
const MAX_FALSE_STARTS: usize = 20_000;

const BLOCK_TAGS: [&str; 5] = ["br", "div", "p", "pre", "tr"];
const INLINE_TAGS: [&str; 8] = ["a", "b", "code", "font", "i", "span", "td", "wbr"];

/// Input that is not a report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("it is empty")]
    Empty,
    #[error("it is larger than {} MiB; give the part around the first error", MAX_BYTES >> 20)]
    TooLarge,
    #[error("it is not text; unpack it if it is compressed, or save the text as UTF-8")]
    Binary,
}

pub struct Text {
    written: String,
    lowercase: String,
    /// For each character, whether something was dropped before it.
    starts_word: Vec<bool>,
    /// Where the age changes, and to what.
    ages: Vec<(usize, Age)>,
}

/// A stretch of a [`Text`].
#[derive(Clone, Copy)]
pub struct Span<'a> {
    text: &'a Text,
    start: usize,
    end: usize,
}

impl Text {
    pub fn decode(bytes: &[u8]) -> Result<Self, Refusal> {
        if bytes.len() > MAX_BYTES {
            return Err(Refusal::TooLarge);
        }
        let text = encoding_rs::UTF_8.decode(bytes).0.into_owned();
        if is_binary(&text) {
            return Err(Refusal::Binary);
        }
        if text.trim().is_empty() {
            return Err(Refusal::Empty);
        }
        let text = without_markup(&without_escapes(text));
        // An archive may escape a mail that was escaped already.
        let once = html_escape::decode_html_entities(&text);
        Ok(Self::squeeze(&html_escape::decode_html_entities(&once)))
    }

    fn squeeze(text: &str) -> Self {
        let (mut written, mut starts_word, mut has_dropped) = (String::new(), Vec::new(), true);
        let (mut thread, mut ages) = (Thread::default(), vec![(0, 0)]);
        for line in text.split_inclusive(['\n', '\r']) {
            let age = thread.age_of(line.trim_end());
            if ages.last().is_some_and(|&(_, last)| last != age) {
                ages.push((written.len(), age));
            }
            for byte in line.bytes() {
                let is_kept = is_kept(byte);
                if is_kept {
                    written.push(byte.into());
                    starts_word.push(has_dropped);
                }
                has_dropped = !is_kept;
            }
        }
        Self { lowercase: written.to_ascii_lowercase(), written, starts_word, ages }
    }

    /// The stretches that are no older than `age`.
    pub fn since(&self, age: Age) -> impl Iterator<Item = Span<'_>> {
        let ends = self.ages.iter().skip(1).map(|&(start, _)| start).chain([usize::MAX]);
        let recent = self.ages.iter().zip(ends).filter(move |((_, its), _)| *its <= age);
        recent.map(|(&(start, _), end)| self.all().part(start..end))
    }

    pub fn all(&self) -> Span<'_> {
        Span { text: self, start: 0, end: self.written.len() }
    }

    pub fn has(&self, phrase: &str) -> bool {
        self.all().find(phrase).is_some()
    }

    /// The first of `phrases` that is there.
    pub fn any<'a>(&self, phrases: &[&'a str]) -> Option<&'a str> {
        phrases.iter().copied().find(|phrase| self.has(phrase))
    }

    /// As a phrase, RoCE would be found in every "process".
    pub fn mentions_roce(&self) -> bool {
        self.lowercase.match_indices("roce").any(|(at, _)| !self.lowercase[..at].ends_with('p'))
            || self.has("RDMAoE")
    }
}

impl<'a> Span<'a> {
    /// In lower case.
    pub fn as_str(self) -> &'a str {
        &self.text.lowercase[self.start..self.end]
    }

    pub fn written(self) -> &'a str {
        &self.text.written[self.start..self.end]
    }

    /// That of its start.
    pub fn age(self) -> Age {
        let ages = &self.text.ages;
        ages[ages.partition_point(|&(start, _)| start <= self.start) - 1].1
    }

    pub fn part(self, range: Range<usize>) -> Self {
        let end = self.end.min(self.start.saturating_add(range.end));
        Self { start: end.min(self.start + range.start), end, ..self }
    }

    pub fn find(self, phrase: &str) -> Option<Range<usize>> {
        let text = self.as_str().as_bytes();
        let pieces: Vec<_> = phrase.split('…').map(squeezed).collect();
        let (first, rest) = pieces.split_first()?;
        memmem::find_iter(text, first).take(MAX_FALSE_STARTS).find_map(|start| {
            let end = rest.iter().try_fold(start + first.len(), |from, piece| {
                let window = &text[from..text.len().min(from + MAX_GAP_LEN + piece.len())];
                Some(from + memmem::find(window, piece)? + piece.len())
            })?;
            Some(start..end)
        })
    }

    pub fn starts_with(self, phrase: &str) -> bool {
        self.as_str().as_bytes().starts_with(&squeezed(phrase))
    }

    pub fn after(self, phrase: &str) -> Option<Self> {
        Some(self.part(self.find(phrase)?.end..usize::MAX))
    }

    /// For a phrase with no gap.
    pub fn after_last(self, phrase: &str) -> Option<Self> {
        Some(self.part(self.find_all(phrase).last()?.end..usize::MAX))
    }

    pub fn before(self, phrase: &str) -> Option<Self> {
        Some(self.part(0..self.find(phrase)?.start))
    }

    /// Where each occurrence of a phrase with no gap lies.
    pub fn find_all(self, phrase: &str) -> Vec<Range<usize>> {
        let phrase = squeezed(phrase);
        memmem::find_iter(self.as_str().as_bytes(), &phrase)
            .map(|at| at..at + phrase.len())
            .collect()
    }

    /// Up to where the report had a space.
    pub fn first_word(self) -> Self {
        let mut starts = self.text.starts_word[self.start..self.end].iter().skip(1);
        self.part(0..starts.position(|&starts| starts).map_or(usize::MAX, |length| length + 1))
    }

    /// From where the report last had a space.
    pub fn last_word(self) -> Self {
        let starts = &self.text.starts_word[self.start..self.end];
        self.part(starts.iter().rposition(|&starts| starts).unwrap_or(0)..usize::MAX)
    }

    /// The leading characters that pass `test`.
    pub fn leading(self, test: impl Fn(char) -> bool) -> Self {
        self.part(0..self.as_str().find(|c| !test(c)).unwrap_or(usize::MAX))
    }

    /// The leading digits, less those of a date or a rank that a log put before the next line.
    pub fn digits(self, radix: u32) -> &'a str {
        let digits = self.leading(|c| c.is_digit(radix));
        let runs_into_prefix =
            self.as_str()[digits.as_str().len()..].starts_with(['-', ':', '.', '/']);
        if runs_into_prefix { digits.first_word() } else { digits }.as_str()
    }

    pub fn number(self) -> Option<u32> {
        self.digits(10).parse().ok()
    }
}

fn is_kept(byte: u8) -> bool {
    byte.is_ascii_graphic() && !matches!(byte, b'>' | b'|' | b'*' | b'`' | b'\'' | b'"' | b'\\')
}

fn squeezed(phrase: &str) -> Vec<u8> {
    phrase.bytes().filter(|&byte| is_kept(byte)).map(|byte| byte.to_ascii_lowercase()).collect()
}

/// A run of control characters counts once, since a log on NFS may have a hole full of NULs.
fn is_binary(text: &str) -> bool {
    let is_control = |c| matches!(c, '\0'..='\x06' | '\x0e'..='\x1a' | '\x1c'..='\x1f');
    let pieces = text.split(is_control).filter(|piece| !piece.is_empty()).count();
    pieces > 5 + text.len() / 50 || (pieces == 0 && !text.is_empty())
}

/// To decode plain text would corrupt `length=4096`. So it takes a mail's header, or else an
/// excerpt that has a typical escape and no `=` outside escapes.
fn is_quoted_printable(text: &str) -> bool {
    let starts_escape = |rest: &str| {
        matches!(
            rest.as_bytes(),
            [b'\r' | b'\n', ..] | [b'0'..=b'9' | b'A'..=b'F', b'0'..=b'9' | b'A'..=b'F', ..]
        )
    };
    text.contains("quoted-printable")
        || ["=09", "=3D"].iter().any(|escape| text.contains(escape))
            && text.split('=').skip(1).all(starts_escape)
}

/// Undoes terminal colours, the escapes of a JSON string, and a mail's quoted-printable encoding.
fn without_escapes(mut text: String) -> String {
    if text.contains('\x1b') {
        text = console::strip_ansi_codes(&text).into_owned();
    }
    if is_quoted_printable(&text) {
        // The decoder drops what is not ASCII, as squeezing does.
        let bytes = quoted_printable::decode(&text, ParseMode::Robust).unwrap_or_default();
        text = String::from_utf8_lossy(&bytes).into_owned();
    }
    text.replace("\\n", "\n").replace("\\r", " ").replace("\\t", " ")
}

/// Drops the tags that a web archive puts between and within lines.
fn without_markup(text: &str) -> String {
    let mut pieces = text.split('<');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (tag, rest) = piece.split_once('>').unwrap_or_default();
        let name = tag.trim_start_matches('/').split([' ', '/']).next().unwrap_or_default();
        let is_among = |known: &[&str]| known.iter().any(|it| it.eq_ignore_ascii_case(name));
        if is_among(&["blockquote"]) {
            plain.extend(['\n', if tag.starts_with('/') { QUOTE_END } else { QUOTE_START }, '\n']);
        } else if is_among(&BLOCK_TAGS) {
            plain.push('\n');
        } else if is_among(&INLINE_TAGS) {
            plain.push(' ');
        } else {
            plain.extend(["<", piece]);
            continue;
        }
        plain.push_str(rest);
    }
    plain
}
