use azure_core::credentials::SecretBytes;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use p12_keystore::{KeyStore, KeyStoreEntry, PrivateKey, PrivateKeyChain};
use plimsoll_lab::azure::{ClientCertificate, Effect, Fault as Injection};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::*;

pub(super) fn pkcs12(certificate: &ClientCertificate, password: &str) -> Vec<u8> {
    let key = PrivateKeyDer::from_pem_slice(certificate.key_pem.as_bytes()).unwrap();
    let leaf = CertificateDer::from_pem_slice(certificate.certificate_pem.as_bytes()).unwrap();
    let chain = [p12_keystore::Certificate::from_der(&leaf).unwrap()];
    let chain = PrivateKeyChain::new(
        [1u8].as_slice(),
        PrivateKey::from_der(key.secret_der()).unwrap(),
        chain,
    );
    let mut store = KeyStore::new();
    store.add_entry("login", KeyStoreEntry::PrivateKeyChain(chain));
    store.writer(password).encryption_iterations(1).mac_iterations(1).write().unwrap()
}

fn inline(content: impl Into<Vec<u8>>) -> Proof {
    Proof::Certificate(SecretBytes::new(content))
}

#[tokio::test]
async fn every_kind_of_proof_logs_in_however_its_file_was_saved() {
    let (mut lab, files) = (Lab::start(Options::default()), tempfile::tempdir().unwrap());
    let certificate = ClientCertificate::new().unwrap();
    lab.azure.trust_certificate(CLIENT, &certificate.certificate_pem).unwrap();
    let saved = |name: &str, content: String| {
        std::fs::write(files.path().join(name), content).unwrap();
        files.path().join(name)
    };
    lab.endpoints.token_file = saved("token", format!("{}\n", lab.azure.federated_token(CLIENT)));
    let pem = format!("{}{}", certificate.key_pem, certificate.certificate_pem);
    let issuer = rcgen::generate_simple_self_signed(["ca".to_owned()]).unwrap().cert.pem();
    let file = json!({"tenant_id": TENANT, "client_id": CLIENT, "client_secret": STANDARD.encode(pkcs12(&certificate, ""))});
    let proofs = [
        lab.secret(),
        Proof::Workload,
        Proof::Managed,
        inline(pem.clone()),
        inline(format!("\u{feff}Bag Attributes\n{issuer}{pem}").replace('\n', " \r\n")),
        inline(
            format!("\u{feff}{pem}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
        ),
        inline(pkcs12(&certificate, "")),
        Proof::CertificateFile(saved("login.pem", pem)),
        Proof::CredentialsFile(saved("login.json", format!("\u{feff}{file}"))),
    ];
    let sessions = lab.sessions();
    for (number, proof) in proofs.iter().enumerate() {
        for _ in 0..2 {
            let read = sessions.get(lab.credentials(proof.clone())).get(&group("none"), &[]).await;
            assert_eq!(read, Ok(None), "proof {number}");
        }
    }
    assert_eq!(lab.logins(), proofs.len());
}

#[tokio::test]
async fn a_proof_that_cannot_be_used_is_named_and_never_sent() {
    let mut lab = Lab::start(Options::default());
    let files = tempfile::tempdir().unwrap();
    lab.endpoints.token_file = files.path().join("absent");
    let certificate = ClientCertificate::new().unwrap();
    let other = rcgen::generate_simple_self_signed(["other".to_owned()]).unwrap();
    for (proof, phrase) in [
        (inline("hunter2"), "neither PEM, nor PKCS#12"),
        (inline(pkcs12(&certificate, "hunter2")), "without a password"),
        (inline(certificate.certificate_pem.clone()), "no unencrypted private key"),
        (inline(certificate.key_pem.clone()), "no certificate matches"),
        (inline(certificate.key_pem.clone() + &other.cert.pem()), "no certificate matches"),
        (inline(other.signing_key.serialize_pem() + &other.cert.pem()), "not an RSA key"),
        (Proof::CertificateFile(files.path().into()), "not a regular file"),
        (Proof::Workload, "cannot read"),
    ] {
        let refusal = lab.sessions().get(lab.credentials(proof)).log_in(SUBSCRIPTION).await;
        let Err(Failure::Permanent(why)) = refusal else { panic!("{phrase}: {refusal:?}") };
        assert!(why.message().contains(phrase) && !why.message().contains("hunter2"), "{why:?}");
    }
    assert_eq!(lab.logins(), 0);
}

#[tokio::test]
async fn p_1_a_refused_secret_is_tried_again_after_one_minute_and_after_four() {
    let lab = Lab::start(Options::default());
    let session = lab.sessions().get(lab.credentials(Proof::Secret("hunter2".into())));
    let mut counts = Vec::new();
    for pause in [0, 30, 31, 120, 61, 200] {
        skip(pause).await;
        let Err(Failure::Permanent(why)) = session.get(&group("a"), &[]).await else { panic!() };
        assert_eq!(why.reason(), reason::AUTHENTICATION_FAILED);
        assert!(why.message().contains("AADSTS") && !why.message().contains("Trace"), "{why:?}");
        counts.push(lab.logins());
    }
    assert_eq!(counts, [1, 1, 2, 2, 3, 3]);
}

#[tokio::test]
async fn an_outage_of_either_token_endpoint_is_transient_and_is_not_slept_through() {
    let lab = Lab::start(Options::default());
    lab.azure.inject(Injection::new("*", "*/token", Effect::Status(503)));
    for proof in [lab.secret(), Proof::Managed] {
        let outage = lab.sessions().get(lab.credentials(proof)).log_in(SUBSCRIPTION).await;
        assert!(matches!(outage, Err(Failure::Transient(_))), "{outage:?}");
    }
    assert_eq!(lab.logins(), 2);
}

#[tokio::test]
async fn an_expired_token_is_replaced_within_the_call() {
    let lab = Lab::start(Options::default());
    let session = lab.session();
    session.log_in(SUBSCRIPTION).await.unwrap();
    lab.azure.expire_tokens();
    assert_eq!((session.get(&group("a"), &[]).await, lab.logins()), (Ok(None), 2));
}

#[tokio::test]
async fn every_proof_goes_to_the_authority_of_its_own_cloud() {
    let hosts = |name| {
        let cloud = Endpoints::default().cloud(name).unwrap();
        [cloud.resource_manager.to_string(), cloud.authority.to_string(), cloud.audience]
    };
    let china = [
        "management.chinacloudapi.cn",
        "login.chinacloudapi.cn",
        "management.core.chinacloudapi.cn",
    ];
    assert_eq!(hosts("AzureChinaCloud"), china.map(|host| format!("https://{host}/")));
    assert_eq!(hosts("AzureUSGovernmentCloud")[1], "https://login.microsoftonline.us/");
    assert!(matches!(Endpoints::default().cloud("AzureGermanCloud"), Err(Failure::Permanent(_))));

    let lab = Lab::start(Options::default());
    let cloud = lab.endpoints.cloud("AzureUSGovernmentCloud").unwrap();
    let session = lab.sessions().get(Credentials { cloud, ..lab.credentials(lab.secret()) });
    let _ = session.log_in(SUBSCRIPTION).await;
    assert_eq!(
        lab.azure.calls()[0].body["scope"],
        "https://management.core.usgovcloudapi.net//.default"
    );
}
