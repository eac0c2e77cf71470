//! One line of the protocol, and the encoding that lets any bytes travel in its fields.

use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

/// The longest line that either end accepts. Only a spawn's arguments come near it.
pub(crate) const MAX_LEN: usize = 8 << 20;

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
        Some(String::from_utf8_lossy(&unescape(self.field(name)?)).into_owned())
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
    const SPECIAL: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'/').remove(b':');
    percent_encode(bytes.as_ref(), SPECIAL).to_string()
}

pub(crate) fn unescape(text: &str) -> Vec<u8> {
    percent_decode_str(text).collect()
}

/// For binary values. It uses no character that [`escape`] would change, and no dot.
pub(crate) fn encode(bytes: &[u8]) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

pub(crate) fn decode(text: &str) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(text).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_survives_a_field() {
        let bytes: Vec<u8> = (0..=255).collect();
        assert!(!escape(&bytes).contains([' ', '=', '\n', ';', '+']));
        assert_eq!(unescape(&escape(&bytes)), bytes);
    }

    #[test]
    fn a_percent_sign_that_starts_no_escape_stands_for_itself() {
        for text in ["%", "%4", "%zz", "%é", "%aé"] {
            assert_eq!(unescape(text), text.as_bytes());
        }
    }
}
