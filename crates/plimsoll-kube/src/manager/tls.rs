//! The servers' TLS: versions, cipher suites and certificates.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use parking_lot::RwLock;
use rustls::{
    ServerConfig, SupportedCipherSuite,
    crypto::{CryptoProvider, aws_lc_rs},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
    version::TLS13,
};
use tokio_rustls::TlsAcceptor;
use tracing::{info, warn};

use crate::Error;

const MAX_PEM_MIB: u64 = 1;
const RELOAD_PERIOD: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum TlsVersion {
    #[default]
    #[value(name = "VersionTLS12")]
    Tls12,
    #[value(name = "VersionTLS13")]
    Tls13,
}

/// The versions and cipher suites on offer.
pub(super) struct Policy {
    min_version: TlsVersion,
    provider: Arc<CryptoProvider>,
}

impl Policy {
    /// As in Go, `suites` restricts TLS 1.2 only.
    pub(super) fn new(min_version: TlsVersion, suites: &[String]) -> Result<Self, Error> {
        let mut provider = aws_lc_rs::default_provider();
        let wanted: Vec<_> = suites.iter().map(|s| s.trim()).filter(|s| !s.is_empty()).collect();
        if !wanted.is_empty() && min_version == TlsVersion::Tls13 {
            warn!("--tls-cipher-suites has no effect, as TLS 1.3 always uses its own three");
        } else if !wanted.is_empty() {
            let offered = &mut provider.cipher_suites;
            let (known, unknown): (Vec<&str>, Vec<&str>) =
                wanted.iter().partition(|name| offered.iter().any(|suite| is_named(suite, name)));
            if known.is_empty() {
                let all: Vec<_> = offered.iter().map(iana_name).collect();
                let all = all.join(", ");
                return Err(Error::new(format!("--tls-cipher-suites must name one of {all}")));
            }
            for name in unknown {
                warn!("--tls-cipher-suites: {name} is unknown or too weak, and is left out");
            }
            offered.retain(|suite| {
                suite.tls13().is_some() || known.iter().any(|name| is_named(suite, name))
            });
        }
        Ok(Self { min_version, provider: Arc::new(provider) })
    }

    pub(super) fn acceptor(
        &self,
        certificate: Arc<dyn ResolvesServerCert>,
    ) -> Result<TlsAcceptor, Error> {
        let versions = match self.min_version {
            TlsVersion::Tls12 => rustls::ALL_VERSIONS,
            TlsVersion::Tls13 => &[&TLS13],
        };
        let config = ServerConfig::builder_with_provider(self.provider.clone())
            .with_protocol_versions(versions)
            .map_err(|error| Error::new(format!("cannot set up TLS: {error}")))?
            .with_no_client_auth()
            .with_cert_resolver(certificate);
        Ok(Arc::new(config).into())
    }
}

fn iana_name(suite: &SupportedCipherSuite) -> String {
    suite.suite().as_str().unwrap_or_default().replace("TLS13_", "TLS_")
}

/// Go also knows the ChaCha20 suites without their hash.
fn is_named(suite: &SupportedCipherSuite, name: &str) -> bool {
    iana_name(suite) == name.replace("POLY1305_SHA256", "POLY1305").replace("1305", "1305_SHA256")
}

/// The certificate that new connections are shown.
#[derive(Debug, Default)]
pub(super) struct Certificate(RwLock<Option<Arc<CertifiedKey>>>);

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.read().clone()
    }
}

/// A certificate for each host name. A client that names none of them is shown the first.
#[derive(Debug, Default)]
pub(super) struct ByHost(pub(super) Vec<(String, Arc<Certificate>)>);

impl ResolvesServerCert for ByHost {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let named = self.0.iter().find(|(host, _)| hello.server_name() == Some(host));
        named.or(self.0.first())?.1.resolve(hello)
    }
}

impl Certificate {
    fn new(key: CertifiedKey) -> Arc<Self> {
        Arc::new(Self(RwLock::new(Some(Arc::new(key)))))
    }

    /// Returns whether `key` is another certificate than the one shown so far.
    pub(super) fn replace(&self, key: CertifiedKey) -> bool {
        let key = Arc::new(key);
        self.0.write().replace(key.clone()).is_none_or(|old| old.cert != key.cert)
    }

