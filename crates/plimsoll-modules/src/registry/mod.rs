//! Modules as they lie in an OCI registry: their descriptors, and the objects in their layers.
//!
//! All of it is held in memory, so nothing that a registry sends ever reaches a disk.

mod access;
mod descriptor;
mod pull;
mod shelf;
#[cfg(test)]
mod tests;
mod unpack;
mod yaml;

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use plimsoll_client::Trust;
use plimsoll_core::Failure;
use plimsoll_kube::{Contents, Inputs, Key};
use serde_json::Value;

use access::Access;
pub(crate) use descriptor::Descriptor;
use pull::Repository;
use shelf::Shelf;

/// The most that a layer may be, both as it is downloaded and as it is unpacked.
const LAYER_LIMIT_MIB: usize = 16;
/// Roughly how much memory the parsed layers may take together.
const LAYERS_KEPT: usize = 128 << 20;
const DESCRIPTORS_KEPT: usize = 4 << 20;

/// Where modules come from.
#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "registry")]
pub(crate) struct Options {
    /// The registry that holds the modules, if it needs no credentials. Start it with http:// if
    /// it has no TLS.
    #[arg(long, value_name = "HOST", conflicts_with = "oci_registry_cred_secret")]
    pub oci_registry_host: Option<String>,

    /// A Secret whose .dockerconfigjson names that registry and holds its credentials.
    #[arg(long, value_name = "NAME")]
    pub oci_registry_cred_secret: Option<String>,

    /// The path of the modules within the registry.
    #[arg(long, value_name = "PATH")]
    pub modules_repository_subpath: Option<String>,
}

/// One layer, as a Manifest's `spec.install.source` names it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Layer {
    pub repo: String,
    /// The OCM component's name.
    pub name: String,
    /// The field `ref`.
    pub digest: String,
    /// The field `type`: `oci-ref` for YAML, or `oci-dir` for a tar that holds it.
    pub kind: String,
}

/// The registries as one operator sees them.
pub(crate) struct Registry {
    options: Options,
    secrets: Arc<Contents<Secret>>,
    namespace: String,
    pulls: Pulls,
}

impl Registry {
    /// The credentials are read from `secrets`, in `namespace`. The caller keeps those watched.
    pub(crate) fn new(
        options: Options,
        secrets: Arc<Contents<Secret>>,
        namespace: &str,
        failure_window: Duration,
        trust: Trust,
    ) -> Self {
        let recheck = (failure_window / 2).clamp(Duration::from_secs(1), Duration::from_mins(1));
        Self { options, secrets, namespace: namespace.into(), pulls: Pulls::new(trust, recheck) }
    }

    /// The objects of a layer in file order, with lists flattened. There is at least one, and
    /// each has an `apiVersion`, a `kind` and a name.
    pub(crate) async fn objects(
        &self,
        inputs: &Inputs,
        layer: &Layer,
    ) -> Result<Arc<[Value]>, Failure> {
        let access = self.access(inputs).await;
        // What was verified by its digest stays good, whatever becomes of the credentials.
        match self.pulls.layers.peek(layer) {
            Some(objects) => Ok(objects),
            None => self.pulls.objects(&access?, layer).await,
        }
    }

    /// What goes into the `repo` of a generated Manifest.
    pub(crate) async fn repo(&self, inputs: &Inputs) -> Result<String, Failure> {
        self.access(inputs).await?.repo()
    }

    /// One version of an OCM component in the configured registry.
    pub(crate) async fn descriptor(
        &self,
        inputs: &Inputs,
        component: &str,
        version: &str,
    ) -> Result<Arc<Descriptor>, Failure> {
        self.pulls.descriptor(&self.access(inputs).await?, component, version).await
    }

    async fn access(&self, inputs: &Inputs) -> Result<Access, Failure> {
        let subpath = self.options.modules_repository_subpath.as_deref().unwrap_or_default();
        let Some(name) = &self.options.oci_registry_cred_secret else {
            return Access::anonymous(self.options.oci_registry_host.as_deref(), subpath);
        };
        let key = Key::new(&self.namespace, name);
        let secret = self.secrets.get(inputs, &key).await?;
        let config = secret.as_ref().map(|it| it.data.as_ref()?.get(".dockerconfigjson"));
        let access = match config {
            Some(Some(config)) => Access::from_docker_config(&config.0, subpath),
            Some(None) => Err(access::invalid("it has no key .dockerconfigjson")),
            None => Err(access::invalid("it does not exist")),
        };
        access.map_err(|failure| failure.context(format_args!("the registry's Secret {key}")))
    }
}

/// Pulls each thing once, however many ask for it.
struct Pulls {
    layers: Shelf<Layer, Arc<[Value]>>,
    descriptors: Shelf<[String; 3], Arc<Descriptor>>,
    trust: Trust,
    /// How soon to look again at a fault that lies in the registry.
    recheck: Duration,
}

impl Pulls {
    fn new(trust: Trust, recheck: Duration) -> Self {
        let layers = Shelf::new(LAYERS_KEPT, |objects: &Arc<[Value]>| yaml::weight(objects));
        let descriptors = Shelf::new(DESCRIPTORS_KEPT, |it: &Arc<Descriptor>| it.weight());
        Self { layers, descriptors, trust, recheck }
    }

    async fn objects(&self, access: &Access, layer: &Layer) -> Result<Arc<[Value]>, Failure> {
        let pull = async {
            let in_tar = unpack::is_tar(&layer.kind)?;
            let repository =
                Repository::new(access, &self.trust, &layer.repo, &layer.name, self.recheck)?;
            let blob = repository.blob(&layer.digest, LAYER_LIMIT_MIB).await?;
            let parse = move || yaml::objects(&unpack::file(blob, in_tar, LAYER_LIMIT_MIB)?);
            tokio::task::spawn_blocking(parse).await?
        };
        let objects = self.layers.get(layer, access.fingerprint(), pull).await;
        let Layer { digest, name, .. } = layer;
        objects.map_err(|failure| failure.context(format_args!("layer {digest} of {name}")))
    }

    async fn descriptor(
        &self,
        access: &Access,
        component: &str,
        version: &str,
    ) -> Result<Arc<Descriptor>, Failure> {
        let repo = access.repo()?;
        let pull = async {
            let repository = Repository::new(access, &self.trust, &repo, component, self.recheck)?;
            // A tag can be pushed again, so even a descriptor that is wrong may mend.
            let pulled = descriptor::pull(&repository, &repo, component, version).await;
            pulled.map(Arc::new).map_err(|failure| match failure {
                Failure::Permanent(_) => failure.again_in(self.recheck),
                _ => failure,
            })
        };
        let key = [repo.clone(), component.into(), version.into()];
        let descriptor = self.descriptors.get(&key, access.fingerprint(), pull).await;
        descriptor.map_err(|it| it.context(format_args!("component {component}:{version}")))
    }
}

fn too_large(what: &str, limit_mib: usize) -> Failure {
    Failure::permanent("LayerTooLarge", format!("{what} larger than the limit of {limit_mib} MiB"))
}

fn malformed(problem: impl AsRef<str>) -> Failure {
    Failure::permanent("InvalidLayer", problem)
}
