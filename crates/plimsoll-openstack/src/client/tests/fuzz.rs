//! clouds.yaml and CA bundles, damaged at random.

use plimsoll_client::Trust;
use plimsoll_lab::CertificateAuthority;
use plimsoll_lab::fuzz::{Format, Fuzzer, SECRET};

use super::*;

const WITH_REGIONS: &str = "\
clouds:
  mine:
    auth_type: v3applicationcredential
    interface: internal
    verify: true
    compute_endpoint_override: https://nova.example/v2.1/%(project_id)s
    regions:
    - name: one
      values:
        network_interface: admin
    - two
    auth:
      auth_url: https://{region_name}.example/identity
      application_credential_id: abc
      application_credential_secret: hunter2hunter2
";

fn words(failure: Failure) -> String {
    assert!(matches!(failure, Failure::Permanent(_)), "another try cannot help: {failure:?}");
    failure.why().message().into()
}

#[test]
fn fuzz_clouds_yaml() {
    let parse = |file: &[u8]| Credentials::parse(file, None, "mine", None).map_err(words);
    let read = |file: &[u8]| {
        let credentials = parse(file)?;
        let url = credentials.keystone.url(&["auth", "tokens"], &[]);
        assert!(url.username().is_empty() && url.query().is_none() && url.fragment().is_none());
        if let Some(text) = str::from_utf8(file).ok().filter(|it| !it.contains('\r')) {
            let from_windows = parse(text.replace('\n', "\r\n").as_bytes());
            assert!(from_windows.unwrap().fingerprint() == credentials.fingerprint());
        }
        Ok(format!("{credentials:?} {:?}", credentials.fingerprint().as_ref()))
    };
    let seeds = [credentials::FILE, WITH_REGIONS].map(|it| it.replace(credentials::SECRET, SECRET));
    Fuzzer::new(Format::Yaml, seeds).run(2000, read).unwrap();
}

#[test]
fn fuzz_trusted_certificates() {
    let [first, second] = [(); 2].map(|()| CertificateAuthority::new().unwrap().pem());
    let read = |pem: &[u8]| match Trust::from_pem(pem, "it").map_err(words)? {
        Trust::Only(certificates) => {
            let text = String::from_utf8_lossy(pem);
            let begun = text.lines().filter(|line| *line == "-----BEGIN CERTIFICATE-----").count();
            assert!(certificates.len() >= begun, "a certificate was dropped in silence");
            Ok(certificates.len().to_string())
        }
        other => {
            assert!(other == Trust::System && !pem.iter().any(u8::is_ascii_alphanumeric));
            Ok(String::new())
        }
    };
    Fuzzer::new(Format::Lines, [format!("{first}# {SECRET}\n{second}")]).run(1000, read).unwrap();
}
