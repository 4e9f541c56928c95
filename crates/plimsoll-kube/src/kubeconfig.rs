//! A kubeconfig from a Secret. Whoever wrote it gets no say over this process, so it can neither
//! run a command nor name a file, and the environment adds nothing to it.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderValue, Uri};
use kube::Config;
use kube::config::{AuthInfo, Cluster, Kubeconfig, KubeconfigError};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use secrecy::ExposeSecret;

const LIMIT_KIB: usize = 256;

/// The client settings of its current context. An error quotes none of its content.
pub fn read(bytes: &[u8]) -> Result<Config, String> {
    if bytes.len() > LIMIT_KIB << 10 {
        return Err(format!("it is larger than {LIMIT_KIB} KiB"));
    }
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let file = Kubeconfig::from_yaml(&text).map_err(|error| match error {
        KubeconfigError::Parse(error) => match error.location() {
            Some(at) => format!("line {} is not valid in a kubeconfig", at.line()),
            None => "it is not a kubeconfig".into(),
        },
        _ => "it is not a kubeconfig".into(),
    })?;
    let (cluster, user) = current(file)?;
    refuse_local_means(&cluster, &user)?;

    let server = cluster.server.as_deref().and_then(|server| server.trim().parse().ok());
    let is_plain_https = |server: &Uri| {
        server.scheme_str() == Some("https")
            && server.authority().is_some_and(|it| !it.as_str().contains('@'))
    };
    let server = server.filter(is_plain_https).ok_or("its server is not an https:// URL")?;
    let mut config = Config::new(server);
    config.root_cert = given(&cluster.certificate_authority_data).map(authorities).transpose()?;
    let proxy = given(&cluster.proxy_url).map(str::parse).transpose();
    config.proxy_url = proxy.map_err(|_| "its proxy-url is not a URL")?;
    if config
        .proxy_url
        .as_ref()
        .is_some_and(|it| !matches!(it.scheme_str(), Some("http" | "https")))
    {
        return Err("its proxy-url is not an http:// or https:// URL".into());
    }
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    config.tls_server_name = given(&cluster.tls_server_name).map(Into::into);
    // The client would panic on a token that a header cannot hold.
    let token = user.token.as_ref().map(|token| token.expose_secret().trim().to_owned());
    if token.as_deref().is_some_and(|token| HeaderValue::from_str(token).is_err()) {
        return Err("its token has a line break or a control character".into());
    }
    let token = token.map(Into::into);
    config.auth_info =
        AuthInfo { token, token_file: None, client_certificate: None, client_key: None, ..user };
    Ok(config)
}

fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

fn current(file: Kubeconfig) -> Result<(Cluster, AuthInfo), &'static str> {
    let name = given(&file.current_context).ok_or("it has no current-context")?;
    let context =
        file.contexts.iter().find(|it| it.name == name).and_then(|it| it.context.as_ref());
    let context = context.ok_or("its current-context is not among its contexts")?;
    let cluster = file.clusters.into_iter().find(|it| it.name == context.cluster);
    let user = file.auth_infos.into_iter().find(|it| Some(&it.name) == context.user.as_ref());
    Ok((
        cluster.and_then(|it| it.cluster).ok_or("its current context names no cluster of it")?,
        user.and_then(|it| it.auth_info).ok_or("its current context names no user of it")?,
    ))
}

fn refuse_local_means(cluster: &Cluster, user: &AuthInfo) -> Result<(), String> {
    let commands = [("exec", user.exec.is_some()), ("auth-provider", user.auth_provider.is_some())];
    if let Some((field, _)) = commands.iter().find(|(_, is_set)| *is_set) {
        return Err(format!(
            "{field} is refused, as it would run a command; give a token or a certificate"
        ));
    }
    let files = [
        ("certificate-authority", &cluster.certificate_authority),
        ("client-certificate", &user.client_certificate),
        ("client-key", &user.client_key),
        ("tokenFile", &user.token_file),
    ];
    match files.iter().find(|(_, path)| given(path).is_some()) {
        Some((field, _)) => {
            Err(format!("{field} is refused, as it would read a local file; embed the content"))
        }
        None => Ok(()),
    }
}

fn authorities(encoded: &str) -> Result<Vec<Vec<u8>>, &'static str> {
    let pem = BASE64_STANDARD.decode(encoded.replace(char::is_whitespace, "")).unwrap_or_default();
    let certificates = CertificateDer::pem_slice_iter(&pem).map(|it| Some(it.ok()?.to_vec()));
    let certificates: Option<Vec<_>> = certificates.collect();
    certificates
        .filter(|all| !all.is_empty())
        .ok_or("its certificate-authority-data is not PEM in base64")
}

