//! A range of TCP ports.

use std::io;

use crate::value::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ports {
    first: u16,
    last: u16,
}

impl Ports {
    pub fn range(self) -> std::ops::RangeInclusive<u16> {
        self.first..=self.last
    }

    /// Calls `listen` with ports of `range` until one is free, or with 0 if there is no range.
    pub fn listen_within<T>(
        range: Option<Self>,
        mut listen: impl FnMut(u16) -> io::Result<T>,
    ) -> io::Result<T> {
        let Some(range @ Self { first, last }) = range else { return listen(0) };
        // The ranks of a host start at different places, so that few find their first port taken.
        let start = first + (std::process::id() % range.range().len() as u32) as u16;
        let is_taken = |error: &io::Error| error.kind() == io::ErrorKind::AddrInUse;
        let mut tries = (start..=last).chain(first..start).map(listen);
        tries.find(|outcome| !outcome.as_ref().is_err_and(is_taken)).unwrap_or_else(|| {
            let text = format!(
                "every port of WEFT_TCP_PORTS={} is in use\n  \
                 fix      allow at least one port for each rank of a host",
                range.show()
            );
            Err(io::Error::new(io::ErrorKind::AddrInUse, text))
        })
    }
}

impl Value for Ports {
    const EXPECTED: &'static str = "a range of ports such as 50000-50999";

    fn parse(text: &str) -> Option<Self> {
        let (first, last) = text.split_once(['-', ':']).unwrap_or((text, text));
        let (first, last) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        (0 < first && first <= last).then_some(Self { first, last })
    }

    fn show(&self) -> String {
        format!("{}-{}", self.first, self.last)
    }
}
