//! One line of the protocol, and the spellings that let any bytes travel in its fields.

use std::fmt::Write;
use std::str::FromStr;

/// The longest line that either end accepts. Only a spawn's arguments come near it.
pub(crate) const LONGEST: usize = 8 << 20;

/// A line without its newline.
#[derive(Debug)]
pub(crate) struct Line(pub String);

impl Line {
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self(String::from_utf8_lossy(bytes).trim_end().to_owned())
    }

    pub fn fields(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.split(' ').filter_map(|field| field.split_once('='))
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        self.fields().find_map(|(key, value)| (key == name).then_some(value))
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Option<T> {
        self.field(name)?.parse().ok()
    }

    /// A field that was written with [`escape`].
    pub fn text(&self, name: &str) -> Option<String> {
        Some(String::from_utf8_lossy(&unescape(self.field(name)?)?).into_owned())
    }

    /// Servers leave `rc` out of answers that cannot fail, and Slurm says `info=fail` instead.
    pub fn succeeded(&self) -> bool {
        self.field("rc").is_none_or(|code| code == "0") && self.field("info") != Some("fail")
    }

    /// Enough of the line for a message.
    pub fn excerpt(&self) -> String {
        self.0.chars().take(200).collect()
    }
}

/// Percent-encodes everything that some server treats specially, and leaves words readable.
pub(crate) fn escape(bytes: impl AsRef<[u8]>) -> String {
    let mut text = String::new();
    for &byte in bytes.as_ref() {
        if byte.is_ascii_alphanumeric() || b"-_./:".contains(&byte) {
            text.push(byte.into());
        } else {
            let _ = write!(text, "%{byte:02x}");
        }
    }
    text
}

pub(crate) fn unescape(text: &str) -> Option<Vec<u8>> {
    let mut pieces = text.split('%');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (code, rest) = piece.split_at_checked(2)?;
        bytes.extend(from_hex(code)?);
        bytes.extend(rest.bytes());
    }
    Some(bytes)
}

pub(crate) fn to_hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}

pub(crate) fn from_hex(text: &str) -> Option<Vec<u8>> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16).map(|value| value as u8);
    text.as_bytes()
        .chunks(2)
        .map(|pair| Some(digit(&pair[0])? << 4 | digit(pair.get(1)?)?))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_survives_both_spellings() {
        let bytes: Vec<u8> = (0..=255).collect();
        assert!(!escape(&bytes).contains([' ', '=', '\n', ';']));
        assert_eq!(unescape(&escape(&bytes)).unwrap(), bytes);
        assert_eq!(from_hex(&to_hex(&bytes)).unwrap(), bytes);
    }

    #[test]
    fn damaged_spellings_are_refused() {
        for text in ["%", "%4", "%zz", "%é", "%aé"] {
            assert_eq!(unescape(text), None, "{text}");
        }
        assert_eq!(from_hex("abc"), None);
    }
}
