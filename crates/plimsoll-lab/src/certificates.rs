//! Throwaway certificates for servers on loopback.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};

/// A certificate authority whose key lives only in memory.
pub struct CertificateAuthority(CertifiedIssuer<'static, KeyPair>);

impl CertificateAuthority {
    /// Makes an authority with a new key.
    pub fn new() -> Result<Self> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "Plimsoll lab CA");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        Ok(Self(CertifiedIssuer::self_signed(params, KeyPair::generate()?)?))
    }

    /// The certificate that clients must trust.
    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// Issues a new certificate for `localhost`, `127.0.0.1` and `::1`, and writes `tls.crt`,
    /// `tls.key` and `ca.crt` into `dir`. Calling it again is a renewal: each file is replaced in
    /// one step.
    pub fn write_serving_certificate(&self, dir: &Path) -> Result<()> {
        let mut params =
            CertificateParams::new(["localhost", "127.0.0.1", "::1"].map(String::from))?;
        params.distinguished_name.push(DnType::CommonName, "localhost");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let certificate = params.signed_by(&key, &self.0)?;

        replace(dir, "ca.crt", &self.pem())?;
        replace(dir, "tls.key", &key.serialize_pem())?;
        replace(dir, "tls.crt", &certificate.pem())
    }
}

fn replace(dir: &Path, name: &str, pem: &str) -> Result<()> {
    let write = || -> Result<()> {
        std::fs::create_dir_all(dir)?;
        let mut file = tempfile::NamedTempFile::new_in(dir)?;
        file.write_all(pem.as_bytes())?;
        file.persist(dir.join(name))?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {name} in {}", dir.display()))
}
