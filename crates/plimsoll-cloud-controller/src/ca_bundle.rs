//! Merges the certificates that the operands trust into one PEM bundle.

#[cfg(test)]
mod tests;

use std::fmt::Display;

use plimsoll_core::Failure;
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

/// The most that a ConfigMap can hold.
const SIZE_LIMIT: usize = 1 << 20;

/// The key beside the cloud config that holds the cloud's CA.
pub(crate) const CLOUD_KEY: &str = "ca-bundle.pem";

const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";

/// The cloud's CA, the proxy's CA and the system roots, joined by newlines.
///
/// A well-formed part keeps every byte, comments included, since any change restarts the
/// operands. A blank cloud CA counts as none.
pub(crate) fn merge(
    cloud: Option<&str>,
    proxy: Option<&str>,
    system: &str,
) -> Result<String, Failure> {
    let cloud = cloud.and_then(checked_cloud);
    let proxy = proxy.map(|pem| checked("the proxy's CA bundle", pem));
    let system = checked("the system trust bundle", system);

    let cloud = cloud.filter(|cloud| Some(cloud) != proxy.as_ref());
    let (mut parts, mut problems) = (Vec::new(), Vec::new());
    for part in [cloud, proxy, Some(system)].into_iter().flatten() {
        match part {
            Ok(pem) => parts.push(pem),
            Err(problem) => problems.push(problem),
        }
    }
    let merged = parts.join("\n");
    if merged.len() > SIZE_LIMIT {
        problems.push(too_large("the merged CA bundle"));
    }
    if problems.is_empty() { Ok(merged) } else { Err(invalid(problems.join("; "))) }
}

/// Refuses a cloud CA that [`merge`] would refuse.
pub(crate) fn check_cloud(pem: &str) -> Result<(), Failure> {
    checked_cloud(pem).transpose().map(drop).map_err(invalid)
}

fn checked_cloud(pem: &str) -> Option<Result<String, String>> {
    let is_blank = pem.trim_start_matches('\u{feff}').trim().is_empty();
    (!is_blank).then(|| checked("the cloud config's CA bundle", pem))
}

fn invalid(problem: String) -> Failure {
    Failure::permanent("InvalidCABundle", problem)
}

fn too_large(part: &str) -> String {
    format!("{part} is larger than the limit of {} MiB", SIZE_LIMIT >> 20)
}

/// Checks every certificate, and undoes what would hide one from Go's PEM reader: byte-order
/// marks, indented markers, CR alone as a line ending, and two files joined without a newline.
fn checked(part: &str, pem: &str) -> Result<String, String> {
    if pem.len() > SIZE_LIMIT {
        return Err(too_large(part));
    }
    let mut pem = pem.replace('\u{feff}', "");
    if !pem.contains('\n') {
        pem = pem.replace('\r', "\n");
    }

    let at =
        |line: usize, problem: &dyn Display| format!("{part} is invalid at line {line}: {problem}");
    let cut_short = |line| at(line, &"the certificate that starts there has no END line");
    let mut repaired = String::with_capacity(pem.len());
    let mut open: Option<(usize, String)> = None;
    let mut certificates = 0;
    for (number, line) in lines(&pem) {
        let content = line.trim();
        match (&mut open, content) {
            (None, BEGIN) => open = Some((number, String::new())),
            (Some((start, _)), BEGIN) => return Err(cut_short(*start)),
            (Some((start, base64)), END) => {
                if !is_certificate(base64) {
                    return Err(at(*start, &"the certificate that starts there is damaged"));
                }
                certificates += 1;
                open = None;
            }
            (Some((_, base64)), _) => base64.push_str(content),
            (None, _) if is_marker(content) => {
                return Err(at(number, &format_args!("only {BEGIN} may start a PEM block")));
            }
            (None, _) => {}
        }
        if open.is_none() && content != END {
            repaired.push_str(line);
        } else {
            push_readable(&mut repaired, line);
        }
    }
    match open {
        Some((start, _)) => Err(cut_short(start)),
        None if certificates == 0 => Err(format!("{part} holds no certificate ({BEGIN})")),
        None => Ok(repaired),
    }
}

/// Numbered lines with their endings. An END marker that runs into other text is its own line.
fn lines(pem: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(pem.split_inclusive('\n')).flat_map(|(number, line)| {
        let pieces = match line.trim_start().strip_prefix(END) {
            Some(rest) if !rest.trim().is_empty() => {
                [Some("-----END CERTIFICATE-----\n"), Some(rest)]
            }
            _ => [Some(line), None],
        };
        pieces.into_iter().flatten().map(move |piece| (number, piece))
    })
}

/// Go wants a marker at the start of its line, and knows no blanks but space and tab.
fn push_readable(pem: &mut String, line: &str) {
    let ending = ["\r\n", "\n"].into_iter().find(|ending| line.ends_with(ending));
    let line = if is_marker(line) { line.trim_start() } else { line };
    pem.extend(line.chars().filter(|c| !c.is_whitespace() || matches!(c, ' ' | '\t')));
    pem.extend(ending);
}

fn is_marker(line: &str) -> bool {
    !line.starts_with('#') && (line.contains("-----BEGIN") || line.contains("-----END"))
}

fn is_certificate(base64: &str) -> bool {
    let pem = format!("{BEGIN}\n{base64}\n{END}\n");
    // rustls does without base64's padding; Go does not.
    base64.bytes().filter(|byte| !byte.is_ascii_whitespace()).count().is_multiple_of(4)
        && CertificateDer::from_pem_slice(pem.as_bytes())
            .is_ok_and(|der| RootCertStore::empty().add(der).is_ok())
}
