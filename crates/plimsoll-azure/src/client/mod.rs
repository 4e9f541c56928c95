//! Logins and raw calls to Azure Resource Manager.
//!
//! Every failure from here has [`Impact::Unseen`](plimsoll_core::Impact::Unseen): a call that
//! went wrong says nothing about what is in the cloud.

mod certificate;
mod classify;
mod clouds;
mod id;
mod imagined;
pub(crate) mod kind;
mod login;
mod operation;
mod session;
mod sessions;
#[cfg(test)]
pub(crate) mod tests;
mod transport;

pub(crate) use plimsoll_client::RECHECK;
pub(crate) use reqwest::Method;

pub(crate) use self::classify::Fault;
pub(crate) use self::clouds::Endpoints;
pub(crate) use self::id::Id;
pub(crate) use self::imagined::dependants;
pub(crate) use self::kind::Kind;
pub(crate) use self::login::{Credentials, Proof};
pub(crate) use self::operation::{Operation, Progress, State};
pub(crate) use self::session::{Guard, Session, Write, Written};
pub(crate) use self::sessions::Sessions;

/// The reasons that the client's failures carry.
pub(crate) mod reason {
    pub(crate) use plimsoll_client::reason::*;

    /// Permanent: Azure refuses the identity, or its token.
    pub(crate) const AUTHENTICATION_FAILED: &str = "AuthenticationFailed";
    /// Permanent: the spec names a cloud or a resource in a way that Azure cannot be asked about.
    pub(crate) const INVALID_SPEC: &str = "InvalidSpec";
    /// Azure accepted a request, and could not carry it out.
    pub(crate) const PROVISIONING_FAILED: &str = "ProvisioningFailed";
    /// Transient: the location or zone has no room for the VM just now.
    pub(crate) const NO_CAPACITY: &str = "NoCapacity";
}
