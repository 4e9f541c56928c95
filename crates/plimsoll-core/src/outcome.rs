//! What an operator reports about each piece of its work.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

/// The longest message kept, in characters. A cloud's error page can be any size.
const MESSAGE_LIMIT: usize = 1000;

/// How long a wait may last unless it says otherwise.
const DEFAULT_DEADLINE: Duration = Duration::from_secs(30 * 60);

/// What a problem or a wait means for an object that was already running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Impact {
    /// It still serves, so `Ready` holds.
    Serving,
    /// We could not look, so `Ready` is Unknown.
    Unseen,
    /// We looked and it is wrong, so `Ready` is False.
    Broken,
}

/// The cause of a failure or a wait, in the user's terms.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Why {
    reason: &'static str,
    message: String,
    impact: Impact,
    again_in: Option<Duration>,
}

impl Why {
    /// `reason` is a CamelCase word for programs and `message` a phrase for people. The message
    /// must hold no secret, and nothing that changes from try to try, such as a time.
    pub fn new(reason: &'static str, message: impl AsRef<str>) -> Self {
        Self { reason, message: one_line(message.as_ref()), impact: Impact::Broken, again_in: None }
    }

    /// Replaces the impact, which starts as [`Impact::Broken`].
    #[must_use]
    pub fn with_impact(self, impact: Impact) -> Self {
        Self { impact, ..self }
    }

    /// Says that asking again is pointless for `delay`. For a transient failure this is the
    /// server's `Retry-After`. For a permanent one it marks a cause that lies outside Kubernetes,
    /// where no watch can see it being fixed.
    #[must_use]
    pub fn again_in(self, delay: Duration) -> Self {
        Self { again_in: Some(delay), ..self }
    }

    /// The word for programs.
    pub fn reason(&self) -> &'static str {
        self.reason
    }

    /// The phrase for people: one line, free of control characters.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// What it means for a running object.
    pub fn impact(&self) -> Impact {
        self.impact
    }

    /// The delay given to [`Why::again_in`].
    pub fn delay(&self) -> Option<Duration> {
        self.again_in
    }
}

pub(crate) fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|w| !w.is_empty());
    let mut line = words.collect::<Vec<_>>().join(" ");
    if let Some((cut, _)) = line.char_indices().nth(MESSAGE_LIMIT) {
        line.truncate(cut);
        line.push('…');
    }
    line
}

/// Work that went wrong, in one of three classes.
///
/// This is not an `Error` itself, which lets `?` turn any error into a transient failure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// May heal by itself: retried with backoff, and degrades only after the failure window.
    Transient(Why),
    /// Needs a person: degrades at once, and is tried again when an input changes.
    Permanent(Why),
    /// Something that held state is gone for good, and is never made again.
    Lost(Why),
}

impl Failure {
    /// A failure that may heal, and that says nothing about the object's health.
    pub fn transient(reason: &'static str, message: impl AsRef<str>) -> Self {
        Self::Transient(Why::new(reason, message).with_impact(Impact::Unseen))
    }

    /// A failure that needs a person.
    pub fn permanent(reason: &'static str, message: impl AsRef<str>) -> Self {
        Self::Permanent(Why::new(reason, message))
    }

    /// The proven loss of something that held state.
    pub fn lost(reason: &'static str, message: impl AsRef<str>) -> Self {
        Self::Lost(Why::new(reason, message))
    }

    /// The cause, whatever the class.
    pub fn why(&self) -> &Why {
        match self {
            Self::Transient(why) | Self::Permanent(why) | Self::Lost(why) => why,
        }
    }

    /// See [`Why::with_impact`].
    #[must_use]
    pub fn with_impact(self, impact: Impact) -> Self {
        self.map(|why| why.with_impact(impact))
    }

    /// See [`Why::again_in`].
    #[must_use]
    pub fn again_in(self, delay: Duration) -> Self {
        self.map(|why| why.again_in(delay))
    }