    /// The pair in `dir`, or a self-signed one while there is none.
    pub(super) fn load_or_make(dir: &Path) -> Result<Arc<Self>, Error> {
        read_pair(dir).map(Self::new).or_else(|_| Self::self_signed())
    }

    fn self_signed() -> Result<Arc<Self>, Error> {
        let failed = |why: String| Error::new(format!("cannot make a certificate: {why}"));
        let made = rcgen::generate_simple_self_signed(["localhost".into(), "127.0.0.1".into()])
            .map_err(|error| failed(error.to_string()))?;
        let key = made.signing_key.serialize_pem();
        parse(made.cert.pem().as_bytes(), key.as_bytes()).map(Self::new).map_err(failed)
    }

    pub(super) fn load(dir: &Path) -> Result<Arc<Self>, Error> {
        read_pair(dir).map(Self::new).map_err(|why| {
            Error::new(format!(
                "no webhook certificate in {}: {why}; point --webhook-cert-dir at tls.crt and \
                 tls.key, or turn webhooks off with --webhook-port 0",
                dir.display()
            ))
        })
    }

    /// Follows the files for ever. A pair that is broken or half replaced leaves the last good one
    /// in use. Polling sees every way of replacing them, the kubelet's symlink swap included.
    pub(super) async fn follow(self: Arc<Self>, what: &'static str, dir: PathBuf) {
        let mut seen = None;
        loop {
            tokio::time::sleep(RELOAD_PERIOD).await;
            let dir = dir.clone();
            let read = move || dir.join("tls.crt").exists().then(|| read_files(&dir));
            let Ok(Some(files)) = tokio::task::spawn_blocking(read).await else { continue };
            // Checking a key costs as much as a handshake.
            if seen.replace(files.clone()).as_ref() == Some(&files) {
                continue;
            }
            match files.and_then(|[chain, key]| parse(&chain, &key)).map(|it| self.replace(it)) {
                Ok(true) => info!("serving a new {what} certificate"),
                Ok(false) => {}
                Err(why) => warn!("keeping the last good {what} certificate: {why}"),
            }
        }
    }
}

fn read_files(dir: &Path) -> Result<[Vec<u8>; 2], String> {
    let read = |name| read_pem(&dir.join(name)).map_err(|why| format!("{name}: {why}"));
    Ok([read("tls.crt")?, read("tls.key")?])
}

fn read_pair(dir: &Path) -> Result<CertifiedKey, String> {
    read_files(dir).and_then(|[chain, key]| parse(&chain, &key))
}

/// Reads a PEM file of bounded size, without its byte order mark.
pub(crate) fn read_pem(path: &Path) -> Result<Vec<u8>, String> {
    let (mut pem, limit) = (Vec::new(), MAX_PEM_MIB << 20);
    let size = File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut pem))
        .map_err(|error| error.to_string())?;
    if size as u64 > limit {
        return Err(format!("it is larger than {MAX_PEM_MIB} MiB"));
    }
    Ok(pem.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&pem).to_vec())
}

pub(crate) fn certificates(pem: &[u8]) -> Option<Vec<CertificateDer<'static>>> {
    let chain: Vec<_> = CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>().ok()?;
    (!chain.is_empty()).then_some(chain)
}

pub(super) fn parse(chain: &[u8], key: &[u8]) -> Result<CertifiedKey, String> {
    let chain = certificates(chain).ok_or("tls.crt is not a PEM certificate")?;
    let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| "tls.key is not a PEM private key")?;
    CertifiedKey::from_der(chain, key, &aws_lc_rs::default_provider()).map_err(
        |error| match error {
            rustls::Error::InconsistentKeys(_) => "tls.key is not the key of tls.crt".into(),
            other => other.to_string(),
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tls12_suites(names: &[&str]) -> Result<Vec<String>, Error> {
        let names: Vec<_> = names.iter().map(ToString::to_string).collect();
        let policy = Policy::new(TlsVersion::Tls12, &names)?;
        let suites = policy.provider.cipher_suites.iter();
        Ok(suites.filter(|suite| suite.tls13().is_none()).map(iana_name).collect())
    }

    #[test]
    fn only_the_named_suites_are_offered() {
        let names = ["TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305", "TLS_RSA_WITH_AES_128_CBC_SHA"];
        assert_eq!(tls12_suites(&names).unwrap(), ["TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256"]);
        assert!(tls12_suites(&names[1..]).unwrap_err().to_string().contains("must name one of"));
    }
}
