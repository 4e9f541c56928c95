//! Lists and addresses as they appear in specs, messages and status.

use std::net::IpAddr;

use ipnet::IpNet;

/// Names for a message, cut short if there are many.
pub(crate) fn some_of(names: impl IntoIterator<Item = String>) -> String {
    const SHOWN: usize = 10;
    let mut names = names.into_iter();
    let mut shown: Vec<_> = names.by_ref().take(SHOWN).collect();
    match names.count() {
        0 if shown.is_empty() => return "none".to_owned(),
        0 => {}
        more => shown.push(format!("and {more} more")),
    }
    shown.join(", ")
}

/// Clouds return sets in any order, which must not look like a change.
pub(crate) fn sorted(words: &[String]) -> Vec<String> {
    let mut words = words.to_vec();
    words.sort();
    words
}

/// What an address or a CIDR means, however it is spelt.
pub(crate) fn range(text: &str) -> Option<IpNet> {
    let range = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    range.ok().map(|range| range.trunc())
}
