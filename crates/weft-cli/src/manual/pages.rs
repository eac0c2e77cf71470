//! The man pages. What no table in the code can tell is in the `.roff` files beside this one.

use std::io;

use clap::Command;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, italic, roman};
use weft_settings::foreign::{self, Entry, Treatment};
use weft_settings::{Settings, variable_name};

use super::Files;
use super::help::Help;
use crate::compiler;

const SOURCE: &str = concat!("Weft ", env!("CARGO_PKG_VERSION"));

pub fn all(mut weft: Command, mpirun: &Help) -> io::Result<Files> {
    let mut files = vec![
        ("man/man1/mpirun.1".to_owned(), launcher(mpirun).into()),
        ("man/man1/mpicc.1".to_owned(), wrappers().into()),
        ("man/man7/weft-settings.7".to_owned(), settings().into()),
        ("man/man7/weft-job-scripts.7".to_owned(), job_scripts().into()),
        ("man/man7/weft-mpi.7".to_owned(), library().into()),
    ];
    weft.build();
    // Those that read their own arguments are described under their usual names.
    let tools = weft.get_subcommands().filter(|tool| !tool.is_disable_help_flag_set());
    for tool in tools.chain([&weft]) {
        let man = Man::new(tool.clone()).source(SOURCE);
        let mut text = Vec::new();
        man.render(&mut text)?;
        if tool.get_name() == "doctor" {
            text.extend(prose(include_str!("weft-doctor.roff")).bytes());
        }
        files.push((format!("man/man1/{}", man.get_filename()), text));
    }
    Ok(files)
}

fn begin(names: &str, section: &str, about: &str) -> Roff {
    let title = names.split(',').next().unwrap_or_default();
    let mut page = Roff::new();
    // An empty date has to be written out, or the source would take its place.
    page.control("TH", [title, section, "\"\"", SOURCE]);
    page.control("SH", ["NAME"]).text([roman(format!("{names} - {about}"))]);
    page
}

/// A bare `-` may be set as a hyphen, which a shell would not take for an option's dash.
fn prose(roff: &str) -> String {
    roff.replace('-', "\\-")
}

fn see_also(pages: &str) -> String {
    Roff::new().control("SH", ["SEE ALSO"]).text([roman(pages)]).to_roff()
}

fn launcher(help: &Help) -> String {
    let mut page = begin("mpirun, mpiexec", "1", help.about);
    page.control("SH", ["SYNOPSIS"]).text([bold("mpirun "), roman(help.usage)]);
    for (heading, flags) in &help.sections {
        page.control("SH", [heading.to_uppercase().as_str()]);
        for flag in flags {
            page.control("TP", []);
            page.text([bold(flag.names.join(", ")), roman(" "), italic(&flag.values)]);
            page.text([roman(&flag.meaning)]);
        }
    }
    page.render()
        + &prose(include_str!("mpirun.roff"))
        + &see_also("mpicc(1), weft(1), weft-doctor(1), weft-job-scripts(7), weft-settings(7)")
}

fn wrappers() -> String {
    let mut page = begin("mpicc, mpicxx, mpifort", "1", "Compile and link an MPI program");
    page.control("SH", ["SYNOPSIS"]).text([bold("mpicc "), roman("[QUERY] [COMPILER ARGUMENTS]")]);
    page.control("SH", ["DESCRIPTION"]).text([roman(
        "Runs the C, C++ or Fortran compiler with the flags that find Weft. WEFT_CC, WEFT_CXX and \
         WEFT_FC choose the compiler. With a query, it prints the answer and compiles nothing. \
         With --abi=openmpi or --abi=mpich it uses that MPI's headers, so that the program can \
         link libraries that were built for it. --abi-include=FOLDER says where the headers are.",
    )]);
    page.control("SH", ["QUERIES"]);
    for (names, meaning) in compiler::QUERIES {
        page.control("TP", []).text([bold(names)]).text([roman(meaning)]);
    }
    page.render() + &see_also("mpirun(1), weft-job-scripts(7), weft-mpi(7), weft-settings(7)")
}

