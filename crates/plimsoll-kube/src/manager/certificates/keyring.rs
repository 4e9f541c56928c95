//! What the Secret holds, and the steps of a renewal. No I/O.
//!
//! Each certificate has an authority of its own, whose key is dropped once it has signed. Halfway
//! through a certificate's life the next one is made, and its authority joins the bundle. It is
//! served once that bundle is known everywhere. The old authority stays for one more round.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use k8s_openapi::ByteString;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose, date_time_ymd,
};
use rustls::{
    RootCertStore,
    client::{verify_server_cert_signed_by_trust_anchor, verify_server_name},
    crypto::aws_lc_rs,
    pki_types::{ServerName, UnixTime},
    server::ParsedCertificate,
    sign::CertifiedKey,
};

use crate::{
    Error,
    manager::tls::{certificates, parse},
};

const SERVING: [&str; 3] = ["ca.crt", "tls.crt", "tls.key"];
const NEXT: [&str; 3] = ["next-ca.crt", "next-tls.crt", "next-tls.key"];
const PREVIOUS: &str = "previous-ca.crt";
/// How far an apiserver's clock may be behind ours.
const CLOCK_SKEW: Duration = Duration::from_hours(1);

/// What a certificate is made for.
pub(super) struct Terms {
    pub(super) host: String,
    pub(super) lifetime: Duration,
}

/// All in PEM. What is absent is empty.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Keyring {
    previous_authority: Vec<u8>,
    serving: Issue,
    next: Issue,
}

#[derive(Clone, Default, PartialEq, Eq)]
struct Issue {
    authority: Vec<u8>,
    certificate: Vec<u8>,
    key: Vec<u8>,
}

impl From<BTreeMap<String, ByteString>> for Keyring {
    fn from(mut data: BTreeMap<String, ByteString>) -> Self {
        let mut take = |name: &str| data.remove(name).unwrap_or_default().0;
        let [serving, next] = [SERVING, NEXT].map(|names| {
            let [authority, certificate, key] = names.map(&mut take);
            Issue { authority, certificate, key }
        });
        Self { previous_authority: take(PREVIOUS), serving, next }
    }
}

impl Keyring {
    /// The Secret's data, for a merge patch.
    pub(super) fn data(&self) -> BTreeMap<&'static str, Option<ByteString>> {
        let issues = [(SERVING, &self.serving), (NEXT, &self.next)].into_iter();
        issues
            .flat_map(|(names, it)| {
                names.into_iter().zip([&it.authority, &it.certificate, &it.key])
            })
            .chain([(PREVIOUS, &self.previous_authority)])
            .map(|(name, pem)| (name, (!pem.is_empty()).then(|| ByteString(pem.clone()))))
            .collect()
    }

    /// The authorities that callers must trust.
    pub(super) fn bundle(&self) -> Vec<u8> {
        [&*self.previous_authority, &self.serving.authority, &self.next.authority].concat()
    }

    pub(super) fn serving(&self) -> Result<CertifiedKey, Error> {
        parse(&self.serving.certificate, &self.serving.key).map_err(Error::new)
    }

    /// Takes the step that is due, if any. `is_known` says that every apiserver has the bundle.
    pub(super) fn advanced(
        &self,
        terms: &Terms,
        now: SystemTime,
        is_known: bool,
    ) -> Result<Self, Error> {
        let now = now.duration_since(UNIX_EPOCH).unwrap_or_default();
        let works = |issue: &Issue| issue.is_good(&terms.host, now);
        let lasts = |issue: &Issue| issue.is_good(&terms.host, now + terms.lifetime / 2);
        let fresh = || {
            Issue::new(terms, now)
                .map_err(|error| Error::new(format!("cannot make a certificate: {error}")))
        };
        let (serving, next) = (self.serving.clone(), self.next.clone());
        Ok(match (works(&serving), works(&next)) {
            (false, false) => Self { serving: fresh()?, ..Self::default() },
            (false, true) => Self { serving: next, ..Self::default() },
            (true, true) if is_known => {
                Self { previous_authority: serving.authority, serving: next, ..Self::default() }
            }
            (true, true) => self.clone(),
            (true, false) if lasts(&serving) => Self { next: Issue::default(), ..self.clone() },
            (true, false) => Self { serving, next: fresh()?, ..Self::default() },
        })
    }
}

