//! What a world needs to know about an infrastructure provider.

use serde_json::{Value, json};

use super::namespace::{Namespace, Role};
use super::object::Kind;
use super::witness::Dialect;

/// Is implemented by the type of a world's `cloud`.
pub(crate) trait Provider: Sized + Send + Sync {
    /// Which cloud to use. The default is the usual simulator.
    type Target: Default;
    /// What each namespace knows of the cloud.
    type Facts: Sync;

    /// Its name in `--controllers`.
    const NAME: &'static str;
    /// What the names of its namespace and its service account begin with.
    const PREFIX: &'static str;
    /// Those whose status the operator writes: first the cluster, then the machine.
    const KINDS: &'static [Kind];
    const DIALECT: Dialect;

    async fn open(target: Self::Target) -> Self;

    fn is_real(&self) -> bool;

    fn facts(&self) -> Self::Facts;

    /// The flags of `run` that lead to this cloud.
    fn flags(&self) -> Vec<String> {
        Vec::new()
    }

    /// Puts credentials into a new namespace.
    async fn furnish(&self, namespace: &Namespace<Self>);

    fn usual_cluster(facts: &Self::Facts) -> Value;

    fn usual_machine(facts: &Self::Facts) -> Value;

    /// What the provider needs in Cluster API's own Machine.
    fn core_machine(_cluster: &str, _role: Role) -> Value {
        json!({})
    }

    /// Fails if the cloud saw something that no test may cause.
    fn judge(&self) {}
}
