//! Bytes that have come over a channel, and their division into lines and messages. No I/O.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The largest message is a fence's data, if the ranks are another MPI's: some hundred bytes each.
const MAX_MESSAGE_SIZE: usize = 1 << 30;
const MAX_LINE_LEN: usize = 1 << 17;

/// A message is a length and its encoding.
pub(crate) fn frame(message: &impl Serialize) -> Vec<u8> {
    let mut bytes = postcard::to_extend(message, vec![0; 4]).expect("messages are plain data");
    let length = (bytes.len() - size_of::<u32>()) as u32;
    bytes[..size_of::<u32>()].copy_from_slice(&length.to_le_bytes());
    bytes
}

pub(super) fn malformed() -> io::Error {
    io::Error::other("the channel carried something that is not a message")
}

#[derive(Debug, Default)]
pub(crate) struct Inbox {
    received: Vec<u8>,
    consumed: usize,
}

impl Inbox {
    /// What is unread, for more to be added to its end.
    pub fn unread(&mut self) -> &mut Vec<u8> {
        self.received.drain(..std::mem::take(&mut self.consumed));
        &mut self.received
    }

    /// An endless line is cut, so that it cannot fill memory.
    pub fn next_line(&mut self) -> Option<String> {
        let rest = &self.received[self.consumed..];
        let newline = rest.iter().position(|&byte| byte == b'\n');
        let end = newline.or((rest.len() > MAX_LINE_LEN).then_some(MAX_LINE_LEN / 2))?;
        self.consumed += end + 1;
        Some(String::from_utf8_lossy(&rest[..end]).into_owned())
    }

    pub fn next_message<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let Some((length, rest)) = self.received[self.consumed..].split_first_chunk() else {
            return Ok(None);
        };
        let length = u32::from_le_bytes(*length) as usize;
        if length > MAX_MESSAGE_SIZE {
            return Err(malformed());
        }
        let Some(body) = rest.get(..length) else { return Ok(None) };
        self.consumed += size_of::<u32>() + length;
        postcard::from_bytes(body).map(Some).map_err(|_| malformed())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_past_the_limit_is_refused_before_it_has_come() {
        for (length, is_refused) in [(MAX_MESSAGE_SIZE, false), (MAX_MESSAGE_SIZE + 1, true)] {
            let mut inbox = Inbox::default();
            inbox.unread().extend((length as u32).to_le_bytes());
            assert_eq!(inbox.next_message::<u8>().is_err(), is_refused);
        }
    }
}
