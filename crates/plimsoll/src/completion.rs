//! `plimsoll completion`, and the completion of `kubectl plimsoll`.

use std::process::ExitCode;

use anyhow::Result;
use clap::{Arg, Command, ValueHint};
use clap_complete::Shell;

use crate::{output, plugin::implies_status, status::tree::Kind};

/// The hidden command that answers kubectl.
pub(crate) const FOR_KUBECTL: &str = "complete-for-kubectl";

/// An answer to kubectl ends with a sum of these, which tells the shell what else to do.
const OFFER_FILES: u8 = 0;
const NO_SPACE: u8 = 2;
const NO_FILES: u8 = 4;

#[derive(clap::Args)]
pub(crate) struct Completion {
    /// The shell, which can load the script with: source <(plimsoll completion bash)
    shell: Shell,
}

impl Completion {
    pub(crate) fn execute(self, whole: &Command) -> Result<ExitCode> {
        // The scripts would offer hidden commands too.
        let shown = whole.get_subcommands().filter(|it| !it.is_hide_set()).cloned();
        let mut program =
            Command::new("plimsoll").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut program, "plimsoll", &mut script);
        output::print(&String::from_utf8_lossy(&script))?;
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(clap::Args)]
pub(crate) struct ForKubectl {
    /// What follows `kubectl plimsoll`. The last word is the unfinished one.
    words: Vec<String>,
}

impl ForKubectl {
    pub(crate) fn execute(self, mut program: Command) -> Result<ExitCode> {
        program.build();
        let (begun, done) =
            self.words.split_last().map_or(("", &[][..]), |it| (it.0.as_str(), it.1));
        let mut command = &program;
        if self.words.first().is_some_and(|first| implies_status(Some(first))) {
            command = program.find_subcommand("status").unwrap_or(command);
        }
        for word in done {
            command = command.find_subcommand(word).unwrap_or(command);
        }
        let (offers, directive) = offers(command, done.last().map(String::as_str), begun);
        let fitting = offers.into_iter().filter(|it| it.starts_with(begun));
        output::print(&fitting.chain([format!(":{directive}\n")]).collect::<Vec<_>>().join("\n"))?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Lines of a word, and perhaps a tab and its help.
fn offers(command: &Command, previous: Option<&str>, begun: &str) -> (Vec<String>, u8) {
    let spellings = |flag: &Arg| {
        let long = flag.get_long().map(|it| format!("--{it}"));
        long.into_iter().chain(flag.get_short().map(|it| format!("-{it}")))
    };
    let flags = || command.get_arguments().filter(|it| !it.is_hide_set());
    let open = flags().find(|flag| {
        flag.get_action().takes_values()
            && !flag.is_require_equals_set()
            && spellings(flag).any(|it| Some(&*it) == previous)
    });
    if let Some(flag) = open {
        let is_path = flag.get_value_hint() == ValueHint::AnyPath;
        return (values(flag), if is_path { OFFER_FILES } else { NO_FILES });
    }
    if begun.starts_with('-') {
        let lines = flags().flat_map(|flag| spellings(flag).map(|it| line(&it, flag.get_help())));
        return (lines.collect(), NO_FILES);
    }
    if command.get_name() == "status" {
        let kinds = Kind::ALL.iter().map(|kind| format!("{}/", kind.name().to_lowercase()));
        return (kinds.collect(), NO_FILES + NO_SPACE);
    }
    let commands = command.get_subcommands().filter(|it| !it.is_hide_set());
    let commands = commands.map(|it| line(it.get_name(), it.get_about()));
    (commands.chain(command.get_positionals().flat_map(values)).collect(), NO_FILES)
}

fn values(argument: &Arg) -> Vec<String> {
    argument.get_possible_values().iter().map(|it| line(it.get_name(), it.get_help())).collect()
}

fn line(word: &str, help: Option<&clap::builder::StyledStr>) -> String {
    help.map_or(word.into(), |help| format!("{word}\t{}", help.to_string().replace('\n', " ")))
}
