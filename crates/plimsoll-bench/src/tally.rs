//! Counting calls, at the end that receives them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use serde::{Deserialize, Serialize};

/// What an operator calls.
pub(crate) trait Meter {
    /// All of the operator's calls so far.
    fn tally(&self) -> Result<Tally>;
}

/// For operators that have nothing to call.
pub(crate) struct NoCloud;

impl Meter for NoCloud {
    fn tally(&self) -> Result<Tally> {
        Ok(Tally::default())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Tally {
    /// Writes and logins included.
    pub all: u32,
    pub writes: u32,
    pub logins: u32,
    pub by_kind: BTreeMap<String, u32>,
}

impl Tally {
    pub(crate) fn add(&mut self, kind: String, is_write: bool) {
        self.all += 1;
        self.writes += u32::from(is_write);
        *self.by_kind.entry(kind).or_default() += 1;
    }

    pub(crate) fn add_login(&mut self) {
        self.add("login".into(), false);
        self.logins += 1;
    }

    pub(crate) fn add_openstack(&mut self, method: &str, service: &str, path: &str) {
        static ID: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new("[0-9a-f-]{32,36}").ok());
        if method == "POST" && path.ends_with("/auth/tokens") {
            return self.add_login();
        }
        let path = ID.as_ref().map_or(path.into(), |id| id.replace_all(path, "ID"));
        self.add(format!("{method} {service} {path}"), !matches!(method, "GET" | "HEAD"));
    }

    pub(crate) fn since(mut self, earlier: &Self) -> Self {
        self.by_kind.retain(|kind, count| {
            *count = count.saturating_sub(earlier.by_kind.get(kind).copied().unwrap_or_default());
            *count > 0
        });
        Self {
            all: self.all.saturating_sub(earlier.all),
            writes: self.writes.saturating_sub(earlier.writes),
            logins: self.logins.saturating_sub(earlier.logins),
            by_kind: self.by_kind,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_is_a_call_but_no_write_and_ids_do_not_tell_calls_apart() {
        let mut tally = Tally::default();
        tally.add_openstack("GET", "nova", "/flavors");
        let earlier = tally.clone();
        tally.add_openstack("POST", "keystone", "/v3/auth/tokens");
        tally.add_openstack("DELETE", "nova", "/servers/0b2f6f0e-51d4-4c3e-a6a5-0d6a3c1f9e11");
        tally.add_openstack("DELETE", "nova", "/servers/7c1d3a52-9b0e-4f7a-a1c2-5e8b4d2f6a03");
        let by_kind = [("DELETE nova /servers/ID".into(), 2), ("login".into(), 1)].into();
        assert_eq!(tally.since(&earlier), Tally { all: 3, writes: 2, logins: 1, by_kind });
    }
}
