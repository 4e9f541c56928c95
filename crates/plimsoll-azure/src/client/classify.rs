//! What an error from Azure means.

use std::time::Duration;

use plimsoll_client::text::{OMITTED, steady, without};
use plimsoll_client::{Reply, refused};
use plimsoll_core::Failure;
use serde_json::Value;

use super::reason;

/// The pause after a throttled call that does not say how long to wait.
const THROTTLE_PAUSE: Duration = Duration::from_secs(15);

/// Something that the request touches is changing, or has just changed.
const BUSY: [&str; 12] = [
    "RetryableError",
    "AnotherOperationInProgress",
    "ReferencedResourceNotProvisioned",
    "OperationPreempted",
    "Canceled",
    "CanceledAndSupersededDueToAnotherOperation",
    "PrincipalNotFound",
    "NicInUse",
    "NicReservedForAnotherVm",
    "PublicIPAddressCannotBeDeleted",
    "CannotDeleteResource",
    "CannotDeleteNatGatewayAssociatedToSubnet",
];
/// These come in the same way as passing faults do, but stay until a person acts.
const LASTING: [&str; 10] = [
    "InvalidParameter",
    "BadRequest",
    "ImageNotFound",
    "PlatformImageNotFound",
    "GalleryImageNotFound",
    "OSProvisioningTimedOut",
    "OSProvisioningClientError",
    "MissingSubscriptionRegistration",
    "ScopeLocked",
    "RoleAssignmentExists",
];

/// An error in Azure's own form, with its details.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Fault {
    /// Outermost first. The telling one is often the last.
    codes: Vec<String>,
    messages: Vec<String>,
}

impl Fault {
    pub(crate) fn new(code: &str, message: &str) -> Self {
        Self { codes: vec![code.into()], messages: vec![message.into()] }
    }

    /// `None` for anything else, such as a proxy's page, whose text may differ on every try.
    pub(super) fn read(body: &[u8]) -> Option<Self> {
        let body: Value = serde_json::from_slice(body).ok()?;
        Self::of(body.get("error").unwrap_or(&body))
    }

    pub(super) fn of(error: &Value) -> Option<Self> {
        let mut fault =
            Self::new(error["code"].as_str()?, error["message"].as_str().unwrap_or_default());
        for detail in error["details"].as_array().into_iter().flatten().filter_map(Self::of) {
            fault.codes.extend(detail.codes);
            fault.messages.extend(detail.messages);
        }
        Some(fault)
    }

    fn has(&self, codes: &[&str]) -> bool {
        self.codes.iter().any(|code| codes.contains(&code.as_str()))
    }

    fn lasts(&self) -> bool {
        let is_a_scripts =
            |code: &String| code.starts_with("VMExtension") && !code.contains("Internal");
        self.has(&LASTING) || self.codes.iter().any(is_a_scripts)
    }

    /// The reason, if the codes alone show that the fault will pass.
    fn passing(&self) -> Option<&'static str> {
        let any = |test: fn(&str) -> bool| self.codes.iter().any(|code| test(code));
        let says = |phrase| self.messages.iter().any(|it| it.to_lowercase().contains(phrase));
        if self.has(&BUSY) || any(|code| code.starts_with("InUse")) {
            Some(reason::CLOUD_BUSY)
        } else if any(|code| code.contains("Quota") || code.ends_with("CountLimitReached"))
            || (self.has(&["OperationNotAllowed"]) && says("quota"))
        {
            Some(reason::QUOTA_EXCEEDED)
        } else if any(|code| code.contains("Allocation") || code == "SkuNotAvailable") {
            Some(reason::NO_CAPACITY)
        } else {
            None
        }
    }

    /// The failure of work that Azure had accepted.
    pub(crate) fn into_failure(self) -> Failure {
        let message = self.explanation(&[]);
        match self.passing() {
            None if self.lasts() => refused(reason::PROVISIONING_FAILED, message),
            passing => Failure::transient(passing.unwrap_or(reason::PROVISIONING_FAILED), message),
        }
    }

    /// The codes and messages, without `secrets` and without what changes from try to try.
    pub(super) fn explanation(&self, secrets: &[&str]) -> String {
        let mut parts = Vec::new();
        for (code, message) in self.codes.iter().zip(&self.messages) {
            // A script's output follows this, and may hold anything that the script was given.
            let message = message.split("[stdout]").next().unwrap_or_default();
            let [code, message] = [code.as_str(), message].map(|text| without(text, secrets));
            parts.push(
                format!("{code}: {}", steadied(&message)).trim_end_matches([':', ' ']).to_owned(),
            );
        }
        parts.dedup();
        parts.join(" ")
    }
}

