//! Which server certificates are accepted.

use std::sync::Arc;

use plimsoll_core::Failure;
use reqwest::ClientBuilder;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use crate::text::tidy_pem;
use crate::{Fingerprint, invalid};

/// The most that a Secret can hold, and four times the public web's roots.
const SIZE_LIMIT: usize = 1 << 20;
const BEGIN: &str = "-----BEGIN CERTIFICATE-----";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trust {
    /// The system's roots, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`.
    System,
    Only(Arc<[CertificateDer<'static>]>),
    Anything,
}

impl Trust {
    /// Reads a CA bundle, which messages call `source`. A blank one is no bundle.
    pub fn from_pem(pem: &[u8], source: &str) -> Result<Self, Failure> {
        if pem.len() > SIZE_LIMIT {
            return Err(invalid(format!("{source} is larger than the limit of 1 MiB")));
        }
        let pem = tidy_pem(pem);
        if pem.trim().is_empty() {
            return Ok(Self::System);
        }
        let certificates = CertificateDer::pem_slice_iter(pem.as_bytes())
            .zip(1..)
            .map(|(certificate, number)| {
                let usable = |der: &CertificateDer| RootCertStore::empty().add(der.clone()).is_ok();
                certificate.ok().filter(usable).ok_or_else(|| {
                    invalid(format!("certificate {number} in {source} is damaged or cut short"))
                })
            })
            .collect::<Result<Arc<[_]>, _>>()?;
        // The parser starts afresh at a BEGIN line, even if the last one had no END.
        if pem.lines().filter(|line| *line == BEGIN).count() > certificates.len() {
            return Err(invalid(format!("a certificate in {source} is cut short")));
        }
        if certificates.is_empty() {
            return Err(invalid(format!("{source} has no PEM certificate ({BEGIN})")));
        }
        Ok(Self::Only(certificates))
    }

    pub fn fingerprint(&self) -> Fingerprint {
        match self {
            Self::System => Fingerprint::of(["system"]),
            Self::Anything => Fingerprint::of(["anything"]),
            Self::Only(certificates) => Fingerprint::of(certificates.iter()),
        }
    }

    /// Builds a client with this trust from `builder`'s other settings.
    pub fn client(&self, builder: impl Fn() -> ClientBuilder) -> Result<reqwest::Client, Failure> {
        Ok(match self {
            // A machine with no roots at all can still reach a cloud over plain HTTP.
            Self::System => builder().build().or_else(|_| builder().tls_certs_only([]).build()),
            Self::Anything => builder().tls_danger_accept_invalid_certs(true).build(),
            Self::Only(bundle) => builder().tls_backend_preconfigured(tls_config(bundle)?).build(),
        }?)
    }
}

fn tls_config(bundle: &Arc<[CertificateDer<'static>]>) -> Result<rustls::ClientConfig, Failure> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(bundle.iter().cloned());
    let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone());
    let verifier = BundleVerifier { chains: chains.build()?, bundle: bundle.clone() };
    Ok(rustls::ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth())
}

/// The usual verification, except that a server may present a certificate that is itself in the
/// bundle and marked as a CA. `openssl req -x509` makes those, and Go and Python accept them.
#[derive(Debug)]
struct BundleVerifier {
    chains: Arc<WebPkiServerVerifier>,
    bundle: Arc<[CertificateDer<'static>]>,
}

impl ServerCertVerifier for BundleVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.chains.verify_server_cert(leaf, intermediates, name, ocsp, now) {
            // The dates are checked before the CA mark, and have errors of their own.
            Err(Error::InvalidCertificate(CertificateError::Other(_)))
                if self.bundle.iter().any(|trusted| trusted == leaf) =>
            {
                rustls::client::verify_server_name(&ParsedCertificate::try_from(leaf)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls12_signature(message, leaf, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls13_signature(message, leaf, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
