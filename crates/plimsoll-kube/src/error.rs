//! The error that stops a process, as opposed to one object's failure.

/// Why an operator or the manager cannot go on, in words for the person who started it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    /// An error whose cause is `message`: one line, which says what to do if that is known.
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        Self(cause(&error))
    }
}

/// The part of a client error that means something to a user.
pub fn cause(error: &kube::Error) -> String {
    if let kube::Error::Api(status) = error {
        return status.message.clone();
    }
    let mut innermost: &dyn std::error::Error = error;
    while let Some(source) = innermost.source() {
        innermost = source;
    }
    innermost.to_string()
}
