//! A request for a new job, and its form on the wire.
//!
//! PMI's own spawn command cannot carry a newline in an argument, so Weft has one of its own.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use crate::line::{Line, escape, unescape};

/// A job that a rank asks the launcher to start.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Spawn {
    pub commands: Vec<SpawnCommand>,
    /// Added to the environment of every new rank.
    pub environment: Vec<(OsString, OsString)>,
}

/// One program of a [`Spawn`].
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct SpawnCommand {
    pub ranks: u32,
    pub program: OsString,
    pub arguments: Vec<OsString>,
    /// An absolute path.
    pub directory: OsString,
    /// A list as `mpirun -host` takes it. By default the launcher chooses.
    pub hosts: Option<String>,
}

impl Spawn {
    /// With this argument the `weft` program runs the encoded job on its standard input. That is
    /// how a process spawns if it has no launcher of Weft's.
    pub const FLAG: &str = "--run-spawned-job";

    pub fn decode(text: &str) -> Option<Self> {
        Self::from_line(&Line(text.to_owned()))
    }

    pub fn encode(&self) -> String {
        let mut text = String::new();
        let mut add = |name: &str, value: &[u8]| text += &format!(" {name}={}", escape(value));
        for (name, value) in &self.environment {
            add("variable", name.as_bytes());
            add("value", value.as_bytes());
        }
        for command in &self.commands {
            add("ranks", command.ranks.to_string().as_bytes());
            add("program", command.program.as_bytes());
            add("directory", command.directory.as_bytes());
            command.hosts.iter().for_each(|hosts| add("hosts", hosts.as_bytes()));
            command.arguments.iter().for_each(|argument| add("argument", argument.as_bytes()));
        }
        text
    }

    pub(crate) fn from_line(line: &Line) -> Option<Self> {
        let mut spawn = Self::default();
        for (name, text) in line.fields() {
            let value = OsString::from_vec(unescape(text));
            match name {
                "variable" => spawn.environment.push((value, OsString::new())),
                "value" => spawn.environment.last_mut()?.1 = value,
                "ranks" => {
                    let ranks = text.parse().ok()?;
                    spawn.commands.push(SpawnCommand { ranks, ..SpawnCommand::default() });
                }
                "program" => spawn.commands.last_mut()?.program = value,
                "directory" => spawn.commands.last_mut()?.directory = value,
                "hosts" => spawn.commands.last_mut()?.hosts = Some(value.into_string().ok()?),
                "argument" => spawn.commands.last_mut()?.arguments.push(value),
                _ => {}
            }
        }
        Some(spawn)
    }
}
