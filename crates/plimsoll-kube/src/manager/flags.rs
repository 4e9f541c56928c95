//! The flags of a Cluster API provider's manager, which serve every operator.

use std::{path::PathBuf, time::Duration};

use clap::{ArgAction, ValueEnum};

use super::{
    logs::LogFormat,
    tls::TlsVersion,
    values::{self, Address, Gates, Listen, parse_duration, parse_namespace},
};
use crate::{ClusterFlags, Error, Install, LeaseTiming, Settings};

/// How the manager runs. Flatten it into a command, or build it with `Flags::try_parse_from`.
#[derive(Clone, Debug, clap::Parser)]
#[command(about = None, long_about = None, args_override_self = true)]
pub struct Flags {
    /// Handle only this namespace [default: all]; for cloud-controller alone, its operands' namespace
    #[arg(long, value_name = "NAME", value_parser = parse_namespace)]
    namespace: Option<String>,

    /// Handle only objects labelled cluster.x-k8s.io/watch-filter=VALUE
    #[arg(long, value_name = "VALUE", value_parser = values::label_value)]
    watch_filter: Option<String>,

    /// How often a settled object is examined again
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse_duration)]
    sync_period: Duration,

    /// How long a transient failure lasts before it degrades its object
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = parse_duration)]
    failure_window: Duration,

    /// Turns features on or off; a gate that no chosen operator has draws a warning
    #[arg(long, value_name = "NAME=BOOL,...", value_parser = values::gates)]
    feature_gates: Vec<Gates>,

    /// PEM file of the CAs to trust for a cloud that brings none of its own [default: the system's]
    #[arg(long, value_name = "FILE")]
    ca_certs: Option<PathBuf>,

    #[command(flatten)]
    pub(super) cluster: ClusterFlags,

    /// Calls per second to the apiserver; negative for no limit
    #[arg(long, value_name = "RATE", default_value = "20", allow_negative_numbers = true)]
    #[arg(value_parser = values::calls_per_second, alias = "k8s-client-qps")]
    kube_api_qps: f64,

    /// Calls to the apiserver that may be made at once
    #[arg(long, value_name = "CALLS", default_value = "30", alias = "k8s-client-burst")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub(super) kube_api_burst: u32,

    #[command(flatten)]
    pub(super) election: ElectionFlags,

    #[command(flatten)]
    pub(super) servers: ServerFlags,

    /// Verbosity: 3 adds debug lines, and 5 each call to the apiserver
    #[arg(long = "v", short = 'v', value_name = "LEVEL", default_value = "0")]
    #[arg(help_heading = "Logs")]
    pub(super) verbosity: u32,

    /// How log lines are written to standard error
    #[arg(long, value_name = "FORMAT", default_value = "text", help_heading = "Logs")]
    pub(super) logging_format: LogFormat,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Leader election")]
pub(super) struct ElectionFlags {
    /// Act only while holding the operator's Lease
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, value_parser = values::boolean)]
    #[arg(num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "false", default_missing_value = "true")]
    pub(super) leader_elect: bool,

    /// How long others wait for a silent leader [default: the operator's]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    #[arg(alias = "leader-election-lease-duration")]
    leader_elect_lease_duration: Option<Duration>,

    /// How long a leader goes on without renewing [default: the operator's]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    #[arg(alias = "leader-election-renew-deadline")]
    leader_elect_renew_deadline: Option<Duration>,

    /// The pause between tries to take or renew the Lease [default: the operator's]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    #[arg(alias = "leader-election-retry-period")]
    leader_elect_retry_period: Option<Duration>,

    /// The Lease's namespace [default: the pod's, else the operator's usual one]
    #[arg(long, value_name = "NAME", value_parser = parse_namespace)]
    #[arg(alias = "leader-elect-resource-namespace")]
    leader_elect_namespace: Option<String>,

    /// The Lease's name, for an operator that runs alone [default: its predecessor's]
    #[arg(long, value_name = "NAME", value_parser = values::object_name)]
    leader_elect_resource_name: Option<String>,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Servers")]
pub(super) struct ServerFlags {
    /// Where /healthz and /readyz are served; 0 for off
    #[arg(long, value_name = "ADDR", default_value = ":9440", value_parser = values::listen)]
    #[arg(alias = "health-probe-bind-address")]
    pub(super) health_addr: Listen,

    /// Where /metrics is served; 0 for off
    #[arg(long, value_name = "ADDR", default_value = ":8443", value_parser = values::listen)]
    #[arg(alias = "metrics-bind-address")]
    pub(super) diagnostics_address: Listen,

