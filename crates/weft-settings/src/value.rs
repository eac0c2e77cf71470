//! The types that a setting can have, and their spellings.

/// A type that a setting can have.
pub trait Value: Sized {
    /// Completes "expected ..." in the message for a bad value.
    const EXPECTED: &'static str;

    fn parse(text: &str) -> Option<Self>;

    /// Text that reads back as the same value.
    fn show(&self) -> String;
}

impl Value for bool {
    const EXPECTED: &'static str = "on or off";

    fn parse(text: &str) -> Option<Self> {
        match text.to_ascii_lowercase().as_str() {
            "on" | "1" | "yes" | "true" => Some(true),
            "off" | "0" | "no" | "false" => Some(false),
            _ => None,
        }
    }

    fn show(&self) -> String {
        if *self { "on" } else { "off" }.to_owned()
    }
}

macro_rules! from_str_values {
    ($($type:ty: $expected:literal,)*) => {$(
        impl Value for $type {
            const EXPECTED: &'static str = $expected;

            fn parse(text: &str) -> Option<Self> {
                text.parse().ok()
            }

            fn show(&self) -> String {
                self.to_string()
            }
        }
    )*};
}

from_str_values! {
    u8: "a whole number from 0 to 255",
    u32: "a whole number",
    String: "text",
}

/// `None` is a setting left to Weft's own choice. `auto` asks for that over a settings file.
impl<T: Value> Value for Option<T> {
    const EXPECTED: &'static str = T::EXPECTED;

    fn parse(text: &str) -> Option<Self> {
        if text == "auto" { Some(None) } else { T::parse(text).map(Some) }
    }

    fn show(&self) -> String {
        self.as_ref().map(T::show).unwrap_or_default()
    }
}

/// A size in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bytes(pub usize);

impl Value for Bytes {
    const EXPECTED: &'static str = "a number of bytes, with an optional K, M or G";

    fn parse(text: &str) -> Option<Self> {
        // In `131.072` the point more likely groups thousands than marks a fraction of a byte.
        let is_fraction_of_byte = text.contains('.') && text.parse::<f64>().is_ok();
        let bytes = parse_size::Config::new().with_binary().parse_size(text).ok()?;
        usize::try_from(bytes).ok().filter(|_| !is_fraction_of_byte).map(Bytes)
    }

    fn show(&self) -> String {
        [(30, "G"), (20, "M"), (10, "K")]
            .into_iter()
            .find(|&(shift, _)| self.0 != 0 && self.0.trailing_zeros() >= shift)
            .map_or_else(
                || self.0.to_string(),
                |(shift, unit)| format!("{}{unit}", self.0 >> shift),
            )
    }
}

/// One of the standard's error handlers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InitialErrhandler {
    Fatal,
    Abort,
    Return,
}

impl Value for InitialErrhandler {
    const EXPECTED: &'static str = "mpi_errors_are_fatal, mpi_errors_abort or mpi_errors_return";

    fn parse(text: &str) -> Option<Self> {
        let all = [Self::Fatal, Self::Abort, Self::Return];
        all.into_iter().find(|handler| handler.show().eq_ignore_ascii_case(text))
    }

    fn show(&self) -> String {
        match self {
            Self::Fatal => "mpi_errors_are_fatal",
            Self::Abort => "mpi_errors_abort",
            Self::Return => "mpi_errors_return",
        }
        .to_owned()
    }
}

/// The transports that a job may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transports {
    pub shm: bool,
    /// Through verbs, or through libfabric on the devices that need it.
    pub rdma: bool,
    /// Through libfabric, whatever the devices.
    pub ofi: bool,
    pub tcp: bool,
}

impl Transports {
    /// Whether any of them joins hosts.
    pub fn has_network(self) -> bool {
        self.rdma || self.ofi || self.tcp
    }
}

impl Value for Transports {
    const EXPECTED: &'static str = "a comma-separated list of shm, rdma, ofi and tcp";

    fn parse(text: &str) -> Option<Self> {
        let mut chosen = Transports { shm: false, rdma: false, ofi: false, tcp: false };
        for name in text.split(',') {
            match name.trim().to_ascii_lowercase().as_str() {
                "shm" => chosen.shm = true,
                "rdma" => chosen.rdma = true,
                "ofi" => chosen.ofi = true,
                "tcp" => chosen.tcp = true,
                _ => return None,
            }
        }
        Some(chosen)
    }

    fn show(&self) -> String {
        let all = [(self.shm, "shm"), (self.rdma, "rdma"), (self.ofi, "ofi"), (self.tcp, "tcp")];
        let names: Vec<_> = all.into_iter().filter_map(|(on, name)| on.then_some(name)).collect();
        names.join(",")
    }
}
