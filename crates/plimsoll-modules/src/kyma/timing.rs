//! Why an upgrade that is due may not begin yet.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use parking_lot::Mutex;
use plimsoll_core::Failure;
use plimsoll_kube::Inputs;
use tokio::time::Instant;

use super::maintenance::{self, Policy};
use super::modules::Modules;
use super::resolve::Release;
use super::{Kymas, manifests};
use crate::api::Manifest;
use crate::api::names::{label, label_of};

/// A small fleet has no burst to spread, and so does not wait for the longest delay.
const SPREAD_PER_KYMA: Duration = Duration::from_millis(100);

pub(super) struct Delay {
    pub lasts: Duration,
    pub maintenance: bool,
    pub explanation: String,
}

/// For each module of a Kyma: the newest release that it was due for, and when its turn is.
#[derive(Default)]
pub(super) struct Rollouts(Mutex<HashMap<String, (String, Instant)>>);

impl Kymas {
    pub(super) fn policy(&self, inputs: &Inputs) -> Result<Policy, Failure> {
        let path = &self.options.maintenance_policy;
        let file = self.files.read(inputs, path, maintenance::LIMIT_MIB);
        let policy = file.map_err(|error| error.to_string()).and_then(|file| Policy::read(&file));
        policy.map_err(|problem| {
            let message =
                format!("the maintenance policy {} is unusable: {problem}", path.display());
            Failure::permanent("InvalidMaintenancePolicy", message)
        })
    }
}

impl Modules<'_> {
    pub(super) fn delay(
        &self,
        live: &Manifest,
        release: &Release,
    ) -> Result<Option<Delay>, Failure> {
        let needs_window = release.template.spec.requires_downtime == Some(true)
            && self.kyma.spec.skip_maintenance_windows != Some(true);
        let version = &release.version;
        let (lasts, awaited) = if needs_window {
            let wait = self.until_window();
            (
                wait.map_err(|it| it.context(format_args!("{version} needs downtime")))?,
                "a maintenance window",
            )
        } else if label_of(&live.metadata, label::CHANNEL) == release.channel.as_deref() {
            (self.until_turn(release), "its turn in the fleet")
        } else {
            // The user chose another channel, and is watching.
            return Ok(None);
        };
        let explanation = format!("the upgrade to {version} waits for {awaited}");
        Ok((!lasts.is_zero()).then_some(Delay { lasts, maintenance: needs_window, explanation }))
    }

    fn until_window(&self) -> Result<Duration, Failure> {
        let (now, least) = (Timestamp::now(), self.kymas.options.min_maintenance_window_size);
        let opening = self.kymas.policy(self.inputs)?.next_opening(&self.kyma.metadata, now, least);
        let opening = opening.ok_or_else(|| {
            Failure::permanent("NoMaintenanceWindow", "the policy has no window for this Kyma")
        })?;
        Ok(opening.duration_since(now).try_into().unwrap_or_default())
    }

    fn until_turn(&self, Release { module, version, .. }: &Release) -> Duration {
        let mut turns = self.rollouts.0.lock();
        let known = turns.remove(module).filter(|(due, _)| due == version);
        let turn = known.map_or_else(|| Instant::now() + self.draw_delay(), |(_, turn)| turn);
        turns.insert(module.clone(), (version.clone(), turn));
        turn.saturating_duration_since(Instant::now())
    }

    fn draw_delay(&self) -> Duration {
        let Kymas { fleet, namespace, options, .. } = self.kymas;
        let size =
            fleet.kymas.all(&Inputs::default(), namespace).map_or(usize::MAX, |all| all.len());
        spread(&self.kyma.name_any(), size, options.module_upgrade_rollout_max_delay)
    }
}

/// Each Kyma has the same place in every rollout.
pub(super) fn spread(kyma: &str, fleet: usize, longest: Duration) -> Duration {
    let others = u32::try_from(fleet.saturating_sub(1)).unwrap_or(u32::MAX);
    let place = fastrand::Rng::with_seed(manifests::hash(kyma).into()).f64();
    SPREAD_PER_KYMA.saturating_mul(others).min(longest).mul_f64(place)
}