#[cfg(test)]
mod tests {
    use plimsoll_lab::CertificateAuthority;
    use plimsoll_lab::fuzz::{Format, Fuzzer, SECRET};

    use super::*;

    fn kubeconfig(cluster: &str, user: &str) -> String {
        format!(
            "current-context: a\n\
             contexts: [{{name: a, context: {{cluster: a, user: a}}}}]\n\
             clusters: [{{name: a, cluster: {{server: 'https://127.0.0.1:1', {cluster}}}}}]\n\
             users: [{{name: a, user: {{token: hunter2, {user}}}}}]\n"
        )
    }

    #[test]
    fn a_command_or_a_local_file_is_refused_by_name() {
        for (field, cluster, user) in [
            ("exec", "", "exec: {command: 'true', apiVersion: v1}"),
            ("auth-provider", "", "auth-provider: {name: gcp, config: {cmd-path: 'true'}}"),
            ("tokenFile", "", "tokenFile: token"),
            ("client-key", "", "client-key: key.pem"),
            ("client-certificate", "", "client-certificate: crt.pem"),
            ("certificate-authority", "certificate-authority: ca.pem", ""),
        ] {
            let problem = read(kubeconfig(cluster, user).as_bytes()).unwrap_err();
            assert!(problem.starts_with(&format!("{field} is refused")), "{problem}");
        }
    }

    #[test]
    fn it_reads_the_same_however_it_was_saved() {
        let clean = kubeconfig("certificate-authority: ''", "tokenFile: ''");
        let clean = clean.replace("hunter2", r#""hunter2\n""#);
        let windows = format!("\u{feff}{}", clean.replace('\n', "  \r\n"));
        let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [clean.as_bytes(), windows.as_bytes(), &utf16] {
            let config = read(bytes).unwrap();
            assert_eq!(config.cluster_url, "https://127.0.0.1:1/");
            assert_eq!(config.auth_info.token.unwrap().expose_secret(), "hunter2");
            assert_eq!(config.auth_info.token_file, None);
        }
    }

    #[tokio::test]
    async fn fuzz_kubeconfigs() {
        let ca = BASE64_STANDARD.encode(CertificateAuthority::new().unwrap().pem());
        let file = |user: &str| {
            format!(
                "\
current-context: a
contexts:
- name: a
  context: {{cluster: a, user: a}}
clusters:
- name: a
  cluster:
    server: https://127.0.0.1:1
    tls-server-name: a.example
    certificate-authority-data: {ca}
    extensions:
    - name: a
      extension: b
users:
- name: a
  user:
    as: somebody
    {user}: {SECRET}
"
            )
        };
        // A client sends nothing until it is asked to.
        let connect = |file: &[u8]| {
            let config = read(file)?;
            let (server, user) = (&config.cluster_url, &config.auth_info);
            assert!(user.exec.is_none() && user.token_file.is_none() && user.client_key.is_none());
            assert_eq!(server.scheme_str(), Some("https"));
            let token = user.token.as_ref().map(ExposeSecret::expose_secret);
            let (name, roots) = (&config.tls_server_name, config.root_cert.as_ref().map(Vec::len));
            let meaning = format!("{server} {name:?} {roots:?} {:?} {token:?}", user.username);
            let client = crate::client_for(config, Default::default(), 1);
            client.map(|_| meaning).map_err(|error| crate::cause(&error))
        };
        let seeds = [file("token"), file("username: a\n    password")];
        Fuzzer::new(Format::Yaml, seeds).run(400, connect).unwrap();
    }

    #[test]
    fn a_fault_is_named_without_quoting_the_content() {
        let good = kubeconfig("", "");
        for (text, problem) in [
            (format!("{good}token: hunter2\nnext: ["), "is not valid in a kubeconfig"),
            ("hunter2".into(), "kubeconfig"),
            (String::new(), "no current-context"),
            (good.replace("hunter2", r#""hunter2\nmore""#), "its token has a line break"),
            (good.replace("user: a", "user: b"), "names no user"),
            (good.replace("https://", "http://"), "not an https:// URL"),
            (good.replace("https://", "https://a:hunter2@"), "not an https:// URL"),
            (kubeconfig("proxy-url: 'socks5://a:hunter2@127.0.0.1'", ""), "proxy-url"),
            (kubeconfig("certificate-authority-data: hunter2", ""), "not PEM"),
            (good.clone() + &" ".repeat(LIMIT_KIB << 10), "larger than 256 KiB"),
        ] {
            let found = read(text.as_bytes()).unwrap_err();
            assert!(found.contains(problem) && !found.contains("hunter2"), "{found}");
        }
    }
}
