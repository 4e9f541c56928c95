//! The Azure operands' init container, which adds the mounted credentials to the cloud config.

#[cfg(test)]
mod tests;

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use clap::ArgAction;

use crate::cloud_config::azure::Config;

/// The most that a ConfigMap or a Secret can hold.
const SIZE_LIMIT: u64 = 1 << 20;

const CLIENT_ID: &str = "azure_client_id";
const CLIENT_SECRET: &str = "azure_client_secret";
const TENANT_ID: &str = "azure_tenant_id";
const TOKEN_FILE: &str = "azure_federated_token_file";

/// Writes an Azure cloud config with the credentials of a mounted Secret in it.
#[derive(Clone, Debug, clap::Args)]
pub struct Injector {
    /// The cloud config to read.
    #[arg(long, value_name = "FILE", default_value = "/tmp/cloud-config/cloud.conf")]
    cloud_config_file_path: PathBuf,

    /// Where to write the config with the credentials.
    #[arg(long, value_name = "FILE", default_value = "/tmp/merged-cloud-config/cloud.conf")]
    output_file_path: PathBuf,

    /// The folder where the Secret is mounted.
    #[arg(long, value_name = "DIR", default_value = "/etc/azure/credentials")]
    creds_path: PathBuf,

    /// Turn useManagedIdentityExtension off, if the config has it.
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1)]
    #[arg(require_equals = true, default_value_t = false, default_missing_value = "true")]
    disable_identity_extension_auth: bool,

    /// Ignored: the Secret's files decide.
    #[arg(long = "enable-azure-workload-identity", value_name = "BOOL", num_args = 0..=1)]
    _enable_azure_workload_identity: Option<String>,
}

impl Injector {
    /// Replaces the output file in one step, or leaves it as it was. No error holds a secret.
    pub fn run(&self) -> io::Result<()> {
        let path = &self.cloud_config_file_path;
        let mut config = Config::parse(&read(path)?).map_err(|failure| {
            io::Error::other(format!("{}: {}", path.display(), failure.why().message()))
        })?;

        config.set("aadClientId", self.required(CLIENT_ID)?);
        match (self.credential(TOKEN_FILE)?, self.credential(CLIENT_SECRET)?) {
            (Some(token_file), None) => {
                config.set("tenantId", self.required(TENANT_ID)?);
                config.set("aadFederatedTokenFile", token_file);
                config.set("useFederatedWorkloadIdentityExtension", true);
            }
            (None, Some(secret)) => config.set("aadClientSecret", secret),
            (Some(_), Some(_)) => {
                return Err(self.refusal(&format!("both {CLIENT_SECRET} and {TOKEN_FILE}")));
            }
            (None, None) => {
                return Err(self.refusal(&format!("neither {CLIENT_SECRET} nor {TOKEN_FILE}")));
            }
        }
        let managed_identity = "useManagedIdentityExtension";
        if self.disable_identity_extension_auth && config.get(managed_identity).is_some() {
            config.set(managed_identity, false);
        }

        let path = &self.output_file_path;
        replace(path, &config.into_json()).map_err(|error| about("write", path, &error))
    }

    /// A file of the Secret, less the byte-order mark and final newline that editors add.
    /// An empty one counts as absent.
    fn credential(&self, name: &str) -> io::Result<Option<String>> {
        let text = match read(&self.creds_path.join(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            text => text?,
        };
        let value = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        Ok((!value.is_empty()).then(|| value.to_owned()))
    }

    fn required(&self, name: &str) -> io::Result<String> {
        self.credential(name)?.ok_or_else(|| self.refusal(&format!("no {name}")))
    }

    fn refusal(&self, contents: &str) -> io::Error {
        io::Error::other(format!(
            "the credentials in {} have {contents}",
            self.creds_path.display()
        ))
    }
}

fn read(path: &Path) -> io::Result<String> {
    let read = || {
        let mut bytes = Vec::new();
        if File::open(path)?.take(SIZE_LIMIT + 1).read_to_end(&mut bytes)? as u64 > SIZE_LIMIT {
            return Err(io::Error::other("it is larger than the limit of 1 MiB"));
        }
        let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        text.ok_or_else(|| io::Error::other("it is not UTF-8 text"))
    };
    read().map_err(|error| about("read", path, &error))
}

fn replace(path: &Path, text: &str) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(text.as_bytes())?;
    // The operand's container may run as another user than this one.
    file.as_file().set_permissions(Permissions::from_mode(0o644))?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

fn about(action: &str, path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot {action} {}: {error}", path.display()))
}
