//! Text files that users and schedulers write: settings files, hostfiles and app files.

use std::io::Read;
use std::path::Path;

const MAX_SIZE: u64 = 64 << 20;

/// Reads and [`decode`]s a file of limited size.
pub fn read(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_SIZE + 1).read_to_end(&mut bytes))
        .map_err(|error| error.to_string())?;
    if bytes.len() as u64 > MAX_SIZE {
        return Err(format!("it is larger than {} MiB", MAX_SIZE >> 20));
    }
    Ok(decode(&bytes))
}

/// UTF-8, or what a byte order mark says. Every line of the result ends with `\n` alone.
pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n")
}

/// Refuses a part of the text that [`decode`] could not read. A comment may be in any encoding, but
/// a path or an argument would silently become another.
pub fn require_decoded(part: &str) -> Result<(), String> {
    if part.contains([char::REPLACEMENT_CHARACTER, '\0']) {
        return Err("this is not UTF-8; save the file as UTF-8".to_owned());
    }
    Ok(())
}
