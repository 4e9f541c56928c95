//! The error that stops a process, as opposed to one object's failure.

use std::fmt::Display;

use kube::client::AuthError;

/// Why an operator or the manager cannot go on, in words for the person who started it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    /// An error whose cause is `message`: one line, which says what to do if that is known.
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }

    /// A person's call to the apiserver failed. `what` is such as `list Secrets`.
    #[doc(hidden)]
    pub fn cannot(what: impl Display, error: &kube::Error) -> Self {
        let advice = match error {
            kube::Error::Api(status) if status.code == 401 => RENEW,
            kube::Error::Api(status) if status.code == 403 => {
                "ask for that right, or choose another user with --context"
            }
            kube::Error::Api(status) if status.message.contains("webhook") => {
                "check that the operator which serves that webhook is running"
            }
            kube::Error::Api(status) if status.code < 500 => "see to that, and try again",
            _ => "check that the cluster is up, and try again",
        };
        Self(format!("cannot {what}: {}; {advice}", cause(error)))
    }

    /// The cluster lacks CRDs. `controllers` is the value of `--controllers` that brings them.
    #[doc(hidden)]
    pub fn not_served(kinds: impl Display, controllers: impl Display) -> Self {
        Self(format!(
            "the cluster does not serve {kinds}; apply the output of `plimsoll manifests \
             --controllers {controllers}`, or choose another cluster with --context"
        ))
    }
}

pub(crate) const RENEW: &str = "log in again, or choose another user with --context";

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
    let mut innermost: &(dyn std::error::Error + 'static) = error;
    while let Some(source) = innermost.source() {
        if let Some(error) = source.downcast_ref() {
            return credential_problem(error);
        }
        innermost = source;
    }
    innermost.to_string()
}

/// The client's own words would quote a plugin's output, which may be a token.
fn credential_problem(error: &AuthError) -> String {
    match error {
        AuthError::AuthExecStart(error) => format!("its exec plugin cannot be started: {error}"),
        AuthError::AuthExecRun { out, .. } => format!("its exec plugin failed ({})", out.status),
        AuthError::AuthExecParse(_)
        | AuthError::ExecPluginFailed
        | AuthError::MalformedTokenExpirationDate(_) => {
            "its exec plugin printed no valid ExecCredential".into()
        }
        AuthError::MissingCommand => "its exec plugin has no command".into(),
        AuthError::ReadTokenFile(error, _) => format!("its token file cannot be read: {error}"),
        AuthError::AuthExec(_) => "its auth-provider failed, or is not supported".into(),
        _ => "its credentials are malformed".into(),
    }
}
