//! Fields that the API accepts but the controllers do not act on yet.
//!
//! They are reported so that none is silently ignored.

use super::{
    IdentityRef, IdentityType, OpenStackClusterSpec, OpenStackMachineSpec, OpenStackServerSpec,
};

impl OpenStackClusterSpec {
    /// The paths of unserved fields that are in use, the bastion's aside.
    pub(crate) fn unserved(&self) -> Vec<String> {
        in_use("spec", [identity(Some(&self.identity_ref))])
    }
}

impl OpenStackMachineSpec {
    /// The paths of unserved fields that are in use, for a spec that lies at `prefix`.
    pub(crate) fn unserved(&self, prefix: &str) -> Vec<String> {
        in_use(
            prefix,
            [
                identity(self.identity_ref.as_ref()),
                ("image.imageRef", self.image.image_ref.is_some()),
                ("floatingIPPoolRef", self.floating_ip_pool_ref.is_some()),
            ],
        )
    }
}

impl OpenStackServerSpec {
    /// The paths of unserved fields that are in use.
    pub(crate) fn unserved(&self) -> Vec<String> {
        in_use(
            "spec",
            [
                identity(Some(&self.identity_ref)),
                ("image.imageRef", self.image.image_ref.is_some()),
                ("floatingIPPoolRef", self.floating_ip_pool_ref.is_some()),
            ],
        )
    }
}

fn identity(identity: Option<&IdentityRef>) -> (&'static str, bool) {
    ("identityRef.type", identity.is_some_and(|it| it.type_ == IdentityType::ClusterIdentity))
}

fn in_use<const N: usize>(prefix: &str, fields: [(&str, bool); N]) -> Vec<String> {
    fields
        .into_iter()
        .filter(|(_, used)| *used)
        .map(|(name, _)| format!("{prefix}.{name}"))
        .collect()
}
