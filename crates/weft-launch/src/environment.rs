//! Which of the variables of `mpirun` reach a rank.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use crate::slingshot;
use crate::wire::Variables;

/// What any login has. A host that is reached with no login gets these from `mpirun`.
pub(crate) const OF_ANY_LOGIN: [&str; 5] = ["HOME", "LOGNAME", "PATH", "SHELL", "USER"];

/// Variables that describe a host or a login, by the start of `NAME=`. Other hosts keep their own.
const OF_THIS_LOGIN: [&str; 9] = [
    "HOST=",
    "HOSTNAME=",
    "DISPLAY=",
    "XAUTHORITY=",
    "KRB5CCNAME=",
    "DBUS_SESSION_BUS_ADDRESS=",
    "XDG_RUNTIME_DIR=",
    "XDG_SESSION_",
    "SSH_",
];

/// The variables of `mpirun` that a program's ranks get.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Passed {
    #[default]
    All,
    Only(Vec<OsString>),
}

impl Passed {
    /// The variables that are named, and are set here.
    pub(crate) fn listed(&self) -> Variables {
        let Self::Only(names) = self else { return Vec::new() };
        std::env::vars_os().filter(|(name, _)| names.contains(name)).collect()
    }
}

/// Whether `NAME=` begins with one of `starts`.
pub(crate) fn is_among(name: &OsStr, starts: &[&str]) -> bool {
    let assignment = [name.as_bytes(), b"="].concat();
    starts.iter().any(|start| assignment.starts_with(start.as_bytes()))
}

fn is_of_this_login(name: &OsStr) -> bool {
    is_among(name, &OF_THIS_LOGIN) || slingshot::is_credential(name)
}

/// Whether a rank on another host would have this from its login there.
pub(crate) fn comes_with_login(name: &OsStr) -> bool {
    is_of_this_login(name) || OF_ANY_LOGIN.iter().any(|known| name == *known)
}

/// What [`Passed::All`] sends to other hosts.
pub(crate) fn forwarded() -> Variables {
    std::env::vars_os().filter(|(name, _)| !is_of_this_login(name)).collect()
}
