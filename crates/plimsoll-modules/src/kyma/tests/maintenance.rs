use std::time::Duration;

use plimsoll_lab::fuzz::{Format, Fuzzer};

use super::*;
use crate::kyma::maintenance::Policy;
use crate::kyma::timing::spread;

const LEAST: Duration = Duration::from_mins(20);

fn opening(policy: &Value, labels: Value, now: &str) -> Option<String> {
    let policy = Policy::read(policy.to_string().as_bytes()).unwrap();
    policy.next_opening(&labelled(labels), now.parse().unwrap(), LEAST).map(|it| it.to_string())
}

fn weekly(day: &str, begin: &str, end: &str) -> Value {
    json!({"days": [day], "begin": begin, "end": end})
}

// 3 January 2026 is a Saturday.
#[test]
fn weak_spot_12_a_window_is_open_past_midnight_until_too_little_is_left() {
    let policy = json!({"default": weekly("Sat", "23:00:00Z", "02:00:00+00:00")});
    for (now, expected) in [
        ("2026-01-03T22:59:59Z", "2026-01-03T23:00:00Z"),
        ("2026-01-04T01:39:59Z", "2026-01-03T23:00:00Z"),
        ("2026-01-04T01:40:00Z", "2026-01-10T23:00:00Z"),
    ] {
        assert_eq!(opening(&policy, json!({}), now).unwrap(), expected, "at {now}");
    }
}

#[test]
fn a_day_is_that_of_the_windows_own_zone() {
    let policy = json!({"default": weekly("Sun", "01:00:00+09:00", "05:00:00+09:00")});
    assert_eq!(
        opening(&policy, json!({}), "2026-01-03T17:00:00Z").unwrap(),
        "2026-01-03T16:00:00Z"
    );
}

#[test]
fn the_first_rule_that_fits_in_any_field_decides_and_the_default_stands_in() {
    let past = json!({"begin": "2020-01-01T00:00:00Z", "end": "2020-01-02T00:00:00Z"});
    let (begin, end) = ("10:00:00Z", "12:00:00Z");
    let policy = json!({
        "rules": [
            {"match": {"plan": "trial|free", "region": "^eu-", "platformRegion": ""},
             "windows": [weekly("Wed", begin, end), weekly("Mon", begin, end)]},
            {"match": {"globalAccountID": "acme"}, "windows": [past]},
            {"match": {"region": "."}, "windows": [weekly("Tue", begin, end)]},
        ],
        "default": weekly("Fri", begin, end),
    });
    for (labels, day) in [
        (json!({"kyma-project.io/region": "eu-west"}), "05"),
        (json!({"kyma-project.io/broker-plan-name": "free", "kyma-project.io/region": "us"}), "05"),
        (json!({"kyma-project.io/region": "us"}), "06"),
        (
            json!({"kyma-project.io/global-account-id": "acme", "kyma-project.io/region": "us"}),
            "09",
        ),
        (json!({"kyma-project.io/platform-region": "x"}), "09"),
    ] {
        let found = opening(&policy, labels.clone(), "2026-01-03T00:00:00Z");
        assert_eq!(found.unwrap(), format!("2026-01-{day}T10:00:00Z"), "{labels}");
    }
    assert_eq!(opening(&json!({"default": past}), json!({}), "2026-01-03T00:00:00Z"), None);
}

#[test]
fn a_policy_reads_the_same_from_windows_and_a_bad_one_says_why() {
    let text = format!("{:#}", json!({"default": weekly("Sat", "21:00:00Z", "23:00:00Z")}));
    let saved = format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"));
    let utf16: Vec<_> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let parsed = |file: &[u8]| format!("{:?}", Policy::read(file).unwrap());
    assert_eq!(
        [parsed(saved.as_bytes()), parsed(&utf16)],
        [(); 2].map(|()| parsed(text.as_bytes()))
    );
    for (from, to, words) in [
        ("Sat", "Sab", "\"Sab\" is not a day"),
        ("21:00:00Z", "21:00:00", "\"21:00:00\" is not a time"),
        ("\"Sat\"", "", "without days, begin and end are RFC 3339"),
    ] {
        let problem = Policy::read(text.replace(from, to).as_bytes()).unwrap_err();
        assert!(problem.contains(words), "{problem}");
    }
}

#[test]
fn upstreams_policy_is_understood() {
    let path = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../../shared/upstream/kyma/samples/maintenance-policy.json"
    );
    let Ok(file) = std::fs::read(path) else { return eprintln!("skipped: {path} is absent") };
    let policy: Value = serde_json::from_slice(&file).unwrap();
    let trial = json!({"kyma-project.io/broker-plan-name": "trial"});
    assert_eq!(opening(&policy, trial, "2026-01-03T00:30:00Z").unwrap(), "2026-01-02T01:00:00Z");
}

#[test]
fn a_release_is_spread_over_a_time_that_grows_with_the_fleet() {
    let longest = Duration::from_mins(5);
    let delays =
        |fleet: usize| (0..fleet).map(move |it| spread(&format!("kyma-{it}"), fleet, longest));
    assert_eq!(delays(1).max(), Some(Duration::ZERO));
    assert!(delays(10).all(|delay| delay < Duration::from_secs(1)));
    assert!(delays(5000).all(|delay| delay < longest));
    let first_half = delays(5000).filter(|delay| *delay < longest / 2).count();
    assert!((2300..2700).contains(&first_half), "{first_half}");
}

#[test]
fn fuzz_maintenance_policies() {
    let once = json!({"begin": "2026-02-01T00:00:00Z", "end": "2026-02-02T00:00:00+01:00"});
    let policy = json!({
        "rules": [{"match": {"plan": "trial|free", "region": "^eu-"}, "windows": [once]}],
        "default": weekly("Sat", "23:00:00Z", "02:00:00-03:30"),
    });
    let kymas = [json!({}), json!({"kyma-project.io/region": "eu-1"})].map(labelled);
    let read = |file: &[u8]| {
        let (policy, now) = (Policy::read(file)?, "2026-01-01T00:00:00Z".parse().unwrap());
        let openings = kymas.each_ref().map(|kyma| policy.next_opening(kyma, now, LEAST));
        for (kyma, opening) in kymas.iter().zip(openings) {
            // Waiting for a window does not move it.
            let later = opening.filter(|it| *it > now).map(|it| now + it.duration_since(now) / 2);
            assert!(later.is_none_or(|it| policy.next_opening(kyma, it, LEAST) == opening));
        }
        Ok(format!("{openings:?}"))
    };
    Fuzzer::new(Format::Json, [format!("{policy:#}")]).run(500, read).unwrap();
}
