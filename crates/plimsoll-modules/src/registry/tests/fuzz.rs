//! Layers, descriptors, credentials and challenges, damaged at random.

use base64::prelude::{BASE64_STANDARD, Engine};
use plimsoll_lab::fuzz::{Format, Fuzzer, SECRET};
use plimsoll_lab::registry::tar;
use serde_json::json;

use super::*;
use crate::registry::access::Place;

fn module() -> String {
    format!(
        "{TWO_OBJECTS}data:
  script: |
    one
    two
---
kind: List
items:
- apiVersion: v1
  kind: Secret
  metadata: {{name: key, labels: &labels {{a: b}}, annotations: *labels}}
  stringData:
    key: {SECRET}
  mode: 0644
"
    )
}

fn words(failure: Failure) -> String {
    assert!(matches!(failure, Failure::Permanent(_)), "another try cannot help: {failure:?}");
    failure.why().message().into()
}

fn layer(blob: &[u8], in_tar: bool) -> Result<String, String> {
    let file = unpack::file(blob.to_vec(), in_tar, 1).map_err(words)?;
    let objects = yaml::objects(&file).map_err(words)?;
    assert!(names(&objects).iter().all(|name| !name.is_empty()));
    Ok(json!(*objects).to_string())
}

#[test]
fn fuzz_yaml_layers() {
    let read = |blob: &[u8]| {
        let read = layer(blob, false)?;
        if let Some(text) = str::from_utf8(blob).ok().filter(|it| !it.contains('\r')) {
            let from_windows = layer(text.replace('\n', "\r\n").as_bytes(), false);
            assert_eq!(from_windows.as_ref(), Ok(&read), "line endings change nothing");
        }
        Ok(read)
    };
    Fuzzer::new(Format::Yaml, [module()]).run(400, read).unwrap();
}

#[test]
fn fuzz_archived_layers() {
    let archive = tar(&[("._a.yaml", b"\0"), ("a.yaml", module().as_bytes())]).unwrap();
    Fuzzer::new(Format::Tar, [archive]).run(400, |blob| layer(blob, true)).unwrap();
}

/// Both formats carry a checksum, so damage is never taken for other content.
#[test]
fn fuzz_compressed_layers() {
    let whole = module().repeat(3).into_bytes();
    let read = |blob: &[u8]| {
        let content = unpack::decompressed(blob.to_vec(), 1).map_err(words)?;
        assert!(content == blob || content.chunks(whole.len()).all(|it| it == whole));
        Ok(content.len().to_string())
    };
    Fuzzer::new(Format::Binary, [gzip(&whole), zstd(&whole)]).run(2000, read).unwrap();
}

#[test]
fn fuzz_descriptors() {
    let v2 = "\
meta:
  schemaVersion: v2
component:
  name: a/b
  version: 1.0.0
  resources:
  - name: raw-manifest
    access: {type: localBlob, localReference: 'sha256:1', mediaType: application/x-tar}
";
    let read = |file: &[u8]| {
        let descriptor = Descriptor::read(file, "r.example", "a/b", "1.0.0").map_err(words)?;
        assert!(unpack::is_tar(&descriptor.layer.kind).is_ok());
        assert!(descriptor.images.iter().all(|image| !image.is_empty()));
        Ok(format!("{descriptor:?}"))
    };
    Fuzzer::new(Format::Yaml, [v2, files::V3]).run(400, read).unwrap();
}

#[test]
fn fuzz_docker_configs() {
    let seeds = [
        json!({"auths": {"https://r.example:5000/a": {"username": "u", "password": SECRET}}}),
        json!({"auths": {"r.example": {"auth": BASE64_STANDARD.encode(format!("u:{SECRET}"))}}}),
    ];
    let read = |config: &[u8]| {
        let access = Access::from_docker_config(config, "modules").map_err(words)?;
        let repo = access.repo().unwrap();
        assert_eq!(access.to(&Place::parse("elsewhere.example").unwrap()), (false, None));
        let (plain, password) = access.to(&Place::parse(&repo).expect("our own repo is valid"));
        Ok(format!(
            "{repo} {plain} {:?}",
            password.map(|it| it.as_bytes().escape_ascii().to_string())
        ))
    };
    Fuzzer::new(Format::Json, seeds.map(|it| format!("{it:#}"))).run(2000, read).unwrap();
}

#[test]
fn fuzz_challenges() {
    let seed = r#"Basic realm="a", Bearer realm="https://r.example/token?a=b",service="c\"d""#;
    let read = |header: &[u8]| {
        let service = pull::token_service(&String::from_utf8_lossy(header));
        service.map(String::from).ok_or_else(String::new)
    };
    Fuzzer::new(Format::Binary, [seed]).run(2000, read).unwrap();
}
