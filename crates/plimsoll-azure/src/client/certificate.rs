//! Proving an identity with a certificate: a JWT signed with its key.

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{KeyPair, RSA_PKCS1_SHA256, RsaKeyPair};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use p12_keystore::Pkcs12Archive;
use plimsoll_client::invalid;
use plimsoll_client::text::tidy_pem;
use plimsoll_core::Failure;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;

const ASSERTION_SECONDS: i64 = 600;

pub(super) struct Certificate {
    key: RsaKeyPair,
    /// The key's own certificate first.
    chain: Vec<Vec<u8>>,
}

impl Certificate {
    /// Reads PEM, or PKCS#12 with no password. No message quotes the content.
    pub(super) fn parse(content: &[u8]) -> Result<Self, Failure> {
        let pem = tidy_pem(content);
        let (key, mut chain): (_, Vec<Vec<u8>>) = if pem.contains("-----BEGIN") {
            let certificates = CertificateDer::pem_slice_iter(pem.as_bytes()).flatten();
            let key = PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok();
            (key.map(|key| key.secret_der().to_vec()), certificates.map(|it| it.to_vec()).collect())
        } else {
            let archive = Pkcs12Archive::from_pkcs12(content, "").map_err(|_| {
                invalid("the certificate is neither PEM, nor PKCS#12 without a password")
            })?;
            let key = archive.keys.first().map(|bag| bag.key.as_der().to_vec());
            (key, archive.certs.iter().map(|bag| bag.cert.as_der().to_vec()).collect())
        };
        let key =
            key.ok_or_else(|| invalid("the certificate comes with no unencrypted private key"))?;
        let key = RsaKeyPair::from_pkcs8(&key)
            .or_else(|_| RsaKeyPair::from_der(&key))
            .map_err(|_| invalid("the certificate's key is not an RSA key of 2048 to 8192 bits"))?;
        let public = key.public_key().as_ref();
        let own = chain.iter().position(|der| der.windows(public.len()).any(|it| it == public));
        let own = own.ok_or_else(|| invalid("no certificate matches the private key"))?;
        chain.swap(0, own);
        Ok(Self { key, chain })
    }

    /// The assertion that `client` presents at `token_url`.
    pub(super) fn assertion(&self, client: &str, token_url: &str) -> Result<String, Failure> {
        let thumbprint = self.chain.first().map(|der| digest(&SHA1_FOR_LEGACY_USE_ONLY, der));
        let header = json!({
            "alg": "RS256",
            "typ": "JWT",
            "x5t": thumbprint.map(|it| URL_SAFE_NO_PAD.encode(it)),
            "x5c": self.chain.iter().map(|der| STANDARD.encode(der)).collect::<Vec<_>>(),
        });
        let now = jiff::Timestamp::now().as_second();
        let claims = json!({
            "aud": token_url,
            "iss": client,
            "sub": client,
            "jti": uuid::Uuid::new_v4().to_string(),
            "nbf": now,
            "exp": now + ASSERTION_SECONDS,
        });
        let signed =
            [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let mut signature = vec![0; self.key.public_modulus_len()];
        self.key.sign(
            &RSA_PKCS1_SHA256,
            &SystemRandom::new(),
            signed.as_bytes(),
            &mut signature,
        )?;
        Ok(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature)))
    }
}