    /// Serve /metrics to anyone, over plain HTTP
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, value_parser = values::boolean)]
    #[arg(num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "false", default_missing_value = "true")]
    pub(super) insecure_diagnostics: bool,

    /// Where webhooks listen [default: every interface]
    #[arg(long, value_name = "HOST")]
    webhook_host: Option<String>,

    /// The webhooks' port; 0 for off
    #[arg(long, value_name = "PORT", default_value = "9443")]
    webhook_port: u16,

    /// Holds tls.crt and tls.key, which are read again when they change
    #[arg(long, value_name = "DIR", default_value = crate::manifests::CERT_DIR)]
    pub(super) webhook_cert_dir: PathBuf,

    /// Make and renew that certificate instead, keep it in a Secret, and have the apiserver trust it
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, value_parser = values::boolean)]
    #[arg(num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "false", default_missing_value = "true")]
    pub(super) manage_webhook_certificate: bool,

    /// How long such a certificate is valid; it is renewed halfway
    #[arg(long, value_name = "DURATION", default_value = "2160h", value_parser = values::lifetime)]
    pub(super) webhook_certificate_lifetime: Duration,

    /// May hold tls.crt and tls.key for /metrics, whose certificate is otherwise self-signed
    #[arg(long, value_name = "DIR", default_value = "/tmp/k8s-metrics-server/serving-certs")]
    pub(super) metrics_cert_dir: PathBuf,

    /// The oldest TLS version that webhooks and metrics accept [default: VersionTLS12]
    #[arg(long, value_name = "VERSION")]
    pub(super) tls_min_version: Option<TlsVersion>,

    /// The TLS 1.2 cipher suites, by IANA name [default: all ECDHE suites with GCM or ChaCha20]
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    pub(super) tls_cipher_suites: Vec<String>,

    /// Accepted with a warning: there is no Go profiler
    #[arg(long, value_name = "ADDR")]
    profiler_address: Option<String>,
}

/// Deployments pass an empty value to mean none.
fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|value| !value.is_empty())
}

impl Flags {
    pub(super) fn settings(&self) -> Settings {
        Settings {
            namespace: given(&self.namespace).map(Into::into),
            watch_filter: given(&self.watch_filter).map(Into::into),
            sync_period: self.sync_period,
            failure_window: self.failure_window,
            tls_min_version: (self.servers.tls_min_version)
                .and_then(|version| Some(version.to_possible_value()?.get_name().into())),
            tls_cipher_suites: (self.servers.tls_cipher_suites.iter())
                .map(|name| name.trim().to_owned())
                .filter(|name| !name.is_empty())
                .collect(),
            ca_file: self.ca_certs.clone(),
            feature_gates: self.feature_gates.iter().flat_map(|gates| gates.0.clone()).collect(),
        }
    }

    /// The time between calls to the apiserver, which is none if they are not limited.
    pub(super) fn call_interval(&self) -> Duration {
        Duration::try_from_secs_f64(self.kube_api_qps.recip()).unwrap_or_default()
    }

    /// One warning for each flag that was given and changes nothing.
    pub(super) fn without_effect(&self, known_gates: &[&str]) -> Vec<String> {
        let mut warnings: Vec<_> = (self.settings().feature_gates.into_keys())
            .filter(|gate| !known_gates.contains(&gate.as_str()))
            .map(|gate| format!("--feature-gates: {gate} has no effect, as there is no such gate"))
            .collect();
        if given(&self.servers.profiler_address).is_some() {
            warnings.push("--profiler-address has no effect, as there is no Go profiler".into());
        }
        if !self.election.leader_elect && self.election.is_tuned() {
            warnings
                .push("the --leader-elect-* flags have no effect without --leader-elect".into());
        }
        warnings
    }
}

impl ElectionFlags {
    pub(super) fn sets_timing(&self) -> bool {
        self.leader_elect_lease_duration.is_some()
            || self.leader_elect_renew_deadline.is_some()
            || self.leader_elect_retry_period.is_some()
    }

    fn is_tuned(&self) -> bool {
        self.sets_timing()
            || given(&self.leader_elect_namespace).is_some()
            || given(&self.leader_elect_resource_name).is_some()
    }

