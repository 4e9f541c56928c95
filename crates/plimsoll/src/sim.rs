//! `plimsoll sim`

use std::{
    fs::{self, File},
    io::{Read, Write},
    net::SocketAddr,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, anyhow, ensure};
use plimsoll_kube::manager::shutdown_on_signal;
use plimsoll_lab::{azure, openstack};

use crate::output;

/// Tells a file that we may replace from one that holds somebody's real credentials.
const HEADER: &str = "# Written by plimsoll sim, which replaces it at each start.\n";
/// How much of a file is searched for our mark.
const MARK_BYTES: u64 = 4096;

#[derive(clap::Subcommand)]
pub(crate) enum Sim {
    /// Keystone, Nova, Neutron, Glance, Cinder and Octavia, behind one port
    Openstack(Place),
    /// Resource Manager and the token endpoint, behind one HTTPS port
    Azure(Place),
}

#[derive(clap::Args)]
pub(crate) struct Place {
    /// Where to listen; port 0 takes a free one
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:0")]
    listen: SocketAddr,

    /// Where to write the files that a client needs
    #[arg(long)]
    dir: PathBuf,
}

impl Sim {
    pub(crate) async fn execute(self) -> Result<ExitCode> {
        let shutdown = shutdown_on_signal()?;
        let _serving = match self {
            Self::Openstack(place) => (Some(place.openstack()?), None),
            Self::Azure(place) => (None, Some(place.azure()?)),
        };
        shutdown.cancelled().await;
        Ok(ExitCode::SUCCESS)
    }
}

impl Place {
    fn openstack(&self) -> Result<openstack::Simulator> {
        let mut options = openstack::Options::default();
        options.listen = self.listen;
        let cloud = openstack::Simulator::start(options).map_err(advise("--listen"))?;
        self.publish(&[("clouds.yaml", HEADER, format!("{HEADER}{}", cloud.clouds_yaml()))])?;
        output::print(&format!(
            "A simulated OpenStack is at {}, until Ctrl-C.\nUse the cloud \"lab\" of {}\n",
            cloud.url(),
            self.shown("clouds.yaml"),
        ))?;
        Ok(cloud)
    }

    fn azure(&self) -> Result<azure::Simulator> {
        let mut options = azure::Options::default();
        // As in Azure, so that a client that cannot page or wait is found out.
        (options.listen, options.throttling, options.page_size) = (self.listen, true, 50);
        let cloud = azure::Simulator::start(options).map_err(advise("--listen"))?;
        let login = serde_json::to_string_pretty(&cloud.credentials())?;
        self.publish(&[
            ("ca.pem", HEADER, format!("{HEADER}{}", cloud.ca_pem())),
            ("azure.json", azure::TENANT, format!("{login}\n")),
        ])?;
        output::print(&format!(
            "A simulated Azure is at {}, until Ctrl-C.\nTrust {}, and log in with {}\n",
            cloud.url(),
            self.shown("ca.pem"),
            self.shown("azure.json"),
        ))?;
        Ok(cloud)
    }

    /// Writes each name's text, unless any of the files exists without its mark. They are private
    /// and appear whole, so a script can wait for the last.
    fn publish(&self, files: &[(&str, &str, String)]) -> Result<()> {
        let failed = |name| format!("cannot write {}", self.dir.join(name).display());
        for (name, mark, _) in files {
            check_ours(&self.dir.join(name), mark)
                .with_context(|| failed(name))
                .map_err(advise("--dir"))?;
        }
        for (name, _, text) in files {
            replace(&self.dir, name, text)
                .with_context(|| failed(name))
                .map_err(advise("--dir"))?;
        }
        Ok(())
    }

    fn shown(&self, name: &str) -> String {
        output::printable(&self.dir.join(name).to_string_lossy())
    }
}

fn advise(flag: &str) -> impl FnOnce(anyhow::Error) -> anyhow::Error {
    move |error| anyhow!("{error:#}; choose another {flag}")
}

fn check_ours(file: &Path, mark: &str) -> Result<()> {
    if file.try_exists()? {
        let mut start = Vec::new();
        File::open(file)?.take(MARK_BYTES).read_to_end(&mut start)?;
        let is_ours = match String::from_utf8_lossy(&start) {
            start if mark == HEADER => start.starts_with(mark),
            json => json.contains(mark),
        };
        ensure!(is_ours, "it is not ours to replace");
    }
    Ok(())
}

fn replace(dir: &Path, name: &str, text: &str) -> Result<()> {
    fs::create_dir_all(dir)?;
    let mut draft = tempfile::NamedTempFile::new_in(dir)?;
    draft.write_all(text.as_bytes())?;
    draft.persist(dir.join(name)).map_err(|failed| failed.error)?;
    Ok(())
}
