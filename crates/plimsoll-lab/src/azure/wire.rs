//! Requests and replies as the services see them.

use serde_json::{Value, json};

use super::Injected;

/// The port that a request came in by.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Door {
    #[default]
    Public,
    Metadata,
}

/// What becomes of the operation that a request starts.
#[derive(Clone, Default)]
pub(super) enum Fate {
    #[default]
    Usual,
    Instant,
    Fails(Refusal),
    Held(Injected),
}

#[derive(Default)]
pub(super) struct Request {
    pub door: Door,
    pub method: String,
    /// The scheme, host and port by which the client knows us.
    pub origin: String,
    /// As sent.
    pub path: String,
    /// The path, split and decoded.
    pub segments: Vec<String>,
    pub query: Vec<(String, String)>,
    pub headers: http::HeaderMap,
    /// JSON, or the fields of a form. Null when there is none.
    pub body: Value,
    pub fate: Fate,
}

impl Request {
    pub(super) fn route(&self) -> Vec<&str> {
        self.segments.iter().map(String::as_str).collect()
    }

    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).and_then(|value| value.to_str().ok())
    }

    /// Empty if absent.
    pub(super) fn param(&self, name: &str) -> &str {
        let found = self.query.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
        found.map_or("", |(_, value)| value)
    }
}

pub(super) struct Reply {
    pub status: u16,
    /// Null for none.
    pub body: Value,
    pub headers: Vec<(String, String)>,
}

impl Reply {
    pub(super) fn new(status: u16, body: Value) -> Self {
        Self { status, body, headers: Vec::new() }
    }

    pub(super) fn with(mut self, header: &str, value: impl ToString) -> Self {
        self.headers.push((header.into(), value.to_string()));
        self
    }
}

pub(super) type Result<T = Reply> = std::result::Result<T, Refusal>;

#[derive(Clone, Debug)]
pub(super) struct Refusal {
    pub status: u16,
    pub code: &'static str,
    pub message: String,
    /// A code and a message that say more.
    detail: Option<(&'static str, String)>,
    retry_after: Option<u32>,
}

impl Refusal {
    pub(super) fn new(status: u16, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), detail: None, retry_after: None }
    }

    /// Network's 429 for a resource that is busy, which is not throttling.
    pub(super) fn retryable(code: &'static str, message: String) -> Self {
        Self::new(429, "RetryableError", "A retryable error occurred.").detail(code, message)
    }

    pub(super) fn detail(self, code: &'static str, message: String) -> Self {
        Self { detail: Some((code, message)), ..self }
    }

    pub(super) fn retry_after(self, seconds: u32) -> Self {
        Self { retry_after: Some(seconds), ..self }
    }

    pub(super) fn error(&self) -> Value {
        let mut error = json!({"code": self.code, "message": self.message});
        if let Some((code, message)) = &self.detail {
            error["details"] = json!([{"code": code, "message": message}]);
        }
        error
    }

    pub(super) fn into_reply(self) -> Reply {
        self.reply_with(json!({"error": self.error()}))
    }

    /// In the format of OAuth 2.0, which the token endpoints use.
    pub(super) fn into_oauth_reply(self) -> Reply {
        let number = self.message.strip_prefix("AADSTS").and_then(|rest| rest.split(':').next());
        let numbers = Vec::from_iter(number.and_then(|number| number.parse::<u32>().ok()));
        self.reply_with(
            json!({"error": self.code, "error_description": self.message, "error_codes": numbers}),
        )
    }

    fn reply_with(&self, body: Value) -> Reply {
        let reply = Reply::new(self.status, body);
        match self.retry_after {
            Some(seconds) => reply.with("retry-after", seconds),
            None => reply,
        }
    }
}

/// Returns a refusal: `refuse!(400, InvalidParameter, "text {x}")`.
macro_rules! refuse {
    ($status:literal, $code:ident, $($message:tt)+) => {{
        let message = format!($($message)+);
        return Err($crate::azure::wire::Refusal::new($status, stringify!($code), message));
    }};
}
pub(super) use refuse;
