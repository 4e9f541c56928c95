//! `plimsoll sim`

use std::{
    fs::{self, File},
    io::{Read, Write},
    net::SocketAddr,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use plimsoll_kube::manager::shutdown_on_signal;
use plimsoll_lab::openstack::{Options, Simulator};

use crate::output;

/// Tells a file that we may replace from one that holds somebody's real credentials.
const HEADER: &str = "# Written by plimsoll sim, which replaces it at each start.\n";

#[derive(clap::Subcommand)]
pub(crate) enum Sim {
    /// Keystone, Nova, Neutron, Glance, Cinder and Octavia, behind one port
    Openstack {
        /// Where to listen; port 0 takes a free one
        #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:0")]
        listen: SocketAddr,

        /// Where to write clouds.yaml
        #[arg(long)]
        dir: PathBuf,
    },
}

impl Sim {
    pub(crate) async fn execute(self) -> Result<ExitCode> {
        let Self::Openstack { listen, dir } = self;
        let shutdown = shutdown_on_signal()?;
        let mut options = Options::default();
        options.listen = listen;
        let cloud = Simulator::start(options)?;

        let file = dir.join("clouds.yaml");
        publish(&dir, &file, &cloud.clouds_yaml())
            .with_context(|| format!("cannot write {}", file.display()))?;
        output::print(&format!(
            "A simulated OpenStack is at {}, until Ctrl-C.\nUse the cloud \"lab\" of {}\n",
            cloud.url(),
            output::printable(&file.to_string_lossy()),
        ))?;
        shutdown.cancelled().await;
        Ok(ExitCode::SUCCESS)
    }
}

/// The file is private and appears whole, so a script can wait for it.
fn publish(dir: &Path, file: &Path, text: &str) -> Result<()> {
    if file.try_exists()? {
        let mut start = Vec::new();
        File::open(file)?.take(HEADER.len() as u64).read_to_end(&mut start)?;
        ensure!(start == HEADER.as_bytes(), "it is not ours to replace; choose another --dir");
    }
    fs::create_dir_all(dir)?;
    let mut draft = tempfile::NamedTempFile::new_in(dir)?;
    write!(draft, "{HEADER}{text}")?;
    draft.persist(file).map_err(|failed| failed.error)?;
    Ok(())
}
