//! The way to an apiserver, as a client or as a kubeconfig file.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

/// Users have tokens, not certificates, so that they stay themselves through a proxy.
#[derive(Clone)]
pub(super) struct Access {
    pub(super) port: u16,
    pub(super) ca_pem: String,
    pub(super) token: String,
}

impl Access {
    pub(super) fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    pub(super) fn client(&self) -> Result<kube::Client> {
        let mut config = kube::Config::new(self.url().parse()?);
        let ca = CertificateDer::from_pem_slice(self.ca_pem.as_bytes())?;
        config.root_cert = Some(vec![ca.to_vec()]);
        config.auth_info.token = Some(self.token.clone().into());
        Ok(config.try_into()?)
    }

    /// This apiserver, as the user of a kubeconfig that was written for it.
    pub(super) fn with_user_of(&self, kubeconfig: &Path) -> Result<Self> {
        let read = || {
            let config: Value = serde_json::from_slice(&std::fs::read(kubeconfig).ok()?).ok()?;
            let token = config["users"][0]["user"]["token"].as_str()?.to_owned();
            (config["clusters"][0]["cluster"]["server"] == self.url()).then_some(token)
        };
        let token = read().with_context(|| {
            format!("{} is not a kubeconfig of this control plane", kubeconfig.display())
        })?;
        Ok(Self { token, ..self.clone() })
    }

    /// Writes a kubeconfig under a new name in `dir`.
    pub(super) fn write_new(&self, dir: &Path) -> Result<PathBuf> {
        let (mut file, path) =
            tempfile::NamedTempFile::with_prefix_in("kubeconfig-", dir)?.keep()?;
        file.write_all(self.kubeconfig().as_bytes())?;
        Ok(path)
    }

    pub(super) fn kubeconfig(&self) -> String {
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
            "clusters": [{"name": "lab", "cluster": {
                "server": self.url(),
                "certificate-authority-data": BASE64_STANDARD.encode(&self.ca_pem),
            }}],
            "users": [{"name": "lab", "user": {"token": self.token}}],
        });
        format!("{config:#}\n")
    }
}
