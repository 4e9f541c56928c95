//! OCM component descriptors, in the schemas v2 and v3alpha1.

use plimsoll_core::Failure;
use serde::Deserialize;
use serde_json::Value;

use super::pull::Repository;
use super::{Layer, unpack, yaml};

const LIMIT_MIB: usize = 1;
const FILE: &str = "component-descriptor.yaml";
const LAYER: &str = "raw-manifest";

/// What a Manifest needs from one version of a component.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Descriptor {
    pub layer: Layer,
    /// Where the module's images are, which is elsewhere once the component has been copied.
    pub images: Vec<String>,
}

#[derive(Deserialize)]
struct Manifest {
    config: Option<Blob>,
}

#[derive(Deserialize)]
struct Blob {
    digest: String,
}

pub(super) async fn pull(
    repository: &Repository,
    repo: &str,
    component: &str,
    version: &str,
) -> Result<Descriptor, Failure> {
    let not_ocm = || invalid("it is not an OCM component");
    // A tag cannot hold a plus.
    let manifest: Manifest = repository.manifest(&version.replace('+', ".build-")).await?;
    let config = repository.blob(&manifest.config.ok_or_else(not_ocm)?.digest, LIMIT_MIB).await?;
    let config: Value = serde_json::from_slice(&config).map_err(|_| not_ocm())?;

    let layer = &config["componentDescriptorLayer"];
    let blob = repository.blob(layer["digest"].as_str().ok_or_else(not_ocm)?, LIMIT_MIB).await?;
    let mut file = unpack::decompressed(blob, LIMIT_MIB)?;
    if layer["mediaType"].as_str().is_none_or(|media_type| media_type.contains("tar")) {
        file = unpack::member(&file, |name| name == FILE)?
            .ok_or_else(|| invalid(format!("it has no {FILE}")))?;
    }
    Descriptor::read(&file, repo, component, version)
}

impl Descriptor {
    pub(super) fn read(
        file: &[u8],
        repo: &str,
        component: &str,
        version: &str,
    ) -> Result<Self, Failure> {
        let documents =
            yaml::documents(file).map_err(|it| invalid(it.why().message()).context(FILE))?;
        let root = documents.first().unwrap_or(&Value::Null);
        let (identity, resources) = if root["meta"]["schemaVersion"] == "v2" {
            (&root["component"], &root["component"]["resources"])
        } else if root["apiVersion"].as_str().is_some_and(|it| it.ends_with("/v3alpha1")) {
            (&root["metadata"], &root["spec"]["resources"])
        } else {
            return Err(invalid("its descriptor is neither of schema v2 nor of v3alpha1"));
        };
        // Otherwise a wrong tag could slip a lower version past the downgrade guard.
        let (name, described) = (text(&identity["name"]), text(&identity["version"]));
        if name != component || described.trim_start_matches('v') != version.trim_start_matches('v')
        {
            return Err(invalid(format!("its descriptor is that of {name}:{described}")));
        }

        let resources = resources.as_array().map(Vec::as_slice).unwrap_or_default();
        let access = resources.iter().rfind(|it| it["name"] == LAYER).map(|it| &it["access"]);
        let access = access.ok_or_else(|| invalid(format!("it has no resource {LAYER}")))?;
        let digest = match text(&access["type"]).trim_end_matches("/v1") {
            "localBlob" | "localOciBlob" => {
                access.get("localReference").unwrap_or(&access["digest"])
            }
            other => return Err(invalid(format!("its {LAYER} is a {other:?}, not a localBlob"))),
        };
        let in_tar = text(&access["mediaType"]).starts_with("application/x-tar");
        let layer = Layer {
            repo: repo.into(),
            name: component.into(),
            digest: text(digest).into(),
            kind: if in_tar { unpack::TAR } else { unpack::PLAIN }.into(),
        };
        // The access type of an image has several spellings, and all have this field.
        let images = (resources.iter())
            .map(|resource| text(&resource["access"]["imageReference"]).to_owned())
            .filter(|image| !image.is_empty());
        Ok(Self { layer, images: images.collect() })
    }

    pub(super) fn weight(&self) -> usize {
        self.images.iter().map(String::len).sum()
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn invalid(problem: impl AsRef<str>) -> Failure {
    Failure::permanent("InvalidDescriptor", problem)
}
