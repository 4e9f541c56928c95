//! The file in which an OpenShift node names its apiserver.

use std::{fs::File, io::Read, path::Path};

use http::Uri;

const LIMIT: u64 = 64 << 10;

pub(super) fn read(file: &Path) -> Result<Uri, String> {
    let mut text = String::new();
    let read = File::open(file).and_then(|file| file.take(LIMIT + 1).read_to_string(&mut text));
    if read.map_err(|error| error.to_string())? as u64 > LIMIT {
        return Err(format!("it is larger than {} KiB", LIMIT >> 10));
    }
    parse(&text)
}

fn parse(text: &str) -> Result<Uri, String> {
    let value = |name: &str| {
        let lines = text.trim_start_matches('\u{feff}').lines().rev().map(str::trim);
        let mut pairs = lines.filter_map(|line| line.trim_start_matches("export ").split_once('='));
        let (_, value) = pairs.find(|(key, _)| *key == name).ok_or(format!("it has no {name}"))?;
        Ok::<_, String>(value.trim_matches(['\'', '"', '[', ']']))
    };
    let (host, port) = (value("KUBERNETES_SERVICE_HOST")?, value("KUBERNETES_SERVICE_PORT")?);
    let port: u16 = port.parse().map_err(|_| format!("{port:?} is not a port"))?;
    let authority =
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
    let url = Uri::builder().scheme("https").authority(authority).path_and_query("/").build();
    url.map_err(|_| format!("{host:?} is not a host"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_reads_as_a_shell_reads_it() {
        let url = |host| {
            parse(&format!(
                "# a\r\nKUBERNETES_SERVICE_HOST={host}\r\nKUBERNETES_SERVICE_PORT='6443'\r\n"
            ))
        };
        assert_eq!(url("'api.test'").unwrap(), "https://api.test:6443/");
        assert_eq!(url("::1").unwrap(), "https://[::1]:6443/");
        assert_eq!(url("a/b"), Err("\"a/b\" is not a host".into()));
        assert_eq!(parse(""), Err("it has no KUBERNETES_SERVICE_HOST".into()));
    }
}