    /// The timing of the election, if there is one.
    pub(super) fn check(
        &self,
        usual: LeaseTiming,
        operators: usize,
    ) -> Result<Option<LeaseTiming>, Error> {
        let timing = LeaseTiming {
            lease_duration: self.leader_elect_lease_duration.unwrap_or(usual.lease_duration),
            renew_deadline: self.leader_elect_renew_deadline.unwrap_or(usual.renew_deadline),
            retry_period: self.leader_elect_retry_period.unwrap_or(usual.retry_period),
        };
        let refusal = if !self.leader_elect {
            return Ok(None);
        } else if timing.lease_duration <= timing.renew_deadline {
            "--leader-elect-lease-duration must be longer than --leader-elect-renew-deadline"
        } else if timing.renew_deadline <= timing.retry_period.mul_f64(1.2) {
            "--leader-elect-renew-deadline must be over 1.2 times --leader-elect-retry-period"
        } else if operators > 1 && given(&self.leader_elect_resource_name).is_some() {
            "--leader-elect-resource-name names one Lease, but each operator needs its own"
        } else {
            return Ok(Some(timing));
        };
        Err(Error::new(refusal))
    }

    pub(super) fn lease_namespace(&self) -> Option<&str> {
        given(&self.leader_elect_namespace)
    }

    /// Instances that handle different objects must not wait for each other.
    pub(super) fn lease_name(&self, install: &Install, settings: &Settings) -> String {
        if let Some(name) = given(&self.leader_elect_resource_name) {
            return name.into();
        } else if install.singleton {
            return install.lease.clone();
        }
        // A label value may hold characters that a name may not.
        let filter = settings.watch_filter.as_deref().map(|value| format!("-{:016x}", fnv(value)));
        let namespace = settings.namespace.as_deref().map(|name| format!(".{name}"));
        [install.lease.clone(), filter.unwrap_or_default(), namespace.unwrap_or_default()].concat()
    }
}

/// FNV-1a. The standard library's hash may change between releases, and a Lease's name must not.
fn fnv(text: &str) -> u64 {
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    text.bytes().fold(0xcbf2_9ce4_8422_2325, step)
}

impl ServerFlags {
    pub(super) fn webhook_address(&self) -> Listen {
        match self.webhook_port {
            0 => Listen::Off,
            port => Listen::On(Address::new(given(&self.webhook_host).unwrap_or(""), port)),
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    fn parse(line: &str) -> Flags {
        Flags::try_parse_from(["run"].into_iter().chain(line.split_whitespace())).unwrap()
    }

    #[test]
    fn the_defaults_agree_with_the_settings_and_warn_of_nothing() {
        let flags = parse("--namespace= --watch-filter= --feature-gates=");
        assert_eq!(flags.settings(), Settings::default());
        assert_eq!(flags.without_effect(&[]), [""; 0]);
    }

    #[test]
    fn an_existing_deployments_arguments_are_understood() {
        let flags = parse(
            "--leader-elect --v=2 --diagnostics-address=127.0.0.1:8080 \
             --insecure-diagnostics=true --feature-gates=PriorityQueue=false",
        );
        assert_eq!(flags.election.check(LeaseTiming::USUAL, 1), Ok(Some(LeaseTiming::USUAL)));
        assert!(flags.servers.insecure_diagnostics);
        assert!(flags.without_effect(&[])[0].contains("PriorityQueue has no effect"));
        assert_eq!(flags.without_effect(&["PriorityQueue"]), [""; 0]);
        assert_eq!(flags.settings().feature_gate("PriorityQueue"), Some(false));
        assert!(!parse("--leader-elect --leader-elect=false").election.leader_elect);
    }

    #[test]
    fn a_negative_rate_lifts_the_limit() {
        assert_eq!(parse("").call_interval(), Duration::from_millis(50));
        assert_eq!(parse("--kube-api-qps -1").call_interval(), Duration::ZERO);
    }

    #[test]
    fn timings_that_would_allow_two_leaders_are_refused() {
        let flags = parse("--leader-elect --leader-elect-renew-deadline=15s");
        assert!(
            flags
                .election
                .check(LeaseTiming::USUAL, 1)
                .unwrap_err()
                .to_string()
                .contains("must be longer")
        );
    }

    #[test]
    fn each_scope_has_a_lease_of_its_own() {
        let name = |line| {
            let flags = parse(line);
            flags.election.lease_name(&Install::new("system", "x-", "lease"), &flags.settings())
        };
        assert_eq!(name(""), "lease");
        assert_eq!(name("--namespace=a"), "lease.a");
        assert_eq!(name("--watch-filter=a"), "lease-af63dc4c8601ec8c");
        assert_eq!(name("--watch-filter=a --namespace=b"), "lease-af63dc4c8601ec8c.b");
        assert_eq!(name("--namespace=a --leader-elect-resource-name=mine"), "mine");

        let singleton = Install { singleton: true, ..Install::new("system", "x-", "lease") };
        let flags = parse("--namespace=a");
        assert_eq!(flags.election.lease_name(&singleton, &flags.settings()), "lease");
    }
}
