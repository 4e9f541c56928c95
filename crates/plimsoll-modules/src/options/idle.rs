//! The lifecycle-manager's flags that have nothing to act on here. Each is accepted, so that an
//! existing Deployment's arguments work, and draws a warning that says why.

use clap::{Arg, ArgMatches, Command, FromArgMatches};

/// Given without a value, as Go's boolean flags may be.
const SWITCHES: [&str; 2] = ["enable-webhooks", "pprof"];

const FLAGS: [(&str, &str); 9] = [
    (
        "runtimes are watched directly, with no webhook, certificate or Istio route",
        "additional-dns-names cert-management istio-gateway-cert-switch-before-expiration-time \
         istio-gateway-name istio-gateway-namespace istio-gateway-secret-requeue-error-interval \
         istio-gateway-secret-requeue-success-interval istio-gateway-server-cert-expiry-window \
         istio-gateway-server-cert-switch-grace-period istio-namespace \
         kyma-skr-listener-bind-address listener-port-overwrite max-concurrent-watcher-reconciles \
         self-signed-cert-duration self-signed-cert-issuer-name self-signed-cert-issuer-namespace \
         self-signed-cert-key-size self-signed-cert-renew-before self-signed-cert-renew-buffer \
         skr-watcher-image-name skr-watcher-image-registry skr-watcher-image-tag \
         skr-webhook-cpu-limits skr-webhook-memory-limits watcher-requeue-success-interval",
    ),
    (
        "changes are seen by watches, and failures are retried after 1 to 60 s",
        "failure-base-delay failure-max-delay kyma-requeue-busy-interval \
         kyma-requeue-error-interval kyma-requeue-warning-interval manifest-requeue-busy-interval \
         manifest-requeue-error-interval manifest-requeue-jitter-percentage \
         manifest-requeue-jitter-probability manifest-requeue-warning-interval \
         rate-limiter-burst rate-limiter-frequency",
    ),
    (
        "mandatory modules are part of each Kyma's pass",
        "mandatory-module-deletion-requeue-success-interval \
         mandatory-module-requeue-success-interval \
         max-concurrent-mandatory-modules-deletion-reconciles \
         max-concurrent-mandatory-modules-reconciles",
    ),
    ("there is no Go profiler", "pprof pprof-bind-address pprof-server-timeout"),
    ("the first lists are tried until they succeed", "cache-sync-timeout"),
    ("the CRDs still list v1beta1, unserved", "drop-crd-stored-version-map"),
    ("the CRDs need no webhook", "enable-webhooks"),
    ("--v sets the verbosity", "log-level"),
    ("an object's series go when it does", "metrics-cleanup-interval"),
];

fn flags() -> impl Iterator<Item = (&'static str, &'static str)> {
    FLAGS.into_iter().flat_map(|(why, names)| names.split(' ').map(move |name| (name, why)))
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Idle {
    /// One for each flag that was given.
    pub warnings: Vec<String>,
}

impl clap::Args for Idle {
    fn augment_args(command: Command) -> Command {
        command.args(flags().map(|(name, _)| {
            let flag = Arg::new(name).long(name).hide(true).allow_negative_numbers(true);
            if SWITCHES.contains(&name) { flag.num_args(0..=1).require_equals(true) } else { flag }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Idle {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = flags().filter(|(name, _)| matches.contains_id(name));
        let warnings = given.map(|(name, why)| format!("--{name} has no effect, as {why}"));
        Ok(Self { warnings: warnings.collect() })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