fn settings() -> String {
    let mut page = Roff::new();
    for (title, settings) in Settings::default().describe_groups() {
        page.control("SH", [title.to_uppercase().as_str()]);
        for setting in settings {
            let mut term = vec![bold(setting.name)];
            if !setting.default.is_empty() {
                term.push(roman(format!(" [default: {}]", setting.default)));
            }
            page.control("TP", []).text(term).text([roman(setting.help)]);
        }
    }
    begin("weft-settings", "7", "The settings of Weft").render()
        + &prose(include_str!("weft-settings.roff"))
        + &page.to_roff()
        + &see_also("mpirun(1), weft-info(1), weft-job-scripts(7)")
}

const FOREIGN: [(&str, &[Entry]); 5] = [
    ("OPTIONS OF MPIRUN", foreign::OPTIONS),
    ("VARIABLES FOR STARTING, PLACEMENT AND OUTPUT", foreign::LAUNCH_VARIABLES),
    ("VARIABLES FOR THE NETWORK", foreign::NETWORK_VARIABLES),
    ("OPTIONS OF THE COMPILER WRAPPERS", foreign::WRAPPER_OPTIONS),
    ("VARIABLES FOR THE COMPILER", foreign::COMPILER_VARIABLES),
];

fn job_scripts() -> String {
    let mut page = Roff::new();
    for (title, table) in FOREIGN {
        page.control("SH", [title]);
        for entry @ &Entry(_, values, treatment) in table {
            let names = entry.names().collect::<Vec<_>>().join(", ");
            let value = if values.is_empty() { "VALUE" } else { values };
            let meaning = match treatment {
                Treatment::Followed(effect) => effect.to_owned(),
                Treatment::Means(option) => format!("As `{}`", option.replace("{}", value)),
                Treatment::Sets(setting) => format!("`{}`", variable_name(setting)),
                Treatment::Needless(reason) => format!("Needless. {reason}"),
                Treatment::Refused(advice) => format!("Refused: {advice}"),
            };
            page.control("TP", []).text([bold(names), roman(" "), italic(values)]);
            page.text([roman(meaning)]);
        }
    }
    begin("weft-job-scripts", "7", "Other MPIs' options and variables under Weft").render()
        + &prose(include_str!("weft-job-scripts.roff"))
        + &page.to_roff()
        + &see_also("mpicc(1), mpirun(1), weft-settings(7)")
}

fn library() -> String {
    begin("weft-mpi", "7", "What Weft does where MPI leaves a choice").render()
        + &prose(include_str!("weft-mpi.roff"))
        + &see_also("mpicc(1), mpirun(1), weft-settings(7)")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_foreign_name_is_listed_with_its_reason_or_advice() {
        let page = job_scripts().replace("\\-", "-").replace("\\*(Aq", "'");
        let mut items = page.split(".TP\n").skip(1);
        for entry in FOREIGN.iter().flat_map(|(_, table)| *table) {
            let item = items.next().unwrap();
            assert!(entry.names().all(|name| item.contains(name)), "{item}");
            if let Treatment::Followed(text)
            | Treatment::Needless(text)
            | Treatment::Refused(text) = entry.2
            {
                assert!(item.contains(text), "{item}");
                assert!(!text.contains("]("), "a man page cannot show the link in: {text}");
            }
        }
    }

    #[test]
    fn every_setting_is_listed_as_it_is_declared() {
        let page = settings().replace("\\-", "-").replace("\\*(Aq", "'");
        let mut items = page.split(".TP\n").skip(1);
        for setting in Settings::default().describe_groups().into_iter().flat_map(|(_, all)| all) {
            let item = items.next().unwrap();
            let parts: [&str; 3] = [&setting.name, &setting.default, setting.help];
            assert!(parts.iter().all(|part| item.contains(part)), "{item}");
        }
    }
}