impl Issue {
    /// Times are since the Unix epoch.
    fn new(terms: &Terms, now: Duration) -> Result<Self, rcgen::Error> {
        let dated = |names: Vec<String>, title: String| {
            let (mut params, epoch) = (CertificateParams::new(names)?, date_time_ymd(1970, 1, 1));
            params.not_before = epoch + now.saturating_sub(CLOCK_SKEW);
            params.not_after = epoch + now + terms.lifetime;
            params.distinguished_name.push(DnType::CommonName, title);
            Ok::<_, rcgen::Error>(params)
        };
        let mut authority = dated(Vec::new(), format!("Plimsoll webhook CA {}", now.as_secs()))?;
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

        let mut server = dated(vec![terms.host.clone()], "Plimsoll webhooks".into())?;
        server.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        server.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        Ok(Self {
            certificate: server.signed_by(&key, &authority)?.pem().into(),
            authority: authority.pem().into(),
            key: key.serialize_pem().into(),
        })
    }

    /// Whether a client that trusts the authority would accept it for `host` at the time `at`.
    fn is_good(&self, host: &str, at: Duration) -> bool {
        let verify = || {
            let pair = parse(&self.certificate, &self.key).ok()?;
            let certificate = ParsedCertificate::try_from(pair.cert.first()?).ok()?;
            verify_server_name(&certificate, &ServerName::try_from(host).ok()?).ok()?;
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(certificates(&self.authority)?);
            let algorithms = aws_lc_rs::default_provider().signature_verification_algorithms.all;
            let at = UnixTime::since_unix_epoch(at);
            verify_server_cert_signed_by_trust_anchor(&certificate, &roots, &[], at, algorithms)
                .ok()
        };
        verify().is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOST: &str = "hooks.system.svc";

    fn day(number: u64) -> Duration {
        Duration::from_hours(24 * (20_000 + number))
    }

    /// The step, as the next pass reads it from the Secret.
    fn step(keyring: &Keyring, number: u64, is_known: bool) -> Keyring {
        let terms = Terms { host: HOST.into(), lifetime: Duration::from_hours(24 * 90) };
        let data = keyring.advanced(&terms, UNIX_EPOCH + day(number), is_known).unwrap().data();
        let stored = data.into_iter().filter_map(|(name, pem)| Some((name.into(), pem?)));
        Keyring::from(BTreeMap::from_iter(stored))
    }

    fn accepts(caller: &Keyring, server: &Keyring, number: u64) -> bool {
        Issue { authority: caller.bundle(), ..server.serving.clone() }.is_good(HOST, day(number))
    }

    #[test]
    fn a_caller_or_a_replica_that_is_a_step_behind_is_never_refused() {
        let (mut before, mut renewals) = (step(&Keyring::default(), 0, false), Vec::new());
        for number in 1..200 {
            let after = step(&before, number, true);
            assert!(accepts(&before, &after, number) && accepts(&after, &before, number));
            assert!(certificates(&after.bundle()).unwrap().len() <= 2);
            renewals.extend((after.serving != before.serving).then_some(number));
            before = after;
        }
        assert_eq!(renewals, [47, 93, 139, 185]);
    }

    #[test]
    fn an_unknown_authority_is_not_served_while_the_old_certificate_works() {
        let first = step(&Keyring::default(), 0, false);
        let staged = step(&first, 50, false);
        assert!(staged.serving == first.serving && step(&staged, 89, false) == staged);
        assert!(step(&staged, 91, false).serving == staged.next);
    }

    #[test]
    fn what_cannot_work_is_replaced_at_once() {
        let good = step(&Keyring::default(), 0, false);
        let other = step(&Keyring::default(), 0, false).serving;
        let elsewhere = Terms { host: "other.svc".into(), lifetime: Duration::from_hours(9999) };
        for (number, serving) in [
            (91, good.serving.clone()),
            (1, Issue { key: other.key, ..good.serving.clone() }),
            (1, Issue { authority: other.authority, ..good.serving.clone() }),
            (1, Issue { certificate: b"\xff".into(), ..good.serving.clone() }),
            (1, Issue::new(&elsewhere, day(0)).unwrap()),
        ] {
            let broken = Keyring { serving, ..Keyring::default() };
            let mended = step(&broken, number, false);
            assert!(!accepts(&broken, &broken, number) && accepts(&mended, &mended, number));
        }
    }
}
