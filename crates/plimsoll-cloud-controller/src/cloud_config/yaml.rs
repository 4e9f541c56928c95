//! Reads and writes YAML so that text stays text and errors quote nothing.

use plimsoll_core::Failure;
use serde::de::DeserializeSeed;
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Error, NonFiniteFloatPolicy};

use super::{SIZE_LIMIT, invalid, invalid_at};

pub(super) fn read<S>(text: &str, seed: S) -> Result<Value, Failure>
where
    S: for<'de> DeserializeSeed<'de, Value = Value>,
{
    let options = serde_saphyr::options! {
        with_snippet: false,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        leading_zero_numbers_as_strings: true,
        underscored_numbers_as_strings: true,
        // Aliases can make a small file large.
        budget: serde_saphyr::budget! {
            max_total_scalar_bytes: 2 * SIZE_LIMIT,
            max_depth: 32,
        },
    };
    serde_saphyr::with_deserializer_from_str_with_options(text, options, |yaml| {
        seed.deserialize(yaml)
    })
    .map_err(|error| match text.lines().position(|line| line.contains(":\u{a0}")) {
        // Pasting from a web page leaves these, and the parser would blame another line.
        Some(index) => invalid_at(index + 1, "a no-break space follows a colon"),
        None => unreadable(&error),
    })
}

fn unreadable(error: &Error) -> Failure {
    let problem = match error {
        Error::AliasError { error, .. } => return unreadable(error),
        Error::Budget { .. }
        | Error::AliasReplayLimitExceeded { .. }
        | Error::AliasReplayStackDepthExceeded { .. } => "it is too deeply nested or repetitive",
        Error::MultipleDocuments { .. } => "a second YAML document starts",
        Error::ExternalMessage { .. } | Error::UnknownAnchor { .. } => {
            "it is not YAML (indent with spaces, and quote values that hold punctuation)"
        }
        _ => "a value is not of the kind (map, list, text, number or flag) that belongs there",
    };
    match error.location() {
        Some(at) => invalid_at(at.line(), problem),
        None => invalid(format!("is invalid: {problem}")),
    }
}

/// The layout is that of OpenShift's operator, so that taking over from it changes no byte.
pub(super) fn write(document: &Value) -> Result<String, Failure> {
    let options = serde_saphyr::ser_options! {
        compact_list_indent: true,
        prefer_block_scalars: false,
    };
    serde_saphyr::to_string_with_options(document, options)
        .map_err(|_| invalid("cannot be written as YAML"))
}
