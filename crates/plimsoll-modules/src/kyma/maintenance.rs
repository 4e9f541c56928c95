//! When a runtime may have downtime.

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::Time;
use jiff::fmt::strtime;
use jiff::tz::Offset;
use kube::api::ObjectMeta;
use regex::Regex;
use serde::Deserialize;

use crate::api::names::label_of;

pub(super) const LIMIT_MIB: u64 = 1;
const DAY: Duration = Duration::from_hours(24);

/// The content of the policy file.
#[derive(Debug, Deserialize)]
pub(super) struct Policy {
    #[serde(default)]
    rules: Vec<Rule>,
    default: Option<Window>,
}

#[derive(Debug, Deserialize)]
struct Rule {
    #[serde(default, rename = "match")]
    patterns: Patterns,
    #[serde(default)]
    windows: Vec<Window>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Patterns {
    #[serde(rename = "globalAccountID")]
    global_account_id: Option<Pattern>,
    plan: Option<Pattern>,
    region: Option<Pattern>,
    platform_region: Option<Pattern>,
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
struct Pattern(Regex);

impl TryFrom<String> for Pattern {
    type Error = regex::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Regex::new(&text).map(Self)
    }
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "WrittenWindow")]
enum Window {
    Once { begin: Timestamp, end: Timestamp },
    Weekly { days: Vec<jiff::civil::Weekday>, begin: (Time, Offset), end: (Time, Offset) },
}

#[derive(Deserialize)]
struct WrittenWindow {
    #[serde(default)]
    days: Vec<String>,
    begin: String,
    end: String,
}

impl TryFrom<WrittenWindow> for Window {
    type Error = String;

    fn try_from(WrittenWindow { days, begin, end }: WrittenWindow) -> Result<Self, String> {
        if days.is_empty() {
            let instant = |text: &str| {
                let expected = "without days, begin and end are RFC 3339 instants";
                text.trim().parse().map_err(|_| format!("{expected}, which {text:?} is not"))
            };
            return Ok(Self::Once { begin: instant(&begin)?, end: instant(&end)? });
        }
        let day = |text: &String| {
            let parsed = strtime::parse("%a", text.trim()).ok().and_then(|it| it.weekday());
            parsed.ok_or_else(|| format!("{text:?} is not a day such as Mon"))
        };
        let time = |text: &str| {
            let clock = text.rsplit('T').next().unwrap_or(text).trim().replace('Z', "+00:00");
            let parsed = strtime::parse("%H:%M:%S%:z", clock).ok();
            (parsed.and_then(|it| it.to_time().ok().zip(it.offset())))
                .ok_or_else(|| format!("{text:?} is not a time such as 21:00:00+01:00"))
        };
        let days = days.iter().map(day).collect::<Result<_, _>>()?;
        Ok(Self::Weekly { days, begin: time(&begin)?, end: time(&end)? })
    }
}

impl Policy {
    pub(super) fn read(file: &[u8]) -> Result<Self, String> {
        let text = encoding_rs::UTF_8.decode(file).0;
        serde_json::from_str(&text).map_err(|error| error.to_string())
    }

    /// When this Kyma's next window that has more than `least` left begins, or began.
    pub(super) fn next_opening(
        &self,
        kyma: &ObjectMeta,
        now: Timestamp,
        least: Duration,
    ) -> Option<Timestamp> {
        let ends_after = now.checked_add(least).ok()?;
        let opening = |windows: &[Window]| {
            let spans = windows.iter().flat_map(|window| window.spans_around(now));
            spans.filter(|(_, end)| *end > ends_after).map(|(begin, _)| begin).min()
        };
        let rule = self.rules.iter().find(|rule| rule.patterns.fit(kyma));
        rule.and_then(|rule| opening(&rule.windows)).or_else(|| opening(self.default.as_slice()))
    }
}

impl Patterns {
    /// Any one is enough.
    fn fit(&self, kyma: &ObjectMeta) -> bool {
        let fits = |pattern: &Option<Pattern>, label| {
            let pattern = pattern.as_ref().filter(|it| !it.0.as_str().is_empty());
            let value = label_of(kyma, label).filter(|value| !value.is_empty());
            pattern.zip(value).is_some_and(|(pattern, value)| pattern.0.is_match(value))
        };
        fits(&self.global_account_id, "kyma-project.io/global-account-id")
            || fits(&self.plan, "kyma-project.io/broker-plan-name")
            || fits(&self.region, "kyma-project.io/region")
            || fits(&self.platform_region, "kyma-project.io/platform-region")
    }
}

impl Window {
    /// From yesterday's, which may reach past midnight, to next week's.
    fn spans_around(&self, now: Timestamp) -> Vec<(Timestamp, Timestamp)> {
        let (days, (begin, zone), (end, end_zone)) = match self {
            Self::Once { begin, end } => return vec![(*begin, *end)],
            Self::Weekly { days, begin, end } => (days, *begin, *end),
        };
        let yesterday = zone.to_datetime(now).date().yesterday().ok();
        let dates = std::iter::successors(yesterday, |date| date.tomorrow().ok()).take(9);
        let span = |date: jiff::civil::Date| {
            let begin = zone.to_timestamp(date.to_datetime(begin)).ok()?;
            let end = end_zone.to_timestamp(date.to_datetime(end)).ok()?;
            Some((begin, if end > begin { end } else { end.checked_add(DAY).ok()? }))
        };
        dates.filter(|date| days.contains(&date.weekday())).filter_map(span).collect()
    }
}
