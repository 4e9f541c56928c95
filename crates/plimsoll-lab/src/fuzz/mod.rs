//! A seeded mutation fuzzer, which needs no instrumented build.
//!
//! A run is a fixed number of cases, so it does the same work on any machine. In place of
//! coverage, an input that brings a new kind of refusal becomes a seed itself, as do some of those
//! that are accepted.
//!
//! | Variable | Effect |
//! |---|---|
//! | `PLIMSOLL_FUZZ=50` | Runs that many times the cases |
//! | `PLIMSOLL_FUZZ_SEED=7` | Makes other cases |
//! | `PLIMSOLL_FUZZ_INPUT=FILE` | Reads that file alone, and prints the result |
//!
//! ```
//! use plimsoll_lab::fuzz::{Format, Fuzzer};
//!
//! Fuzzer::new(Format::Json, [r#"{"a": [1, "b"]}"#]).run(200, |input| {
//!     let read = serde_json::from_slice::<serde_json::Value>(input);
//!     read.map(|it| it.to_string()).map_err(|error| error.to_string())
//! })?;
//! # anyhow::Ok(())
//! ```

mod archive;
mod bytes;
mod values;

use std::collections::HashSet;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use serde_json::Value;

use crate::reveals;

/// Put this in a seed wherever a credential belongs. No refusal may show it.
pub const SECRET: &str = "s3cr3t-M4rk3r-v4lu3";

const MOST_SEEDS: usize = 200;
const LARGEST_SEED: usize = 16 << 10;
/// What a parser makes of an input may be this many times its size. Time and memory follow it.
const MOST_GROWTH: usize = 100;

/// Chooses the mutations that keep an input well-formed. Bytes are damaged in any case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// No structure is known.
    Binary,
    /// Lines, as in INI and PEM.
    Lines,
    /// One JSON value.
    Json,
    /// YAML documents.
    Yaml,
    /// A tar archive of YAML files.
    Tar,
}

/// Makes inputs for one parser.
pub struct Fuzzer {
    format: Format,
    seeds: Vec<Vec<u8>>,
    schema: Value,
}

impl Fuzzer {
    /// The parser must accept each of `seeds`.
    pub fn new(format: Format, seeds: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Self {
        Self { format, seeds: seeds.into_iter().map(Into::into).collect(), schema: Value::Null }
    }

    /// Lets mutations add whatever an OpenAPI schema has room for.
    #[must_use]
    pub fn with_schema(self, schema: Value) -> Self {
        Self { schema, ..self }
    }

    /// `read` returns what it made of an input or why it refused it, and asserts its own
    /// properties. The run fails on a panic, on a refusal that shows [`SECRET`], on a result out of
    /// all proportion to its input, and unless some cases are accepted and some refused.
    pub fn run(
        mut self,
        cases: usize,
        read: impl Fn(&[u8]) -> Result<String, String>,
    ) -> Result<()> {
        if let Some(file) = env::var_os("PLIMSOLL_FUZZ_INPUT") {
            let input = fs::read(file).context("cannot read PLIMSOLL_FUZZ_INPUT")?;
            let result = judged(&read, &input)?.map_err(anyhow::Error::msg)?;
            return Ok(writeln!(std::io::stdout(), "{result}")?);
        }
        for seed in &self.seeds {
            judged(&read, seed)?.map_err(anyhow::Error::msg).context("a seed is refused")?;
        }
        let cases = cases.saturating_mul(number("PLIMSOLL_FUZZ")?.try_into()?);
        let mut rng = Rng::with_seed(number("PLIMSOLL_FUZZ_SEED")?);
        let (ours, mut accepted, mut refusals) = (self.seeds.len(), 0, HashSet::new());
        for _ in 0..cases {
            let among = if rng.bool() { ours } else { self.seeds.len() };
            let mut input = rng.choice(&self.seeds[..among]).context("there is no seed")?.clone();
            for _ in 0..rng.usize(1..4) {
                input = self.mutated(input, &mut rng);
            }
            let is_news = match judged(&read, &input).with_context(|| saved(&input))? {
                Ok(_) => {
                    accepted += 1;
                    rng.u8(..4) == 0
                }
                Err(refusal) => refusals.insert(outline(&refusal)),
            };
            if is_news && input.len() <= LARGEST_SEED {
                if self.seeds.len() >= ours + MOST_SEEDS {
                    self.seeds.swap_remove(rng.usize(ours..self.seeds.len()));
                }
                self.seeds.push(input);
            }
        }
        let tally = format!("{accepted} of {cases} cases were accepted");
        println!("{tally}, and the rest refused in {} ways", refusals.len());
        ensure!(0 < accepted && accepted < cases, "{tally}, which shows little");
        Ok(())
    }

    fn mutated(&self, input: Vec<u8>, rng: &mut Rng) -> Vec<u8> {
        let reshaped = match (self.format, rng.u8(..10)) {
            (Format::Json, 0..8) => values::in_json(&input, &self.schema, rng),
            (Format::Yaml, 0..4) => values::in_yaml(&input, &self.schema, rng),
            (Format::Yaml | Format::Lines, 0..7) => Some(bytes::in_lines(&input, rng)),
            (Format::Tar, 0..9) => archive::in_tar(&input, rng),
            _ => None,
        };
        reshaped.unwrap_or_else(|| bytes::damaged(input, rng))
    }
}

/// The parser's answer. It fails if a property is broken.
fn judged(
    read: impl Fn(&[u8]) -> Result<String, String>,
    input: &[u8],
) -> Result<Result<String, String>> {
    let Ok(answer) = catch_unwind(AssertUnwindSafe(|| read(input))) else { bail!("it panicked") };
    let (Ok(text) | Err(text)) = &answer;
    ensure!(answer.is_ok() || !reveals(text, SECRET), "a refusal shows the secret: {text}");
    ensure!(text.len() <= MOST_GROWTH * input.len().max(100), "it grew to {} bytes", text.len());
    Ok(answer)
}

/// A refusal without its numbers and quotations.
fn outline(refusal: &str) -> String {
    let unquoted = refusal.split(['"', '`']).step_by(2).flat_map(str::chars);
    unquoted.filter(char::is_ascii_alphabetic).take(100).collect()
}

fn number(variable: &str) -> Result<u64> {
    let Ok(text) = env::var(variable) else { return Ok(1) };
    text.parse().with_context(|| format!("{variable} is not a whole number"))
}

fn saved(input: &[u8]) -> String {
    let save = || -> Result<_> {
        let (mut file, path) = tempfile::NamedTempFile::with_prefix("plimsoll-fuzz-")?.keep()?;
        file.write_all(input)?;
        Ok(format!("PLIMSOLL_FUZZ_INPUT={} repeats this", path.display()))
    };
    save().unwrap_or_else(|_| format!("the input was {}", input.escape_ascii()))
}
