//! The kubeconfig of whoever runs the program. No error quotes any of its content.

use std::{
    fs::File,
    io::Read,
    net::IpAddr,
    path::{Path, PathBuf},
};

use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError, LoadDataError},
};
use secrecy::ExposeSecret;

use crate::Error;

const LIMIT_MIB: u64 = 16;
const MEND: &str = "mend it, or pass another with --kubeconfig";

/// Such as `kubeconfig /home/a/.kube/config`.
pub(super) fn title(files: &[PathBuf]) -> String {
    let names: Vec<_> = files.iter().map(|file| file.display().to_string()).collect();
    format!("kubeconfig {}", names.join(", "))
}

/// Merges `files` as kubectl does.
pub(super) async fn load(files: &[PathBuf], context: Option<String>) -> Result<Config, Error> {
    let unusable = |why: String| Error::new(format!("cannot use {}: {why}", title(files)));
    let mut merged = Kubeconfig::default();
    for file in files {
        let next = read(file).map_err(|why| {
            Error::new(format!("cannot read kubeconfig {}: {why}; {MEND}", file.display()))
        })?;
        merged = merged.merge(next).map_err(|error| unusable(advice(&error)))?;
    }
    merged.current_context.take_if(|name| name.is_empty());
    if merged.contexts.is_empty() {
        return Err(unusable("it has no contexts; pass another with --kubeconfig".into()));
    }

    let mut clusters = merged.clusters.iter().filter_map(|named| named.cluster.as_ref());
    let names_a_proxy = clusters.any(|cluster| cluster.proxy_url.is_some());
    let options = KubeConfigOptions { context, ..Default::default() };
    let mut config = Config::from_custom_kubeconfig(merged, &options).await.map_err(|error| {
        unusable(match (&error, &options.context) {
            (KubeconfigError::LoadContext(_), Some(name)) => {
                format!("it has no context named {name:?}; choose another with --context")
            }
            _ => advice(&error),
        })
    })?;
    let server = &config.cluster_url;
    if !matches!(server.scheme_str(), Some("http" | "https")) {
        return Err(unusable(format!("its server does not begin with https://; {MEND}")));
    }
    // kubectl never sends loopback traffic to the proxy of HTTPS_PROXY.
    if !names_a_proxy && server.host().is_some_and(is_loopback) {
        config.proxy_url = None;
    }
    // The client would panic on a token that a header cannot hold.
    if let Some(token) = &mut config.auth_info.token {
        *token = token.expose_secret().trim().to_owned().into();
        if token.expose_secret().contains(char::is_control) {
            return Err(unusable(format!("its token has a line break inside; {MEND}")));
        }
    }
    Ok(config)
}

fn read(file: &Path) -> Result<Kubeconfig, String> {
    let (limit, mut bytes) = (LIMIT_MIB << 20, Vec::new());
    let size = File::open(file).and_then(|it| it.take(limit + 1).read_to_end(&mut bytes));
    if size.map_err(|error| error.to_string())? as u64 > limit {
        return Err(format!("it is larger than {LIMIT_MIB} MiB"));
    }
    // kube's reader would panic on this.
    if matches!(bytes[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) && bytes.len() % 2 == 1 {
        return Err("it is UTF-16 that has been cut short".into());
    }
    // Only `read_from` resolves relative paths, but a pipe cannot be read twice.
    let parsed = match file.is_file() {
        true => Kubeconfig::read_from(file),
        false => Kubeconfig::from_yaml(&String::from_utf8_lossy(&bytes)),
    };
    parsed.map_err(|error| problem(&error))
}

fn advice(error: &KubeconfigError) -> String {
    let remedy = match error {
        KubeconfigError::CurrentContextNotSet | KubeconfigError::LoadContext(_) => {
            "choose one with --context"
        }
        _ => MEND,
    };
    format!("{}; {remedy}", problem(error))
}

fn problem(error: &KubeconfigError) -> String {
    use KubeconfigError::*;
    match error {
        ReadConfig(error, _) => error.to_string(),
        Parse(error) => match error.location() {
            Some(at) => format!("line {} is not valid in a kubeconfig", at.line()),
            None => "it is not a valid kubeconfig".into(),
        },
        KindMismatch | ApiVersionMismatch => "its parts differ in kind or apiVersion".into(),
        CurrentContextNotSet => "it has no current context".into(),
        LoadContext(_) => "its current context is not among its contexts".into(),
        LoadClusterOfContext(_) => "the context's cluster is not among its clusters".into(),
        MissingClusterUrl | ParseClusterUrl(_) => "its server is not a URL".into(),
        ParseProxyUrl(_) => "its proxy-url, or HTTPS_PROXY, is not a URL".into(),
        ParseCertificates(_) => "its certificate authority is not PEM".into(),
        LoadCertificateAuthority(why) => unloadable("certificate authority", why),
        LoadClientCertificate(why) => unloadable("client certificate", why),
        LoadClientKey(why) => unloadable("client key", why),
        other => other.to_string(),
    }
}

fn unloadable(what: &str, why: &LoadDataError) -> String {
    match why {
        LoadDataError::ReadFile(error, _) => format!("its {what} cannot be read: {error}"),
        LoadDataError::DecodeBase64(_) => format!("its {what} is not base64"),
        _ => format!("its {what} is missing"),
    }
}

/// Why no client can be made of a kubeconfig that could be read.
pub(super) fn unbuildable(error: &kube::Error) -> String {
    match error {
        kube::Error::Auth(_) => format!("{}; {}", crate::cause(error), crate::error::RENEW),
        kube::Error::InferKubeconfig(error) => advice(error),
        kube::Error::RustlsTls(_) => format!("its certificates or key cannot be used; {MEND}"),
        kube::Error::ProxyProtocolUnsupported { .. }
        | kube::Error::ProxyProtocolDisabled { .. } => {
            format!("its proxy is not an http:// or https:// one; {MEND}")
        }
        other => format!("{}; {MEND}", crate::cause(other)),
    }
}

fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
