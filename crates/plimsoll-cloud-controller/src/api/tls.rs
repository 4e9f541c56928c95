//! The cluster's TLS profile.

use kube::api::ObjectMeta;
use serde::Deserialize;

use super::resource;
use crate::facts::TlsProfile;

resource!(ApiServer, "APIServer", "apiservers");

/// The suites that Go offers, by OpenSSL's name and IANA's. The Old profile is all of them.
const SUITES: [(&str, &str); 21] = [
    ("TLS_AES_128_GCM_SHA256", "TLS_AES_128_GCM_SHA256"),
    ("TLS_AES_256_GCM_SHA384", "TLS_AES_256_GCM_SHA384"),
    ("TLS_CHACHA20_POLY1305_SHA256", "TLS_CHACHA20_POLY1305_SHA256"),
    ("ECDHE-ECDSA-AES128-GCM-SHA256", "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"),
    ("ECDHE-RSA-AES128-GCM-SHA256", "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"),
    ("ECDHE-ECDSA-AES256-GCM-SHA384", "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384"),
    ("ECDHE-RSA-AES256-GCM-SHA384", "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384"),
    ("ECDHE-ECDSA-CHACHA20-POLY1305", "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256"),
    ("ECDHE-RSA-CHACHA20-POLY1305", "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256"),
    ("ECDHE-ECDSA-AES128-SHA256", "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256"),
    ("ECDHE-RSA-AES128-SHA256", "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256"),
    ("ECDHE-ECDSA-AES128-SHA", "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA"),
    ("ECDHE-RSA-AES128-SHA", "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA"),
    ("ECDHE-ECDSA-AES256-SHA", "TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA"),
    ("ECDHE-RSA-AES256-SHA", "TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA"),
    ("AES128-GCM-SHA256", "TLS_RSA_WITH_AES_128_GCM_SHA256"),
    ("AES256-GCM-SHA384", "TLS_RSA_WITH_AES_256_GCM_SHA384"),
    ("AES128-SHA256", "TLS_RSA_WITH_AES_128_CBC_SHA256"),
    ("AES128-SHA", "TLS_RSA_WITH_AES_128_CBC_SHA"),
    ("AES256-SHA", "TLS_RSA_WITH_AES_256_CBC_SHA"),
    ("DES-CBC3-SHA", "TLS_RSA_WITH_3DES_EDE_CBC_SHA"),
];

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct ApiServer {
    metadata: ObjectMeta,
    spec: Spec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    tls_adherence: String,
    tls_security_profile: Profile,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Profile {
    r#type: String,
    custom: Option<Custom>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Custom {
    ciphers: Vec<String>,
    #[serde(rename = "minTLSVersion")]
    min_version: String,
}

impl ApiServer {
    /// The cluster's profile if its adherence policy binds us to it, and else Intermediate.
    pub(crate) fn tls_profile(&self) -> TlsProfile {
        let Spec { tls_adherence, tls_security_profile: profile } = &self.spec;
        let with = |min_version: &str, allows: &dyn Fn(&str) -> bool| TlsProfile {
            min_version: min_version.into(),
            ciphers: SUITES.iter().filter(|it| allows(it.0)).map(|it| it.1.into()).collect(),
        };
        match (profile.r#type.as_str(), &profile.custom) {
            _ if matches!(&**tls_adherence, "" | "LegacyAdheringComponentsOnly") => {
                TlsProfile::default()
            }
            ("Old", _) => with("VersionTLS10", &|_| true),
            ("Modern", _) => with("VersionTLS13", &|name| name.starts_with("TLS_")),
            ("Custom", Some(custom)) if !custom.min_version.is_empty() => {
                with(&custom.min_version, &|name| custom.ciphers.iter().any(|it| it == name))
            }
            _ => TlsProfile::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_profile_counts_only_under_an_adherence_policy() {
        let profile = |adherence| {
            let ciphers = ["DHE-RSA-AES128-GCM-SHA256", "ECDHE-RSA-AES128-GCM-SHA256"];
            let custom = json!({"minTLSVersion": "VersionTLS11", "ciphers": ciphers});
            let profile = json!({"type": "Custom", "custom": custom});
            let spec = json!({"tlsAdherence": adherence, "tlsSecurityProfile": profile});
            serde_json::from_value::<ApiServer>(json!({"spec": spec})).unwrap().tls_profile()
        };
        assert_eq!(profile(""), TlsProfile::default());
        assert_eq!(profile("LegacyAdheringComponentsOnly"), TlsProfile::default());
        let strict = profile("StrictAllComponents");
        assert_eq!(strict.min_version, "VersionTLS11");
        assert_eq!(strict.ciphers, ["TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"]);
    }
}
