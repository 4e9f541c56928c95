//! The image, taken apart as a runtime would.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

use aws_lc_rs::digest::{SHA256, digest};
use plimsoll_lab::{CertificateAuthority, ScratchDir};
use serde_json::{Value, json};

use super::{container, documents, of_kind, printed, skipped, texts};
use crate::program::{fails, plimsoll, succeeds};

pub(super) struct Unpacked {
    pub root: PathBuf,
    layout: PathBuf,
    config: Value,
    /// What the command printed.
    report: String,
}

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// The file that a descriptor names, which must be as it says.
fn blob(layout: &Path, descriptor: &Value) -> PathBuf {
    let name = descriptor["digest"].as_str().unwrap().strip_prefix("sha256:").unwrap();
    let path = layout.join("blobs/sha256").join(name);
    let content = fs::read(&path).unwrap();
    let hash = digest(&SHA256, &content);
    assert_eq!(hash.as_ref().iter().map(|it| format!("{it:02x}")).collect::<String>(), name);
    assert_eq!(descriptor["size"], content.len());
    path
}

impl Unpacked {
    pub(super) async fn new(dir: &Path) -> Self {
        let report = succeeds(plimsoll("image image.tar").current_dir(dir)).await;
        let (layout, root) = (dir.join("layout"), dir.join("root"));
        let unpack = |from: &Path, to| tar::Archive::new(File::open(from).unwrap()).unpack(to);
        unpack(&dir.join("image.tar"), &layout).unwrap();

        let index = read_json(&layout.join("index.json"));
        let manifest = read_json(&blob(&layout, &index["manifests"][0]));
        let [config, layer] =
            [&manifest["config"], &manifest["layers"][0]].map(|it| blob(&layout, it));
        let docker = &read_json(&layout.join("manifest.json"))[0];
        let listed = [&docker["Config"], &docker["Layers"][0]];
        assert_eq!(listed.map(|it| layout.join(it.as_str().unwrap())), [&*config, &*layer]);
        unpack(&layer, &root).unwrap();

        let config = read_json(&config);
        assert_eq!(config["rootfs"]["diff_ids"], json!([manifest["layers"][0]["digest"]]));
        Self { root, layout, config: config["config"].clone(), report }
    }

    /// Runs `program` as the image's user, with only its environment and with `root` as `/`.
    pub(super) fn command(&self, root: &Path, program: &str) -> Command {
        let (user, group) = self.config["User"].as_str().unwrap().split_once(':').unwrap();
        let mut command = Command::new("unshare");
        command.args([format!("--map-user={user}"), format!("--map-group={group}")]);
        command.arg("--root").arg(root).args(["--wd=/", program]).env_clear();
        command.envs(texts(&self.config["Env"]).map(|it| it.split_once('=').unwrap()));
        command
    }

    /// Where no chroot is allowed, the packed loader runs it with the packed libraries.
    fn through_loader(&self, program: &str) -> Command {
        let folders = ["lib64", "lib"].map(|it| fs::read_dir(self.root.join(it)));
        let mut files = folders.into_iter().flatten().flatten().map(Result::unwrap);
        let loader = files.find(|it| it.file_name().to_string_lossy().starts_with("ld-")).unwrap();
        let mut command = Command::new(loader.path());
        command.args(["--inhibit-cache", "--library-path"]).arg(self.root.join("lib"));
        command.arg(self.root.join(program.trim_start_matches('/'))).env_clear();
        command
    }
}

/// Whether this machine lets `unshare` do `line`.
pub(super) fn may_unshare(line: &str) -> bool {
    Command::new("unshare").args(line.split(' ')).output().is_ok_and(|it| it.status.success())
}

#[tokio::test]
async fn the_image_runs_and_is_the_same_each_time() {
    let dir = ScratchDir::new().unwrap();
    let image = Unpacked::new(dir.path()).await;
    assert_eq!(image.config["User"], "65532:65532");
    let roots = fs::read_to_string(image.root.join("etc/ssl/certs/ca-certificates.crt")).unwrap();
    assert!(roots.contains("BEGIN CERTIFICATE"));

    let may_chroot = may_unshare("--map-user=65532 --root=/ true");
    if !may_chroot {
        skipped("the chroot, which this machine does not allow");
    }
    let start = |program: &str| match may_chroot {
        true => image.command(&image.root, program),
        false => image.through_loader(program),
    };
    let entry_point = image.config["Entrypoint"][0].as_str().unwrap();
    let version = succeeds(&mut plimsoll("--version")).await;
    assert_eq!(succeeds(start(entry_point).arg("--version")).await, version);
    assert_eq!(succeeds(image.through_loader(entry_point).arg("--version")).await, version);
    let help = succeeds(start("/azure-config-credentials-injector").arg("--help")).await;
    assert!(help.contains("--creds-path"), "{help}");

    // Loaded as it is, it is the image that the manifests ask for.
    let objects = documents(&printed("--controllers=modules").await);
    let wanted = &container(of_kind(&objects, "Deployment").next().unwrap())["image"];
    let index = read_json(&image.layout.join("index.json"));
    assert_eq!(&index["manifests"][0]["annotations"]["io.containerd.image.name"], wanted);
    assert_eq!(read_json(&image.layout.join("manifest.json"))[0]["RepoTags"], json!([wanted]));
    assert!(image.report.trim().ends_with(index["manifests"][0]["digest"].as_str().unwrap()));

    let again = plimsoll("image -").env("TZ", "Asia/Tokyo").output().unwrap().stdout;
    assert!(again == fs::read(dir.path().join("image.tar")).unwrap());
}

#[tokio::test]
async fn a_faulty_request_leaves_the_old_archive() {
    let dir = ScratchDir::new().unwrap();
    CertificateAuthority::new().unwrap().write_serving_certificate(dir.path()).unwrap();
    fs::write(dir.path().join("image.tar"), "old").unwrap();
    for (flags, advice) in [
        ("image.tar --image=Not/A/Name", "--image must be"),
        ("image.tar --ca-certs=tls.key", "private key"),
        ("image.tar --ca-certs=image.tar", "not PEM"),
        ("absent/image.tar", "its folder does not exist"),
        (".", "not a regular file"),
    ] {
        fails(plimsoll(&format!("image {flags}")).current_dir(dir.path()), advice).await;
    }
    assert_eq!(fs::read_to_string(dir.path().join("image.tar")).unwrap(), "old");
}