    /// Replaces the reason, keeping the class.
    #[must_use]
    pub fn with_reason(self, reason: &'static str) -> Self {
        self.map(|why| Why { reason, ..why })
    }

    /// Puts what was being attempted in front of the message.
    #[must_use]
    pub fn context(self, attempt: impl std::fmt::Display) -> Self {
        self.map(|why| Why { message: one_line(&format!("{attempt}: {}", why.message)), ..why })
    }

    fn map(self, change: impl FnOnce(Why) -> Why) -> Self {
        match self {
            Self::Transient(why) => Self::Transient(change(why)),
            Self::Permanent(why) => Self::Permanent(change(why)),
            Self::Lost(why) => Self::Lost(change(why)),
        }
    }
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        let mut message = error.to_string();
        let mut source = error.source();
        while let Some(cause) = source {
            let text = cause.to_string();
            // Many errors already quote their source.
            if !message.contains(&text) {
                message = format!("{message}: {text}");
            }
            source = cause.source();
        }
        Self::transient("RequestFailed", message)
    }
}

/// Work that is under way elsewhere.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wait {
    pub(crate) why: Why,
    pub(crate) deadline: Duration,
    pub(crate) polled: bool,
    pub(crate) stage: u64,
}

impl Wait {
    /// A wait whose end only another look can reveal.
    pub fn polled(reason: &'static str, message: impl AsRef<str>) -> Self {
        Self { why: Why::new(reason, message), deadline: DEFAULT_DEADLINE, polled: true, stage: 0 }
    }

    /// A wait whose end a watch will announce.
    pub fn watched(reason: &'static str, message: impl AsRef<str>) -> Self {
        Self::polled(reason, message).relayed()
    }

    /// The same wait as seen by an object that watches the one that waits.
    #[must_use]
    pub fn relayed(self) -> Self {
        Self { polled: false, ..self }
    }

    /// Replaces the default deadline of 30 minutes. Past it the wait goes on, but degrades.
    #[must_use]
    pub fn within(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    /// Says how far the work has come. The deadline starts again at each new stage, so that it
    /// catches work that has stalled rather than work that is long.
    #[must_use]
    pub fn at_stage(self, stage: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        stage.hash(&mut hasher);
        Self { stage: hasher.finish(), ..self }
    }

    /// See [`Why::with_impact`].
    #[must_use]
    pub fn with_impact(self, impact: Impact) -> Self {
        Self { why: self.why.with_impact(impact), ..self }
    }

    /// What is being waited for.
    pub fn why(&self) -> &Why {
        &self.why
    }
}

/// How one step of a pass ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It is as the spec asks.
    Done,
    /// It is on its way.
    Waiting(Wait),
    /// It went wrong.
    Failed(Failure),
    /// It was not tried, because a step that it needs is not done.
    Blocked,
}

impl From<Wait> for Outcome {
    fn from(wait: Wait) -> Self {
        Self::Waiting(wait)
    }
}

impl From<Failure> for Outcome {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl<T> From<Result<T, Failure>> for Outcome {
    fn from(result: Result<T, Failure>) -> Self {
        result.map_or_else(Self::Failed, |_| Self::Done)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_error_is_transient_and_keeps_its_sources() {
        let inner = std::io::Error::other("connection refused");
        let outer = serde_json::Error::io(inner);
        let failure = Failure::from(outer);
        assert!(matches!(failure, Failure::Transient(_)));
        assert_eq!(failure.why().message(), "connection refused");
        assert_eq!(failure.why().impact(), Impact::Unseen);
    }

    #[test]
    fn messages_are_one_bounded_line() {
        assert_eq!(Why::new("R", " a\r\n\tb\u{1b}[31m ").message(), "a b [31m");
        assert_eq!(Why::new("R", "é".repeat(5000)).message().chars().count(), MESSAGE_LIMIT + 1);
    }
}
