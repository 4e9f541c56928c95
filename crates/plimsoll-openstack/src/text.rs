//! Lists and addresses as they appear in specs, messages and status.

use std::net::IpAddr;

use ipnet::IpNet;
pub(crate) use plimsoll_client::text::some_of;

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
