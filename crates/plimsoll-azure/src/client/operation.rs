//! Long-running operations: how one begins, is stored, and ends.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE;
use plimsoll_client::Reply;
use plimsoll_core::Failure;
use reqwest::Method;
use serde_json::{Value, json};
use url::Url;

use super::classify::{Fault, classify, undecodable};
use super::reason;

/// Signed polling URLs are a few kilobytes long.
const STORED_LIMIT: usize = 32 << 10;

/// What `provisioningState`, or an operation's `status`, says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Succeeded,
    Failed,
    Running,
}

impl State {
    pub(crate) fn parse(word: &str) -> Self {
        match word.to_ascii_lowercase().as_str() {
            "succeeded" => Self::Succeeded,
            "failed" | "canceled" | "cancelled" => Self::Failed,
            _ => Self::Running,
        }
    }

    /// A resource with no state has succeeded.
    pub(crate) fn of(resource: &Value) -> Self {
        resource["properties"]["provisioningState"].as_str().map_or(Self::Succeeded, Self::parse)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Style {
    /// `Azure-AsyncOperation`: always 200, with the outcome in the body.
    Status,
    /// `Location`: 202 until the answer that a quick call would have given.
    Location,
}

/// Work that Azure has accepted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Operation {
    pub method: Method,
    /// The id of the resource that it is about.
    pub subject: String,
    /// Whether the resource did not exist before.
    pub creates: bool,
    pub url: Url,
    pub style: Style,
}

/// What one poll found.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    /// With the pause that Azure asks for.
    Running(Option<Duration>),
    Succeeded,
    Failed(Failure),
    /// Azure will not say, so only the resource itself can.
    Untraceable,
}

impl Operation {
    /// The operation that a successful write has begun, unless its reply shows that it has ended.
    pub(super) fn begun(
        method: &Method,
        subject: String,
        reply: &Reply,
        body: &Value,
    ) -> Option<Self> {
        let stated = body["properties"]["provisioningState"].is_string();
        if reply.status != 202 && stated && State::of(body) == State::Succeeded {
            return None;
        }
        let header = |name| reply.headers.get(name)?.to_str().ok()?.parse().ok();
        let status = header("azure-asyncoperation").map(|url| (url, Style::Status));
        let location = || header("location").filter(|_| reply.status == 202);
        let (url, style) = status.or_else(|| Some((location()?, Style::Location)))?;
        Some(Self { method: method.clone(), subject, creates: false, url, style })
    }

    /// An error is a poll that failed, which says nothing about the operation.
    pub(super) fn progress(&self, reply: &Reply) -> Result<Progress, Failure> {
        let running = Progress::Running(reply.retry_after());
        if !reply.status.is_success() {
            let failure = classify(reply, &[]);
            return match (self.style, reply.status.as_u16()) {
                (_, 429) => Ok(Progress::Running(failure.why().delay())),
                (_, 403) => Ok(Progress::Untraceable),
                (_, 401 | 408) | (_, ..=399 | 500..) => Err(failure),
                (Style::Status, _) | (_, 404) => Ok(Progress::Untraceable),
                (Style::Location, _) => Ok(Progress::Failed(failure)),
            };
        }
        if self.style == Style::Location {
            return Ok(if reply.status == 202 { running } else { Progress::Succeeded });
        }
        let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let Some(status) = body["status"].as_str() else {
            return if reply.status == 202 {
                Ok(running)
            } else {
                Err(undecodable("an operation's status"))
            };
        };
        Ok(match State::parse(status) {
            State::Running => running,
            State::Succeeded => Progress::Succeeded,
            State::Failed => Progress::Failed(Fault::of(&body["error"]).map_or_else(
                || {
                    Failure::transient(
                        reason::PROVISIONING_FAILED,
                        format!("the operation ended as {status}"),
                    )
                },
                Fault::into_failure,
            )),
        })
    }

    /// Whether a poll that keeps failing may be the operation's own answer.
    pub(crate) fn answers_in_polls(&self) -> bool {
        self.style == Style::Location
    }

    /// The `data` of an entry in status, laid out as CAPZ's is.
    pub(crate) fn encode(&self) -> String {
        let key = if self.style == Style::Status { "asyncURL" } else { "pollURL" };
        let token = json!({key: self.url.as_str(), "origURL": self.subject, "method": self.method.as_str()});
        URL_SAFE.encode(
            json!({"type": "plimsoll", "token": token, "creates": self.creates}).to_string(),
        )
    }

    /// Reads ours or CAPZ's. `None` for one that does not say what it is about: the resource's own
    /// state then shows when it has ended.
    pub(crate) fn decode(data: &str) -> Option<Self> {
        let data = Some(data).filter(|data| data.len() <= STORED_LIMIT)?;
        let stored: Value = serde_json::from_slice(&URL_SAFE.decode(data).ok()?).ok()?;
        let text = |key: &str| stored["token"][key].as_str();
        let status = text("asyncURL").map(|url| (url, Style::Status));
        let (url, style) = status.or_else(|| Some((text("pollURL")?, Style::Location)))?;
        let original = text("origURL")?;
        let subject = match Url::parse(original) {
            Ok(url) => percent_encoding::percent_decode_str(url.path()).decode_utf8().ok()?.into(),
            Err(_) => original.to_owned(),
        };
        let methods = [Method::PUT, Method::PATCH, Method::DELETE];
        let method = methods.into_iter().find(|it| Some(it.as_str()) == text("method"))?;
        Some(Self {
            method,
            subject,
            creates: stored["creates"] == true,
            url: url.parse().ok()?,
            style,
        })
    }
}
