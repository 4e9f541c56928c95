//! Pushes modules as OCM components, over the distribution API.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest::SHA256;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{CONTENT_TYPE, LOCATION};
use reqwest::{RequestBuilder, Response};
use serde_json::{Value, json};

use super::{Auth, PASSWORD, USER};

pub(super) const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
const CONFIG_TYPE: &str = "application/vnd.ocm.software.component.config.v1+json";
const DESCRIPTOR_TYPE: &str = "application/vnd.ocm.software.component-descriptor.v2+yaml+tar";

/// One version of a module.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Component {
    /// Such as `example.com/module/greeter`.
    pub name: String,
    pub version: String,
    /// The module's objects.
    pub yaml: Vec<u8>,
    /// Whether the layer is a tar that holds them, as it is unless changed.
    pub in_tar: bool,
    /// Where its images are.
    pub images: Vec<String>,
}

impl Component {
    pub fn new(name: &str, version: &str, yaml: impl Into<Vec<u8>>) -> Self {
        let (name, version) = (name.into(), version.into());
        Self { name, version, yaml: yaml.into(), in_tar: true, images: Vec::new() }
    }

    fn descriptor(&self, layer: &Value) -> Value {
        let access = json!({
            "type": "localBlob", "localReference": layer["digest"], "mediaType": layer["mediaType"],
        });
        let mut resources = vec![json!({"name": "raw-manifest", "type": "yaml", "access": access})];
        for (index, image) in self.images.iter().enumerate() {
            let access = json!({"type": "ociArtifact", "imageReference": image});
            let name = format!("image-{index}");
            resources.push(json!({"name": name, "type": "ociArtifact", "access": access}));
        }
        json!({
            "meta": {"schemaVersion": "v2"},
            "component": {"name": self.name, "version": self.version, "resources": resources},
        })
    }
}

/// The way into one registry.
#[derive(Clone, Debug)]
pub struct Publisher {
    client: reqwest::Client,
    host: String,
    auth: Auth,
}

impl Publisher {
    pub(super) fn new(host: String, auth: Auth) -> Result<Self> {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        Ok(Self { client: client.timeout(Duration::from_mins(1)).build()?, host, auth })
    }

    /// The address and port.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// What `--oci-registry-host` and a Manifest's `repo` take.
    pub fn url(&self) -> String {
        format!("http://{}", self.host)
    }

    /// A `.dockerconfigjson` for this registry. The right password is [`PASSWORD`].
    pub fn docker_config(&self, password: &str) -> String {
        let auth = BASE64_STANDARD.encode(format!("{USER}:{password}"));
        json!({"auths": {self.url(): {"auth": auth}}}).to_string()
    }

    /// Pushes a whole component, and returns the digest of the layer with its objects.
    pub async fn publish(&self, component: &Component) -> Result<String> {
        let Component { name, version, yaml, in_tar, .. } = component;
        let (media_type, content) = match in_tar {
            true => ("application/x-tar", tar(&[("manifest.yaml", yaml)])?),
            false => ("application/octet-stream", yaml.clone()),
        };
        let layer = self.push_layer(name, media_type, &content).await?;
        let descriptor = serde_saphyr::to_string(&component.descriptor(&layer))?;
        let descriptor = tar(&[("component-descriptor.yaml", descriptor.as_bytes())])?;
        let descriptor = self.push_layer(name, DESCRIPTOR_TYPE, &descriptor).await?;
        let config = json!({"componentDescriptorLayer": descriptor}).to_string();
        let config = self.push_layer(name, CONFIG_TYPE, config.as_bytes()).await?;

        let manifest = json!({
            "schemaVersion": 2, "mediaType": MANIFEST_TYPE,
            "config": config, "layers": [descriptor, layer],
        });
        let url =
            format!("{}/manifests/{}", self.repository(name), version.replace('+', ".build-"));
        let request = self.client.put(url).header(CONTENT_TYPE, MANIFEST_TYPE);
        self.send(request.body(manifest.to_string())).await?;
        Ok(digest(&content))
    }

    /// Pushes one blob into a component's repository, and returns its digest.
    pub async fn push_blob(&self, component: &str, content: &[u8]) -> Result<String> {
        let uploads = format!("{}/blobs/uploads/", self.repository(component));
        let begun = self.send(self.client.post(uploads)).await?;
        let location = begun.headers().get(LOCATION).context("the upload has no location")?;
        let mut url = begun.url().join(location.to_str()?)?;
        url.query_pairs_mut().append_pair("digest", &digest(content));
        self.send(self.client.put(url).body(content.to_vec())).await?;
        Ok(digest(content))
    }

    async fn push_layer(&self, component: &str, media_type: &str, content: &[u8]) -> Result<Value> {
        let digest = self.push_blob(component, content).await?;
        Ok(json!({"mediaType": media_type, "digest": digest, "size": content.len()}))
    }

    pub(super) async fn ping(&self) -> Result<()> {
        self.send(self.client.get(format!("{}/v2/", self.url()))).await.map(drop)
    }

    fn repository(&self, component: &str) -> String {
        format!("{}/v2/component-descriptors/{component}", self.url())
    }

    async fn send(&self, mut request: RequestBuilder) -> Result<Response> {
        if self.auth != Auth::Anonymous {
            request = request.basic_auth(USER, Some(PASSWORD));
        }
        let response = request.send().await?;
        let status = response.status();
        ensure!(status.is_success(), "the registry answered {status}: {}", response.text().await?);
        Ok(response)
    }
}

/// The name that a registry gives to `content`.
pub fn digest(content: &[u8]) -> String {
    let hash = aws_lc_rs::digest::digest(&SHA256, content);
    let hex: Vec<_> = hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    format!("sha256:{}", hex.concat())
}

/// An archive of these files. Their names are stored as given, even those that tools refuse.
pub fn tar(files: &[(&str, &[u8])]) -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        let field = header.as_old_mut().name.get_mut(..name.len());
        field.context("the name is too long")?.copy_from_slice(name.as_bytes());
        header.set_entry_type(tar::EntryType::Regular);
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        header.set_cksum();
        archive.append(&header, *content)?;
    }
    Ok(archive.into_inner()?)
}
