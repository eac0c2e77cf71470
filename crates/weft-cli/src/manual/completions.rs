//! Completions for bash, zsh and fish. clap writes those of `weft`, but has no notion of the
//! one-dash words of `mpirun`.

use clap::Command;
use clap_complete::Shell;

use super::Files;
use super::help::Help;

pub fn all(weft: Command, mpirun: &Help) -> Files {
    let mut weft = weft.mut_subcommands(|tool| without_hidden_options(&tool));
    let mut files = Files::new();
    for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
        let path = |name: &str| match shell {
            Shell::Bash => format!("bash-completion/completions/{name}"),
            Shell::Zsh => format!("zsh/site-functions/_{name}"),
            _ => format!("fish/vendor_completions.d/{name}.fish"),
        };
        let mut text = Vec::new();
        clap_complete::generate(shell, &mut weft, "weft", &mut text);
        files.push((path("weft"), text));
        for name in ["mpirun", "mpiexec"] {
            let text = match shell {
                Shell::Bash => bash(name, mpirun),
                Shell::Zsh => zsh(name, mpirun),
                _ => fish(name, mpirun),
            };
            files.push((path(name), text.into()));
        }
    }
    files
}

/// clap would offer them, and has no way to remove one.
fn without_hidden_options(tool: &Command) -> Command {
    Command::new(&*tool.get_name().to_owned().leak())
        .about(tool.get_about().cloned().unwrap_or_default())
        .disable_help_flag(tool.is_disable_help_flag_set())
        .args(tool.get_arguments().filter(|option| !option.is_hide_set()))
}

fn bash(program: &str, help: &Help) -> String {
    let names: Vec<_> = help.flags().flat_map(|flag| flag.names.clone()).collect();
    format!(
        "_weft_mpirun() {{\n    \
            [[ $2 != -* ]] || mapfile -t COMPREPLY < <(compgen -W '{}' -- \"$2\")\n\
        }}\n\
        complete -o default -F _weft_mpirun {program}\n",
        names.join(" ")
    )
}

fn zsh(program: &str, help: &Help) -> String {
    let mut text = format!("#compdef {program}\n_arguments -A '-*'");
    for flag in help.flags() {
        let values = ":value:_default".repeat(flag.values.split_whitespace().count());
        for name in &flag.names {
            text += &format!(" \\\n    '*{name}[{}]{values}'", summary(&flag.meaning));
        }
    }
    text + " \\\n    '*::program:_normal'\n"
}

fn fish(program: &str, help: &Help) -> String {
    let mut text = String::new();
    for flag in help.flags() {
        text += &format!("complete -c {program}");
        for name in &flag.names {
            text += &match name.strip_prefix("--") {
                Some(long) => format!(" -l {long}"),
                None => format!(" -o {}", &name[1..]),
            };
        }
        let needs_value = if flag.values.is_empty() { "" } else { " -r" };
        text += &format!("{needs_value} -d '{}'\n", summary(&flag.meaning));
    }
    text
}

/// Without the default, and without anything that a shell's quoting would trip on.
fn summary(meaning: &str) -> String {
    let summary = meaning.split(" [").next().unwrap_or_default();
    summary.replace('\'', "\u{2019}").replace(['[', ']', '\\'], "")
}
