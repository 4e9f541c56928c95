//! Installs the projects' own releases, each checked against its published SHA-256.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use aws_lc_rs::digest;

use super::{KUBERNETES, show};
use crate::Tethered;

const KUBERNETES_PATCH: u32 = 3;
const ETCD: &str = "v3.6.5";
const MIB: u64 = 1 << 20;
const MAX_DOWNLOAD: u64 = 512 * MIB;
const MAX_CHECKSUMS: u64 = MIB;

pub(super) struct Releases {
    http: reqwest::Client,
    kubernetes: String,
    etcd: String,
    arch: &'static str,
    progress: fn(&str),
}

impl Releases {
    pub(super) fn official() -> Result<Self> {
        Ok(Self {
            arch: go_arch(std::env::consts::OS, std::env::consts::ARCH)?,
            http: reqwest::Client::builder()
                .https_only(true)
                .connect_timeout(Duration::from_secs(30))
                .read_timeout(Duration::from_secs(60))
                .timeout(Duration::from_secs(30 * 60))
                .build()?,
            kubernetes: "https://dl.k8s.io/release".into(),
            etcd: "https://github.com/etcd-io/etcd/releases/download".into(),
            progress: show,
        })
    }

    pub(super) async fn install(&self, prefix: &Path) -> Result<()> {
        let bin = prefix.join("bin");
        fs::create_dir_all(&bin).with_context(|| format!("cannot make {}", bin.display()))?;
        self.install_etcd(&bin).await?;
        let (base, arch) = (&self.kubernetes, self.arch);
        for name in ["kube-apiserver", "kube-controller-manager", "kubectl"] {
            let url = format!("{base}/v{KUBERNETES}.{KUBERNETES_PATCH}/bin/linux/{arch}/{name}");
            self.download(&url, &format!("{url}.sha256"), &bin.join(name)).await?;
            fs::set_permissions(bin.join(name), PermissionsExt::from_mode(0o755))?;
        }
        Ok(())
    }

    async fn install_etcd(&self, bin: &Path) -> Result<()> {
        let release = format!("{}/{ETCD}", self.etcd);
        let folder = format!("etcd-{ETCD}-linux-{}", self.arch);
        let archive = bin.join("etcd.tar.gz");
        let url = format!("{release}/{folder}.tar.gz");
        self.download(&url, &format!("{release}/SHA256SUMS"), &archive).await?;

        let mut tar = Command::new("tar");
        tar.args(["-xzf", "etcd.tar.gz", "--no-same-owner", "--strip-components=1"])
            .arg(format!("{folder}/etcd"))
            .current_dir(bin)
            .stdin(Stdio::null());
        let mut tar = Tethered::spawn(&mut tar).context("cannot run tar")?;
        let status = tar.exited(Duration::from_secs(300)).await.context("waiting for tar")?;
        ensure!(status.success(), "tar could not unpack {url} ({status})");
        Ok(fs::remove_file(archive)?)
    }

    async fn download(&self, url: &str, checksums_url: &str, target: &Path) -> Result<()> {
        let name = url.rsplit('/').next().unwrap_or(url);
        let mut checksums = Vec::new();
        self.fetch(checksums_url, MAX_CHECKSUMS, &mut checksums).await?;
        let checksums = String::from_utf8_lossy(&checksums);
        let expected = published_checksum(&checksums, name)
            .with_context(|| format!("{checksums_url} has no SHA-256 for {name}"))?;

        (self.progress)(&format!("Downloading {url}"));
        let mut file = File::create(target)?;
        let actual = self.fetch(url, MAX_DOWNLOAD, &mut file).await?;
        ensure!(
            actual.eq_ignore_ascii_case(expected),
            "{url} is damaged: its SHA-256 is {actual}, but {expected} is published"
        );
        Ok(file.sync_all()?)
    }

    /// Copies at most `limit` bytes into `sink`, and returns their SHA-256.
    async fn fetch(&self, url: &str, limit: u64, sink: &mut impl Write) -> Result<String> {
        let copy = async {
            let mut response = self.http.get(url).send().await?.error_for_status()?;
            let total = response.content_length().map(|bytes| format!(" of {}", bytes / MIB));
            let mut hash = digest::Context::new(&digest::SHA256);
            let (mut received, mut shown) = (0, 0);
            while let Some(chunk) = response.chunk().await? {
                received += chunk.len() as u64;
                ensure!(received <= limit, "it is larger than {} MiB", limit / MIB);
                hash.update(&chunk);
                sink.write_all(&chunk)?;
                if received >= shown + 10 * MIB {
                    shown = received;
                    (self.progress)(&format!(
                        "  {}{} MiB",
                        received / MIB,
                        total.as_deref().unwrap_or_default()
                    ));
                }
            }
            Ok(hex(hash.finish().as_ref()))
        };
        copy.await.with_context(|| format!("cannot download {url}"))
    }
}

/// Reads either a bare checksum or the output of `sha256sum`.
fn published_checksum<'a>(checksums: &'a str, name: &str) -> Option<&'a str> {
    checksums.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let checksum = words.next()?;
        let is_sha256 = checksum.len() == 64 && checksum.bytes().all(|b| b.is_ascii_hexdigit());
        let is_ours = words.next().is_none_or(|file| file.trim_start_matches('*') == name);
        (is_sha256 && is_ours).then_some(checksum)
    })
}

