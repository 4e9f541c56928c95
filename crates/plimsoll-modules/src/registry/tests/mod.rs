mod faults;
mod files;
mod fuzz;
mod limits;
mod pulls;

use std::io::Write;

use plimsoll_lab::registry::Publisher;

use super::*;

const COMPONENT: &str = "example.com/module/greeter";
const RECHECK: Duration = Duration::from_secs(60);
const TWO_OBJECTS: &str = "\
apiVersion: v1
kind: ConfigMap
metadata:
  name: first
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: second
";

fn pulls() -> Pulls {
    Pulls::new(Trust::System, RECHECK)
}

fn names(objects: &[Value]) -> Vec<&str> {
    objects.iter().map(|object| object["metadata"]["name"].as_str().unwrap()).collect()
}

fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

fn zstd(content: &[u8]) -> Vec<u8> {
    ruzstd::encoding::compress_to_vec(content, ruzstd::encoding::CompressionLevel::Fastest)
}

fn login(registry: &Publisher, password: &str) -> Access {
    Access::from_docker_config(registry.docker_config(password).as_bytes(), "").unwrap()
}

async fn push(registry: &Publisher, kind: &str, content: &[u8]) -> Layer {
    let digest = registry.push_blob(COMPONENT, content).await.unwrap();
    Layer { repo: registry.url(), name: COMPONENT.into(), digest, kind: kind.into() }
}

/// A pull by a process that has just started.
async fn pull(access: &Access, layer: &Layer) -> Result<Arc<[Value]>, Failure> {
    pulls().objects(access, layer).await
}

#[track_caller]
fn assert_permanent<T: std::fmt::Debug>(result: Result<T, Failure>, reason: &str, words: &str) {
    let Err(Failure::Permanent(why)) = &result else { panic!("{result:?} instead of {reason}") };
    assert_eq!(why.reason(), reason, "{why:?}");
    assert!(why.message().contains(words), "{why:?}");
}
