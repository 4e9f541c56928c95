//! Logging in with a certificate: a JWT that its key has signed.

use anyhow::Context;
use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use aws_lc_rs::signature::{
    RSA_PKCS1_2048_8192_SHA256, RSA_PSS_2048_8192_SHA256, UnparsedPublicKey,
};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rcgen::{CertificateParams, KeyPair, PKCS_RSA_SHA256};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::ParsedCertificate;
use serde_json::Value;

use super::json::Json;
use super::wire::{Result, refuse};

/// How far a client's clock may be ahead, in seconds.
const SKEW: f64 = 300.0;

/// A self-signed RSA certificate that an application can log in with.
#[derive(Clone)]
#[non_exhaustive]
pub struct ClientCertificate {
    /// The certificate.
    pub certificate_pem: String,
    /// Its key, as PKCS#8.
    pub key_pem: String,
}

impl ClientCertificate {
    /// Makes one, which no application trusts yet.
    pub fn new() -> anyhow::Result<Self> {
        let key = KeyPair::generate_for(&PKCS_RSA_SHA256)?;
        let certificate_pem = CertificateParams::default().self_signed(&key)?.pem();
        Ok(Self { certificate_pem, key_pem: key.serialize_pem() })
    }
}

pub(super) struct Trusted {
    der: CertificateDer<'static>,
    /// As PKCS#1.
    key: Vec<u8>,
}

impl Trusted {
    pub(super) fn from_pem(pem: &str) -> anyhow::Result<Self> {
        let der = CertificateDer::from_pem_slice(pem.as_bytes()).context("no certificate")?;
        let info = ParsedCertificate::try_from(&der)?.subject_public_key_info();
        let key = aws_lc_rs::rsa::PublicKey::from_der(&info).context("the key is not RSA")?;
        Ok(Self { key: key.as_ref().to_vec(), der })
    }

    fn is_named_by(&self, header: &Value) -> bool {
        [("x5t", &SHA1_FOR_LEGACY_USE_ONLY), ("x5t#S256", &SHA256)].iter().any(|(field, hash)| {
            decode(header.text(field)).is_some_and(|it| it == digest(hash, &self.der).as_ref())
        })
    }
}

/// Some clients pad.
fn decode(part: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(part.trim_end_matches('=')).ok()
}

fn parse(token: &str) -> Option<(Value, Value, &str, Vec<u8>)> {
    let (signed, signature) = token.rsplit_once('.')?;
    let (header, claims) = signed.split_once('.')?;
    let json = |part| serde_json::from_slice::<Value>(&decode(part)?).ok();
    Some((json(header)?, json(claims)?, signed, decode(signature)?))
}

pub(super) fn verify(token: &str, trusted: &[Trusted], client: &str, endpoint: &str) -> Result<()> {
    let Some((header, claims, signed, signature)) = parse(token) else {
        refuse!(
            401,
            invalid_client,
            "AADSTS700213: No matching federated identity record found for presented assertion."
        );
    };
    let Some(certificate) = trusted.iter().find(|it| it.is_named_by(&header)) else {
        refuse!(
            401,
            invalid_client,
            "AADSTS700027: The certificate is not registered on application."
        );
    };
    let algorithm = match header.text("alg") {
        "RS256" => &RSA_PKCS1_2048_8192_SHA256,
        "PS256" => &RSA_PSS_2048_8192_SHA256,
        _ => {
            refuse!(401, invalid_client, "AADSTS5002738: Invalid JWT token: unsupported algorithm.")
        }
    };
    let key = UnparsedPublicKey::new(algorithm, &certificate.key);
    if key.verify(signed.as_bytes(), &signature).is_err() {
        refuse!(401, invalid_client, "AADSTS700027: Client assertion failed signature validation.");
    }
    if ["iss", "sub"].iter().any(|claim| !claims.text(claim).eq_ignore_ascii_case(client)) {
        refuse!(401, invalid_client, "AADSTS700021: The assertion is for another application.");
    }
    let issuer = endpoint.replace("/oauth2/v2.0/token", "/v2.0");
    if ![endpoint, &issuer].contains(&claims.text("aud")) {
        refuse!(401, invalid_client, "AADSTS700023: The assertion's audience is not this tenant.");
    }
    let now = jiff::Timestamp::now().as_second() as f64;
    let time = |claim: &str| claims[claim].as_f64().unwrap_or_default();
    if time("exp") < now || time("nbf") > now + SKEW {
        refuse!(
            401,
            invalid_client,
            "AADSTS700024: The assertion is outside its valid time range."
        );
    }
    Ok(())
}
