//! The man pages.

use std::io;

use clap::Command;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, italic, roman};
use weft_settings::Settings;

use super::Files;
use super::help::Help;
use crate::compiler;

const SOURCE: &str = concat!("Weft ", env!("CARGO_PKG_VERSION"));

pub fn all(mut weft: Command, mpirun: &Help) -> io::Result<Files> {
    let mut files = vec![
        ("man/man1/mpirun.1".to_owned(), launcher(mpirun).into()),
        ("man/man1/mpicc.1".to_owned(), wrappers().into()),
        ("man/man7/weft-settings.7".to_owned(), settings().into()),
    ];
    weft.build();
    // Those that read their own arguments are described under their usual names.
    let tools = weft.get_subcommands().filter(|tool| !tool.is_disable_help_flag_set());
    for tool in tools.chain([&weft]) {
        let man = Man::new(tool.clone()).source(SOURCE);
        let mut text = Vec::new();
        man.render(&mut text)?;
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

fn end(mut page: Roff, see_also: &str) -> String {
    page.control("SH", ["SEE ALSO"]).text([roman(see_also)]).render()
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
    end(page, "mpicc(1), weft(1), weft-doctor(1), weft-settings(7)")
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
    end(page, "mpirun(1), weft-settings(7)")
}

fn settings() -> String {
    let mut page = begin("weft-settings", "7", "The settings of Weft");
    page.control("SH", ["DESCRIPTION"]).text([roman(
        "A setting is given by mpirun --set NAME=VALUE, by an environment variable, or by a line \
         NAME = VALUE in ~/.config/weft/settings.conf, /etc/weft/settings.conf or the install \
         tree's etc/weft/settings.conf. The first of these wins.",
    )]);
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
    end(page, "mpirun(1), weft-info(1)")
}
