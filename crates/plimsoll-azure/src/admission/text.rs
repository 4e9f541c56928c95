//! Checks of names, ids and numbers that several kinds share.

use std::collections::HashSet;
use std::fmt::Display;
use std::ops::RangeInclusive;

use plimsoll_kube::Findings;

use crate::api::Tags;

/// Azure allows 50 on a resource, of which up to five are marks of ownership.
const MOST_TAGS: usize = 45;

/// The name of a network resource, or of a child of one.
pub(super) fn name(findings: &mut Findings, field: &str, name: &str) {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if name.trim_matches('.').is_empty() || name.len() > 80 || !name.chars().all(allowed) {
        let fault = "is not a name of 1 to 80 letters, digits, hyphens, underscores and dots";
        findings.refuse_value(field, name, fault);
    }
}

/// The same, where an empty name means none.
pub(super) fn optional_name(findings: &mut Findings, field: &str, text: &str) {
    if !text.is_empty() {
        name(findings, field, text);
    }
}

/// The name of a resource group, if there is one.
pub(super) fn group(findings: &mut Findings, field: &str, name: &str) {
    let allowed = |c: char| c.is_alphanumeric() || "-_.()".contains(c);
    if name.chars().count() > 90 || name.ends_with('.') || !name.chars().all(allowed) {
        let fault = "is not a resource group's name: up to 90 letters, digits and any of -_.()";
        findings.refuse_value(field, name, fault);
    }
}

/// A DNS name, if there is one.
pub(super) fn dns_name(findings: &mut Findings, field: &str, name: &str) {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && !label.starts_with('-')
            && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    if !name.is_empty() && (name.len() > 253 || !name.split('.').all(is_label)) {
        findings.refuse_value(field, name, "is not a DNS name");
    }
}

/// The id of a resource, which must be of the type `kind` unless that is empty.
pub(super) fn resource_id(findings: &mut Findings, field: &str, id: &str, kind: &str) {
    let path = id.strip_prefix("azure://").unwrap_or(id).trim_start_matches('/').to_lowercase();
    let steps: Vec<_> = path.split('/').collect();
    match steps[..] {
        ["subscriptions", _, "resourcegroups", _, "providers", provider, of, _, ..]
            if !steps.contains(&"") =>
        {
            if !kind.is_empty() && !kind.eq_ignore_ascii_case(&format!("{provider}/{of}")) {
                findings.refuse_value(field, id, format_args!("is not of the type {kind}"));
            }
        }
        _ => findings.refuse_value(field, id, "is not the id of an Azure resource"),
    }
}

pub(super) fn within<N: Display + PartialOrd>(
    findings: &mut Findings,
    field: &str,
    number: N,
    range: RangeInclusive<N>,
) {
    if !range.contains(&number) {
        let (least, most) = range.into_inner();
        findings.refuse(field, format_args!("{number} is not between {least} and {most}"));
    }
}

pub(super) fn one_of(findings: &mut Findings, field: &str, text: &str, allowed: &[&str]) {
    if !allowed.contains(&text) {
        findings.refuse_value(field, text, format_args!("is not one of {}", allowed.join(", ")));
    }
}

/// Refuses each key that an earlier item has too. As in Azure, case makes no difference.
pub(super) fn unique(
    findings: &mut Findings,
    keys: impl IntoIterator<Item = (String, impl AsRef<str>)>,
) {
    let mut seen = HashSet::new();
    for (field, key) in keys {
        if !seen.insert(key.as_ref().to_lowercase()) {
            findings.refuse_value(&field, key.as_ref(), "is used twice");
        }
    }
}

/// Whether a list is short enough to be checked, and to be built.
pub(super) fn at_most(findings: &mut Findings, field: &str, count: usize, most: usize) -> bool {
    if count > most {
        findings.refuse(field, format_args!("has more than {most} items"));
    }
    count <= most
}

pub(super) fn tags(findings: &mut Findings, field: &str, tags: &Tags) {
    if !at_most(findings, field, tags.len(), MOST_TAGS) {
        return;
    }
    unique(findings, tags.keys().map(|name| (field.into(), name)));
    for (name, value) in tags {
        let forbidden = |c: char| c.is_control() || r"<>%&\?/".contains(c);
        if name.is_empty() || name.chars().count() > 512 || name.contains(forbidden) {
            findings.refuse_value(field, name, r"is empty, too long, or holds one of <>%&\?/");
        } else if value.chars().count() > 256 {
            findings.refuse_value(field, name, "has a value of over 256 characters");
        }
    }
}
