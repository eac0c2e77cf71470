//! The lists in `docs/job-scripts.md` are made from the table of other MPIs' options and variables.

use std::fmt::Write;

use weft_settings::foreign::{self, Entry, Treatment};
use weft_settings::variable_name;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/job-scripts.md");
const MARK: &str = "<!-- Generated from here on: UPDATE_DOCS=1 cargo test -p weft-settings -->\n";

const TABLES: [(&str, &[Entry]); 5] = [
    ("Options of mpirun", foreign::OPTIONS),
    ("Variables for starting, placement and output", foreign::LAUNCH_VARIABLES),
    ("Variables for the network", foreign::NETWORK_VARIABLES),
    ("Options of the compiler wrappers", foreign::WRAPPER_OPTIONS),
    ("Variables for the compiler", foreign::COMPILER_VARIABLES),
];

fn row(entry: &Entry) -> String {
    let Entry(_, values, treatment) = *entry;
    let with_values = |(place, name)| match place {
        0 if !values.is_empty() => format!("`{name} {values}`"),
        _ => format!("`{name}`"),
    };
    let names: Vec<_> = entry.names().enumerate().map(with_values).collect();
    let value = if values.is_empty() { "VALUE" } else { values };
    let (verdict, detail) = match treatment {
        Treatment::Followed(effect) => ("Followed", effect.to_owned()),
        Treatment::Means(option) => ("Followed", format!("As `{}`", option.replace("{}", value))),
        Treatment::Sets(setting) => ("Followed", format!("`{}`", variable_name(setting))),
        Treatment::Needless(reason) => ("Needless", reason.to_owned()),
        Treatment::Refused(advice) => ("Refused", advice[..1].to_uppercase() + &advice[1..]),
    };
    format!("| {} | {verdict} | {detail} |\n", names.join(", "))
}

#[test]
fn the_page_lists_every_row_of_the_table() {
    let page = std::fs::read_to_string(PAGE).unwrap();
    let mut wanted = page.split_once(MARK).unwrap().0.to_owned() + MARK;
    for (title, table) in TABLES {
        write!(wanted, "\n## {title}\n\n| Name | Is | Effect, reason or advice |\n|---|---|---|\n")
            .unwrap();
        wanted.extend(table.iter().map(row));
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, wanted).unwrap();
    } else {
        assert!(page == wanted, "docs/job-scripts.md is out of date; run this with UPDATE_DOCS=1");
    }
}