fn go_arch(os: &str, arch: &str) -> Result<&'static str> {
    Ok(match (os, arch) {
        ("linux", "x86_64") => "amd64",
        ("linux", "aarch64") => "arm64",
        ("linux", "s390x") => "s390x",
        ("linux", "powerpc64") if cfg!(target_endian = "little") => "ppc64le",
        _ => bail!(
            "Kubernetes releases no kube-apiserver for {os}/{arch}; \
             with micromamba or conda on PATH, conda-forge's builds are tried instead"
        ),
    })
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use axum::http::{StatusCode, Uri};

    use super::*;
    use crate::binaries::Binaries;

    const APISERVER: &str = "/k8s/v1.34.3/bin/linux/amd64/kube-apiserver";
    const ETCD_ARCHIVE: &str = "/etcd/v3.6.5/etcd-v3.6.5-linux-amd64.tar.gz";
    const ETCD_CHECKSUMS: &str = "/etcd/v3.6.5/SHA256SUMS";

    type Site = HashMap<String, Vec<u8>>;

    fn sha256(bytes: &[u8]) -> String {
        hex(digest::digest(&digest::SHA256, bytes).as_ref())
    }

    /// The release sites' layout, with files that hold their own name.
    fn site() -> Site {
        let mut site = Site::new();
        for name in ["kube-apiserver", "kube-controller-manager", "kubectl"] {
            let path = APISERVER.replace("kube-apiserver", name);
            site.insert(format!("{path}.sha256"), sha256(name.as_bytes()).into());
            site.insert(path, name.into());
        }

        let (dir, folder) = (tempfile::tempdir().unwrap(), "etcd-v3.6.5-linux-amd64");
        let etcd = dir.path().join(folder).join("etcd");
        fs::create_dir(dir.path().join(folder)).unwrap();
        fs::write(&etcd, "etcd").unwrap();
        fs::set_permissions(&etcd, PermissionsExt::from_mode(0o755)).unwrap();
        let tar = Command::new("tar").args(["-czf", "-", folder]).current_dir(&dir).output();
        let archive = tar.unwrap().stdout;
        let (other, ours) = (sha256(b"other"), sha256(&archive));
        let sums = format!("{other}  etcd-v3.6.5-darwin-amd64.zip\n{ours}  {folder}.tar.gz\n");
        site.insert(ETCD_CHECKSUMS.into(), sums.into());
        site.insert(ETCD_ARCHIVE.into(), archive);
        site
    }

    async fn install_from(site: Site, prefix: &Path) -> Result<()> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let base = format!("http://{}", listener.local_addr().unwrap());
        let app = axum::Router::new().fallback(move |uri: Uri| {
            std::future::ready(site.get(uri.path()).cloned().ok_or(StatusCode::NOT_FOUND))
        });
        tokio::spawn(axum::serve(listener, app).into_future());
        let releases = Releases {
            http: reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap(),
            kubernetes: format!("{base}/k8s"),
            etcd: format!("{base}/etcd"),
            arch: "amd64",
            progress: |_| {},
        };
        releases.install(prefix).await
    }

    #[tokio::test]
    async fn installs_all_four_programs() {
        let prefix = tempfile::tempdir().unwrap();
        install_from(site(), prefix.path()).await.unwrap();
        let found = Binaries::find(&[prefix.path().join("bin")]).unwrap();
        assert_eq!(fs::read(found.etcd).unwrap(), b"etcd");
        assert_eq!(fs::read(found.apiserver).unwrap(), b"kube-apiserver");
        assert!(found.controller_manager.is_some() && found.kubectl.is_some());
    }

    #[tokio::test]
    async fn refuses_what_it_cannot_verify() {
        let cases: [(&str, Option<Vec<u8>>, &str); 5] = [
            (APISERVER, Some("changed".into()), "kube-apiserver is damaged"),
            (ETCD_ARCHIVE, Some("changed".into()), "tar.gz is damaged"),
            (ETCD_CHECKSUMS, Some("<html>".into()), "has no SHA-256 for etcd-v3.6.5"),
            (ETCD_CHECKSUMS, Some(vec![b'0'; 2 << 20]), "larger than 1 MiB"),
            (APISERVER, None, "404 Not Found"),
        ];
        for (path, content, expected) in cases {
            let mut site = site();
            match content {
                Some(content) => site.insert(path.into(), content),
                None => site.remove(path),
            };
            let prefix = tempfile::tempdir().unwrap();
            let error = format!("{:#}", install_from(site, prefix.path()).await.unwrap_err());
            assert!(error.contains(expected), "{error}");
            assert!(Binaries::find(&[prefix.path().join("bin")]).is_none());
        }
    }

    #[test]
    fn names_a_platform_that_has_no_release() {
        assert_eq!(go_arch("linux", "aarch64").unwrap(), "arm64");
        let error = go_arch("macos", "aarch64").unwrap_err().to_string();
        assert!(error.contains("no kube-apiserver for macos/aarch64"), "{error}");
    }
}