fn steadied(message: &str) -> String {
    const PASSING_IDS: [&str; 6] =
        ["correlation", "tracking", "request", "operation", "activity", "trace"];
    let words: Vec<_> = message.split_whitespace().collect();
    let shown = words.iter().enumerate().map(|(at, word)| {
        let bare = word.trim_matches(|c: char| !c.is_alphanumeric());
        let is_guid = bare
            .rsplit([':', '=', '\'', '"'])
            .next()
            .is_some_and(|it| it.len() == 36 && uuid::Uuid::try_parse(it).is_ok());
        let about = words[at.saturating_sub(3)..=at].join(" ").to_lowercase();
        if (is_guid && PASSING_IDS.iter().any(|it| about.contains(it)))
            || word.contains("/operations/")
        {
            OMITTED
        } else if bare.starts_with("subscriptions/") {
            word
        } else {
            steady(word)
        }
    });
    shown.collect::<Vec<_>>().join(" ")
}

/// The failure for an unsuccessful reply. Its message holds none of `secrets`.
pub(super) fn classify(reply: &Reply, secrets: &[&str]) -> Failure {
    let (status, pause) = (reply.status.as_u16(), reply.retry_after());
    let answer = format!("Azure answered {}", reply.status_text());
    let read = Fault::read(&reply.body);
    let message = match &read {
        _ if reply.status.is_redirection() => format!("{answer}, and redirects are not followed"),
        Some(fault) => format!("{answer}: {}", fault.explanation(secrets)),
        None if status == 404 => {
            format!("{answer}, but not in its own words: a proxy or a wrong URL may be in the way")
        }
        None => answer.clone(),
    };
    let fault = read.unwrap_or_default();
    let reason = match (status, fault.passing()) {
        (429, Some(reason::CLOUD_BUSY)) => reason::CLOUD_BUSY,
        // Its own words give times and counts.
        (429, _) => {
            let message = format!("{answer}: the subscription's calls are being throttled");
            return Failure::transient(reason::THROTTLED, message)
                .again_in(pause.unwrap_or(THROTTLE_PAUSE));
        }
        (401, _) => return refused(reason::AUTHENTICATION_FAILED, message),
        (_, Some(reason)) => reason,
        (403, _) => return refused(reason::FORBIDDEN, message),
        (400..=499, _) if fault.lasts() || fault.has(&["SubscriptionNotFound"]) => {
            return refused(reason::REQUEST_REFUSED, message);
        }
        (409 | 412, _) => reason::CLOUD_BUSY,
        // The group or the parent has just vanished.
        (404, _) if !fault.codes.is_empty() => reason::CLOUD_BUSY,
        (404 | 408, _) => reason::CLOUD_UNAVAILABLE,
        (400..=499, _) => return refused(reason::REQUEST_REFUSED, message),
        // A gateway gave up on the service.
        (502 | 504, _) => reason::NO_ANSWER,
        _ => reason::CLOUD_UNAVAILABLE,
    };
    let failure = Failure::transient(reason, message);
    pause.into_iter().fold(failure, Failure::again_in)
}

/// Whether Azure itself says that the resource does not exist. A 404 from a proxy is no proof of
/// that, and neither is one for a subscription that the identity cannot see.
pub(super) fn is_absent(reply: &Reply) -> bool {
    let proves = |code: &String| code.contains("NotFound") && code != "SubscriptionNotFound";
    reply.status == 404
        && Fault::read(&reply.body).is_some_and(|it| it.codes.first().is_some_and(proves))
}

/// The failure for a successful reply that makes no sense. The decoder's own words could quote it.
pub(super) fn undecodable(what: &str) -> Failure {
    Failure::transient(reason::CLOUD_UNAVAILABLE, format!("the reply from Azure is not {what}"))
}
