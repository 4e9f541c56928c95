//! Certificates, ids and stored operations, damaged at random.

use base64::prelude::{BASE64_URL_SAFE, BASE64_URL_SAFE_NO_PAD, Engine};
use plimsoll_lab::azure::ClientCertificate;
use plimsoll_lab::fuzz::{Format, Fuzzer};
use plimsoll_lab::reveals;

use super::*;
use crate::client::certificate::Certificate;
use crate::client::operation::Operation;

fn pem(certificate: &ClientCertificate) -> Vec<u8> {
    format!("{}{}", certificate.certificate_pem, certificate.key_pem).into()
}

fn fuzz_certificates(format: Format, file: impl Fn(&ClientCertificate) -> Vec<u8>) {
    let certificate = ClientCertificate::new().unwrap();
    let read = |file: &[u8]| match Certificate::parse(file) {
        Ok(parsed) => {
            let assertion = parsed.assertion(CLIENT, "https://login.example").unwrap();
            let header = BASE64_URL_SAFE_NO_PAD.decode(assertion.split('.').next().unwrap());
            Ok(String::from_utf8(header.unwrap()).unwrap())
        }
        Err(failure) => {
            let message = failure.why().message();
            assert!(certificate.key_pem.lines().all(|line| !reveals(message, line)), "{message}");
            Err(message.into())
        }
    };
    // PKCS#12 has a checksum, so only PEM outlives any damage.
    Fuzzer::new(format, [file(&certificate), pem(&certificate)]).run(300, read).unwrap();
}

#[test]
fn fuzz_certificates_in_pem() {
    fuzz_certificates(Format::Lines, pem);
}

#[test]
fn fuzz_certificates_in_pkcs12() {
    fuzz_certificates(Format::Binary, |it| logins::pkcs12(it, ""));
}

#[test]
fn fuzz_ids() {
    let id = group("Demo").child(&kind::VM, "demo-0");
    let read = |text: &[u8]| {
        let id = Id::parse(&kind::VM, &String::from_utf8_lossy(text)).ok_or_else(String::new)?;
        let written = id.to_string();
        assert_eq!(Id::parse(&kind::VM, &written).as_ref(), Some(&id));
        assert!(id.is(&written) && id.parent().name() == id.group_name());
        Ok(written)
    };
    Fuzzer::new(Format::Binary, [id.to_string(), format!("azure://{id}")]).run(3000, read).unwrap();
}

#[test]
fn fuzz_stored_operations() {
    let url = "https://management.example/subscriptions/a/resourceGroups/b%20c?api-version=1";
    let seeds = ["asyncURL", "pollURL"]
        .map(|key| json!({"token": {key: url, "origURL": url, "method": "PUT"}}).to_string());
    let read = |stored: &[u8]| {
        let read = Operation::decode(&BASE64_URL_SAFE.encode(stored)).ok_or_else(String::new)?;
        let again = Operation::decode(&read.encode()).expect("what we store can be read");
        assert_eq!((&again.url, again.style, &again.method), (&read.url, read.style, &read.method));
        Ok(format!("{} {}", read.url, read.subject))
    };
    Fuzzer::new(Format::Json, seeds).run(2000, read).unwrap();
}
