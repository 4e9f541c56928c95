//! Flag values, written as Go programs take them.

use std::{fmt, time::Duration};

const MAX_DURATION: Duration = Duration::from_hours(365 * 24);

/// Parses a Go duration such as `1m30s`, above zero and of at most a year.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let parsed: kube::core::Duration =
        text.parse().map_err(|_| "expected a duration such as 45s, 1m30s or 2h")?;
    let duration = Duration::from(parsed);
    if parsed.is_negative() || duration.is_zero() || duration > MAX_DURATION {
        return Err("expected a duration above zero and of at most a year".into());
    }
    Ok(duration)
}

/// A certificate's times are in whole seconds, and a renewal takes several steps.
pub(super) fn lifetime(text: &str) -> Result<Duration, String> {
    Some(parse_duration(text)?).filter(|it| it.as_secs() >= 30).ok_or("expected 30s or more".into())
}

pub(super) fn boolean(text: &str) -> Result<bool, String> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
        _ => Err("expected true or false".into()),
    }
}

/// Parses a namespace's name, which may be empty.
pub fn parse_namespace(text: &str) -> Result<String, String> {
    let valid = is_name(text, "-", 63) && !text.contains(char::is_uppercase);
    valid.then(|| text.into()).ok_or("expected at most 63 of a-z, 0-9 and inner dashes".into())
}

pub fn object_name(text: &str) -> Result<String, String> {
    let valid = is_name(text, "-.", 253) && !text.contains(char::is_uppercase);
    valid.then(|| text.into()).ok_or("expected at most 253 of a-z, 0-9, dots and dashes".into())
}

pub(super) fn label_value(text: &str) -> Result<String, String> {
    let expected = "expected a label value: at most 63 letters, digits and inner '-', '_' or '.'";
    is_name(text, "-_.", 63).then(|| text.into()).ok_or(expected.into())
}

fn is_name(text: &str, inner: &str, max: usize) -> bool {
    text.len() <= max
        && text.chars().all(|c| c.is_ascii_alphanumeric() || inner.contains(c))
        && text.trim_matches(|c| inner.contains(c)) == text
}

pub(super) fn calls_per_second(text: &str) -> Result<f64, String> {
    let rate = text.parse().ok().filter(|rate: &f64| *rate >= 0.01 || *rate < 0.0);
    rate.ok_or("expected at least 0.01, or a negative number for no limit".into())
}

/// Parses `A=true,B=false`.
pub(crate) fn gates(text: &str) -> Result<Gates, String> {
    let gates = text.split(',').map(str::trim).filter(|gate| !gate.is_empty()).map(|gate| {
        gate.split_once('=')
            .and_then(|(name, value)| Some((name.trim().to_owned(), boolean(value.trim()).ok()?)))
            .ok_or_else(|| format!("expected NAME=true or NAME=false, not {gate:?}"))
    });
    gates.collect::<Result<_, _>>().map(Gates)
}

#[derive(Clone, Debug)]
pub(crate) struct Gates(pub(crate) Vec<(String, bool)>);

/// Where a server listens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Listen {
    Off,
    On(Address),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Address {
    /// Empty for every interface.
    pub(super) host: String,
    pub(super) port: u16,
}

impl Address {
    pub(super) fn new(host: &str, port: u16) -> Self {
        Self { host: host.trim_matches(['[', ']']).into(), port }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

pub(super) fn listen(text: &str) -> Result<Listen, String> {
    if matches!(text, "" | "0") {
        return Ok(Listen::Off);
    }
    text.rsplit_once(':')
        .filter(|(host, _)| !host.contains(':') || host.starts_with('['))
        .and_then(|(host, port)| Some(Listen::On(Address::new(host, port.parse().ok()?))))
        .ok_or("expected HOST:PORT, :PORT for every interface, or 0 for off".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_positive_and_bounded() {
        assert_eq!(parse_duration("1m30s"), Ok(Duration::from_secs(90)));
        assert_eq!(parse_duration("1.5s"), Ok(Duration::from_millis(1500)));
        for bad in ["", "0", "10", "-1s", "1d", "99999999999h"] {
            assert!(parse_duration(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn addresses_are_written_as_in_go() {
        assert_eq!(listen(":9440"), Ok(Listen::On(Address::new("", 9440))));
        assert_eq!(listen("[::1]:80"), Ok(Listen::On(Address { host: "::1".into(), port: 80 })));
        assert_eq!(listen("0"), Ok(Listen::Off));
        for bad in ["9440", "::1", ":65536", "http://localhost:80"] {
            assert!(listen(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn names_cannot_carry_a_path_or_a_selector() {
        assert!(parse_namespace("team-a").is_ok() && label_value("Team_A.1").is_ok());
        for bad in ["a/b", "a,b=c", "-a", "a b", &"a".repeat(64)] {
            assert!(parse_namespace(bad).is_err() && label_value(bad).is_err(), "{bad}");
        }
    }
}
