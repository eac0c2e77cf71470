//! `weft info`: every setting, with its value and where that came from, and the protocols that result.

use std::fmt::Write as _;
use std::io::Write;

use anyhow::Result;
use weft_pmi::printable;
use weft_settings::{Description, Flags, Settings, variable_name};

use crate::protocols;

#[derive(clap::Args)]
pub struct Info {
    /// Settings to explain [default: list them all]
    names: Vec<String>,
    /// Change a setting, as mpirun would
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<String>,
    /// Give an Open MPI parameter, as to mpirun
    #[arg(long, num_args = 2, value_names = ["NAME", "VALUE"])]
    mca: Vec<String>,
    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,
}

pub fn run(info: Info) -> Result<u8> {
    let mut flags = Flags::default();
    info.set.iter().try_for_each(|assignment| flags.set(assignment))?;
    info.mca.chunks_exact(2).for_each(|pair| flags.mca(&pair[0], &pair[1]));
    let settings = Settings::from_variables(std::env::vars_os().chain(flags.variables()))?;
    // Only `mpirun` can tell whether these are valid.
    crate::mpirun::mapping::apply_settings(&settings, &mut Default::default())?;
    settings.notes.iter().for_each(|note| crate::say("note", note));
    let shown = match info.names[..] {
        [] => settings.describe(),
        _ => (info.names.iter())
            .map(|name| settings.describe_one(&variable_name(name)))
            .collect::<Result<_, _>>()?,
    };
    let text = match (info.json, info.names.is_empty()) {
        (true, _) => json(&shown, &protocols::rows(&settings)),
        (false, true) => table(&shown) + "\n" + &protocols::table(&protocols::rows(&settings)),
        (false, false) => shown.iter().map(explanation).collect(),
    };
    // A reader such as `head` may stop early.
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(0),
    }
}

fn or_unset(text: &str) -> String {
    printable(if text.is_empty() { "unset" } else { text })
}

fn table(settings: &[Description]) -> String {
    // One long value, such as the ssh command, should not push every source off the screen.
    const WIDEST_VALUE: usize = 24;
    let names = settings.iter().map(|setting| setting.name.len()).max().unwrap_or(0);
    let values = settings.iter().map(|setting| or_unset(&setting.value).len());
    let values = values.filter(|&width| width <= WIDEST_VALUE).max().unwrap_or(0);
    let mut text = format!("{:names$}  {:values$}  FROM\n", "SETTING", "VALUE");
    for Description { name, value, source, .. } in settings {
        let source = printable(&source.to_string());
        let _ = writeln!(text, "{name:names$}  {:values$}  {source}", or_unset(value));
    }
    text
}

fn explanation(Description { name, help, default, value, source }: &Description) -> String {
    let (value, default) = (or_unset(value), or_unset(default));
    let source = printable(&source.to_string());
    format!("{name}\n  value    {value}\n  from     {source}\n  default  {default}\n  {help}\n")
}

fn json(settings: &[Description], protocols: &[protocols::Row]) -> String {
    let entry = |Description { name, help, default, value, source }: &Description| {
        let source = source.to_string();
        serde_json::json!({
            "name": name, "value": value, "source": source, "default": default, "help": help,
        })
    };
    let settings: Vec<_> = settings.iter().map(entry).collect();
    let all = serde_json::json!({
        "version": env!("CARGO_PKG_VERSION"), "settings": settings, "protocols": protocols,
    });
    format!("{all:#}\n")
}
