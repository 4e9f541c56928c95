//! What the image holds: this program, and what it needs from the machine that it runs on now.

use std::{
    env,
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::tree::{Entry, Tree};
use crate::INJECTOR;

pub(super) const PROGRAMS: &str = "/usr/bin";
pub(super) const LIBRARIES: &str = "/lib";
pub(super) const USER: u32 = 65532;

/// Where Debian, Red Hat, SUSE and Alpine keep their roots. The image has them in the first.
const ROOTS: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
const MAX_ROOTS_MIB: u64 = 1;
/// Before 2.34, glibc loads these only when it first looks up a host name.
const RESOLVERS: [&str; 3] = ["libnss_dns.so.2", "libnss_files.so.2", "libresolv.so.2"];

pub(super) fn gather(ca_certs: Option<&Path>) -> Result<Tree> {
    ensure!(cfg!(target_os = "linux"), "an image holds this very program, so make it on Linux");
    let mut tree = Tree::default();
    tree.add(ROOTS[0], Entry::File(roots(ca_certs)?));

    let program = env::current_exe().context("cannot find this program's own file")?;
    let libraries = libraries(&program)?;
    for (path, source) in libraries.into_iter().chain([(format!("{PROGRAMS}/plimsoll"), program)]) {
        let content = fs::read(&source);
        let content = content.with_context(|| format!("cannot read {}", source.display()))?;
        tree.add(&path, Entry::Program(content));
    }
    // The Azure operands that the predecessor made start it by this path.
    tree.add(INJECTOR, Entry::Link("usr/bin/plimsoll"));

    let account = format!("nonroot:x:{USER}:{USER}::/nonexistent:/sbin/nologin\n");
    tree.add("/etc/passwd", Entry::File(account.into()));
    tree.add("/etc/group", Entry::File(format!("nonroot:x:{USER}:\n").into()));
    tree.add("/etc/nsswitch.conf", Entry::File("hosts: files dns\n".into()));
    tree.add("/tmp", Entry::Folder(0o1777));
    Ok(tree)
}

fn roots(given: Option<&Path>) -> Result<Vec<u8>> {
    let path = given.or_else(|| ROOTS.into_iter().map(Path::new).find(|path| path.is_file()));
    let path =
        path.context("this machine has no CA certificates; install them, or pass --ca-certs")?;
    let read = || {
        let (mut pem, limit) = (Vec::new(), MAX_ROOTS_MIB << 20);
        let size = File::open(path)?.take(limit + 1).read_to_end(&mut pem)?;
        ensure!(size as u64 <= limit, "it is larger than {MAX_ROOTS_MIB} MiB");
        let text = String::from_utf8_lossy(&pem);
        ensure!(!text.contains("PRIVATE KEY"), "it holds a private key, which would be published");
        ensure!(
            text.contains("-----BEGIN CERTIFICATE-----"),
            "it is not PEM certificates in UTF-8"
        );
        let lines = text.trim_start_matches('\u{feff}').split(['\r', '\n']).map(str::trim);
        Ok(lines
            .filter(|it| !it.is_empty())
            .flat_map(|it| [it, "\n"])
            .collect::<String>()
            .into_bytes())
    };
    read().map_err(|why: anyhow::Error| {
        let path = path.display();
        anyhow!("cannot use the CAs in {path}: {why:#}; pass PEM certificates with --ca-certs")
    })
}

/// The loader and the shared libraries: where each goes in the image, and where it is here.
fn libraries(program: &Path) -> Result<Vec<(String, PathBuf)>> {
    // As with ldd, glibc's loader lists them and exits. A static program prints its version.
    let mut trace = Command::new(program);
    trace.arg("--version").env("LD_TRACE_LOADED_OBJECTS", "1").env_remove("LD_PRELOAD");
    let listing = trace.output().context("cannot ask the loader what this program needs")?;
    let mut libraries = listed(&String::from_utf8_lossy(&listing.stdout))?;
    let is_static = cfg!(target_feature = "crt-static");
    ensure!(is_static || !libraries.is_empty(), "this loader lists no libraries; link statically");

    let libc = libraries.iter().find(|(path, _)| path.ends_with("/libc.so.6"));
    if let Some((_, libc)) = libc.cloned() {
        let beside = RESOLVERS.map(|it| (format!("{LIBRARIES}/{it}"), libc.with_file_name(it)));
        libraries.extend(beside.into_iter().filter(|(_, source)| source.is_file()));
    }
    Ok(libraries)
}

fn listed(listing: &str) -> Result<Vec<(String, PathBuf)>> {
    let mut libraries = Vec::new();
    for line in listing.lines().map(str::trim) {
        let line = line.rsplit_once(" (0x").map_or(line, |(line, _address)| line);
        match line.split_once(" => ").unwrap_or((line, line)) {
            (name, "not found") => bail!("this machine lacks the library {name}; install it"),
            (loader, source) if loader.starts_with('/') => {
                libraries.push((loader.into(), source.into()));
            }
            (name, source) if source.starts_with('/') => {
                libraries.push((format!("{LIBRARIES}/{name}"), source.into()));
            }
            // The kernel's own, which is no file.
            _ => {}
        }
    }
    Ok(libraries)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn libraries_go_by_their_names_and_the_loader_by_its_path() {
        let listing = "\tlinux-vdso.so.1 (0x01)\n\tlibc.so.6 => /my libs/libc-2.31.so (0x02)\n\
                       \t/lib64/ld.so.2 (0x03)\n\t/lib/ld.so.1 => /usr/lib/ld.so.1 (0x04)\n";
        let due = [
            ("/lib/libc.so.6", "/my libs/libc-2.31.so"),
            ("/lib64/ld.so.2", "/lib64/ld.so.2"),
            ("/lib/ld.so.1", "/usr/lib/ld.so.1"),
        ];
        assert_eq!(listed(listing).unwrap(), due.map(|(a, b)| (a.to_owned(), PathBuf::from(b))));
        assert_eq!(listed("plimsoll 1.0.0\n").unwrap(), []);
        assert!(
            listed("\tlibm.so.6 => not found\n").unwrap_err().to_string().contains("libm.so.6")
        );
    }

    #[test]
    fn roots_read_the_same_however_they_were_saved() {
        let clean = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, format!("\u{feff}{}", clean.replace('\n', " \r\r\n").trim_end())).unwrap();
        assert_eq!(roots(Some(file.path())).unwrap(), clean.as_bytes());
    }
}
