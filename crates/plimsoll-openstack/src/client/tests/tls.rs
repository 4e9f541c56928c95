use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::PrivateKeyDer;
use tokio_rustls::TlsAcceptor;

use super::scripted::Scripted;
use super::*;
use plimsoll_client::Trust;

type Authority = CertifiedIssuer<'static, KeyPair>;

fn parameters(host: &str, is_ca: bool) -> CertificateParams {
    let mut parameters = CertificateParams::new([host.to_owned()]).unwrap();
    parameters.distinguished_name.push(DnType::CommonName, host);
    if is_ca {
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    }
    parameters
}

fn authority() -> Authority {
    Authority::self_signed(parameters("ca.example", true), KeyPair::generate().unwrap()).unwrap()
}

/// A cloud and its own certificate, which is self-signed if there is no `issuer`.
async fn serve(parameters: CertificateParams, issuer: Option<&Authority>) -> (Scripted, String) {
    let key = KeyPair::generate().unwrap();
    let certificate = match issuer {
        Some(issuer) => parameters.signed_by(&key, issuer).unwrap(),
        None => parameters.self_signed(&key).unwrap(),
    };
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    let config = rustls::ServerConfig::builder_with_provider(default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = config.with_single_cert(vec![certificate.der().clone()], key).unwrap();
    (Scripted::start(Some(TlsAcceptor::from(Arc::new(config)))).await, certificate.pem())
}

#[test]
fn a_bundle_reads_the_same_however_it_was_saved() {
    let (a, b) = (authority().pem(), authority().pem());
    let bundle = format!("{a}{b}");
    let expected = Trust::from_pem(bundle.as_bytes(), "it").unwrap();
    assert!(matches!(&expected, Trust::Only(certificates) if certificates.len() == 2));
    for variant in [
        format!("\u{feff}{a}\u{feff}{b}").into_bytes(),
        format!("# Zertifikat für\n{a}\nsubject=b\n{b}\n\n").into_bytes(),
        format!("{}{}", a.trim(), b.trim()).into_bytes(),
        bundle.replace('\n', "\r\n").into_bytes(),
        bundle.replace('\n', " \n    ").into_bytes(),
        format!("\u{feff}{bundle}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ] {
        assert_eq!(Trust::from_pem(&variant, "it").as_ref(), Ok(&expected));
    }
    for blank in ["", "\n", "\u{feff} \r\n"] {
        assert_eq!(Trust::from_pem(blank.as_bytes(), "it"), Ok(Trust::System));
    }
}

#[test]
fn a_bundle_that_does_not_parse_is_refused() {
    let pem = authority().pem();
    for (bundle, phrase) in [
        ("/etc/ssl/ca.pem".to_owned(), "no PEM certificate"),
        (KeyPair::generate().unwrap().serialize_pem(), "no PEM certificate"),
        (format!("{pem}{}", &pem[..200]), "certificate 2 in it is damaged"),
        (pem.replacen("MII", "AAA", 1), "certificate 1 in it is damaged"),
        ("\n".repeat((1 << 20) + 1), "limit of 1 MiB"),
    ] {
        let read = Trust::from_pem(bundle.as_bytes(), "it");
        assert_says(&permanent(read, "InvalidCredentials"), phrase);
    }
}

#[tokio::test]
async fn the_secrets_ca_comes_before_the_fallback() {
    let ca = authority();
    let (cloud, _) = serve(parameters("127.0.0.1", false), Some(&ca)).await;
    let (right, wrong) = (ca.pem(), authority().pem());
    let log_in = async |settings, cacert: Option<&str>, fallback: Option<&str>| {
        let sessions = Sessions::new(fallback.map(Vec::from), CallMetrics::default());
        sessions.get(&cloud.credentials(settings, cacert))?.project().await
    };
    log_in("", Some(&right), Some("damaged")).await.unwrap();
    log_in("", Some("\n"), Some(&right)).await.unwrap();
    log_in("verify: false", Some(&wrong), None).await.unwrap();
    assert_says(&permanent(log_in("", None, Some("x")).await, "InvalidCredentials"), "--ca-certs");

    let why = permanent(log_in("", Some(&wrong), Some(&right)).await, "UntrustedCertificate");
    assert_eq!(why.delay(), Some(seconds(60)));
    permanent(log_in("", Some("\n"), None).await, "UntrustedCertificate");

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &right).unwrap();
    let names_file = format!("cacert: '{}'", file.path().display());
    let why = permanent(log_in(&names_file, None, None).await, "UntrustedCertificate");
    assert_says(&why, "never opened, so put the CA in the Secret's cacert key");
}

#[tokio::test]
async fn a_self_signed_ca_may_serve_only_if_it_is_trusted_current_and_named_rightly() {
    let log_in = async |parameters, bundle: Option<String>| {
        let (cloud, own) = serve(parameters, None).await;
        open(&cloud.credentials("", Some(&bundle.unwrap_or(own)))).project().await
    };
    let good = parameters("127.0.0.1", true);
    log_in(good.clone(), None).await.unwrap();

    let mut expired = good.clone();
    expired.not_after = rcgen::date_time_ymd(2001, 1, 1);
    let mut backwards = expired.clone();
    backwards.not_before = rcgen::date_time_ymd(2002, 1, 1);
    let (_, lookalike) = serve(good.clone(), None).await;
    for (parameters, bundle, phrase) in [
        (good, Some(lookalike), "is not signed by a trusted CA"),
        (expired, None, "has expired"),
        (backwards, None, "has expired"),
        (parameters("other.example", true), None, "is for another host name"),
    ] {
        assert_says(&permanent(log_in(parameters, bundle).await, "UntrustedCertificate"), phrase);
    }
}

/// A process cannot safely change its own environment, so each case runs this test again in a
/// child.
#[tokio::test(flavor = "multi_thread")]
async fn the_environment_gives_the_system_roots_and_never_a_proxy_for_loopback() {
    const CHILD: &str = "PLIMSOLL_TEST_CHILD_AUTH_URL";
    if let Ok(url) = std::env::var(CHILD) {
        let yaml = format!("clouds: {{c: {{auth_url: '{url}', user_id: u, password: p}}}}");
        let credentials = Credentials::parse(yaml.as_bytes(), Some(b"\n"), "c", None).unwrap();
        println!("outcome: {:?}", open(&credentials).project().await);
        return;
    }
    let ca = authority();
    let (secure, _) = serve(parameters("127.0.0.1", false), Some(&ca)).await;
    let (plain, proxy) = (Scripted::start(None).await, Scripted::start(None).await);
    let roots = tempfile::NamedTempFile::new().unwrap();
    for (cloud, system_roots, outcome) in [
        (&secure, ca.pem(), "outcome: Ok"),
        (&secure, String::new(), "UntrustedCertificate"),
        (&plain, String::new(), "outcome: Ok"),
    ] {
        std::fs::write(&roots, system_roots).unwrap();
        let child = tokio::process::Command::new(std::env::current_exe().unwrap())
            .args(["--nocapture", "the_environment_gives_the_system_roots"])
            .env_clear()
            .envs([(CHILD, cloud.url()), ("HTTP_PROXY", proxy.url()), ("HTTPS_PROXY", proxy.url())])
            .env("SSL_CERT_FILE", roots.path())
            .output();
        let printed = String::from_utf8(child.await.unwrap().stdout).unwrap();
        assert!(printed.contains(outcome), "{printed}");
    }
    assert_eq!(proxy.requests(), [""; 0]);
}
