//! The flags of `lab/campaign/run`.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Parser;

use super::case::Case;

/// Holds the arguments, one to a line, since a test has none of its own.
const ARGUMENTS: &str = "PLIMSOLL_CAMPAIGN";

/// Runs each fault at each write of each scenario
#[derive(Parser)]
#[command(name = "lab/campaign/run")]
pub(super) struct Options {
    /// Only this scenario; may be repeated
    #[arg(long, value_name = "NAME")]
    pub scenario: Vec<String>,

    /// Only the cases whose text has this in it; may be repeated, and all must be in it
    #[arg(long, value_name = "TEXT")]
    matching: Vec<String>,

    /// Only one of N parts, which together have every case
    #[arg(long, value_name = "I/N", default_value = "1/1", value_parser = shard)]
    shard: (u64, u64),

    /// Record the cases that pass in this file, and skip those that it has of the same build
    #[arg(long, value_name = "FILE")]
    pub resume: Option<PathBuf>,

    /// Chooses which cases share a run, and those of a sample
    #[arg(long, default_value_t = 1)]
    pub seed: u64,

    /// The most faults in one phase of one run
    #[arg(long, value_name = "N", default_value = "4")]
    pub density: NonZeroUsize,

    /// How many runs of one scenario are made at once
    #[arg(long, value_name = "N", default_value = "2")]
    pub jobs: NonZeroUsize,

    /// Only one case of each fault in each scenario
    #[arg(long)]
    pub sample: bool,

    /// Make one run with just this case; may be repeated
    #[arg(long, value_name = "CASE", exclusive = true)]
    pub replay: Vec<Case>,
}

impl Options {
    pub(super) fn from_environment() -> Self {
        let arguments = std::env::var(ARGUMENTS).unwrap_or_default();
        let arguments = arguments.lines().filter(|line| !line.is_empty());
        let mut options = Self::parse_from(["lab/campaign/run"].into_iter().chain(arguments));
        // Cargo has changed the folder since the command was typed.
        let typed_in = PathBuf::from(std::env::var_os("PWD").unwrap_or_default());
        options.resume = options.resume.map(|file| typed_in.join(file));
        options
    }

    /// A shard goes by a case's text, so that it is the same whatever else a baseline shows.
    pub(super) fn selects(&self, case: &Case) -> bool {
        let (text, mut hasher) = (case.to_string(), DefaultHasher::new());
        text.hash(&mut hasher);
        hasher.finish() % self.shard.1 == self.shard.0 - 1
            && self.matching.iter().all(|part| text.contains(part))
    }
}

fn shard(text: &str) -> Result<(u64, u64), &'static str> {
    let numbers = text.split_once('/').and_then(|(i, n)| i.parse().ok().zip(n.parse().ok()));
    numbers.filter(|(i, n)| (1..=*n).contains(i)).ok_or("expected I/N, with I from 1 to N")
}

#[test]
fn each_case_is_in_just_one_shard() {
    let shards = ["1/3", "2/3", "3/3"].map(|it| Options::parse_from(["run", "--shard", it]));
    let mut sizes = [0; 3];
    for number in 1..100 {
        let case = format!("a create kill-after cloud POST ports #{number}").parse().unwrap();
        let chosen: Vec<_> = (0..3).filter(|index| shards[*index].selects(&case)).collect();
        assert_eq!(chosen.len(), 1);
        sizes[chosen[0]] += 1;
    }
    assert!(sizes.iter().all(|size| *size > 15), "{sizes:?}");
    assert!(Options::try_parse_from(["run", "--shard", "0/3"]).is_err());
}
