//! A Manifest that no Kyma answers for is an orphan. It is left as it is, for a person to decide.

use std::time::Duration;

use jiff::Timestamp;
use kube::api::ObjectMeta;
use plimsoll_core::Failure;
use plimsoll_kube::{Cache, Key};

use super::Cx;
use crate::api::Kyma;
use crate::api::names::{is_on, label, label_of};

/// How long a Kyma has to list a new Manifest in its status.
const GRACE: Duration = Duration::from_mins(5);

pub(super) async fn check(cx: &mut Cx, kymas: &Cache<Kyma>, key: &Key) -> Result<(), Failure> {
    let kyma = match kymas.get(&cx.inputs, key)? {
        None => kymas.fetch(key).await?,
        cached => cached,
    };
    let kyma = kyma.ok_or_else(|| orphaned(key, "does not exist"))?;
    let left = grace_left(&kyma, &cx.object.metadata, Timestamp::now());
    cx.pass.fresh_for(left.ok_or_else(|| orphaned(key, "does not list this Manifest"))?);
    Ok(())
}

fn orphaned(kyma: &Key, why: &str) -> Failure {
    Failure::permanent("Orphaned", format!("{kyma} {why}, so nothing is applied"))
}

/// `None` for an orphan.
fn grace_left(kyma: &Kyma, manifest: &ObjectMeta, now: Timestamp) -> Option<Duration> {
    let modules = kyma.status.iter().flat_map(|status| &status.modules);
    let mut listed = modules.filter_map(|module| module.manifest.as_ref()?.metadata.as_ref());
    if is_on(label_of(manifest, label::MANDATORY_MODULE))
        || listed.any(|it| it.name == manifest.name)
    {
        return Some(Duration::MAX);
    }
    let created = manifest.creation_timestamp.as_ref().map_or(now, |time| time.0);
    GRACE.checked_sub(now.duration_since(created).try_into().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_unlisted_manifest_is_an_orphan_after_five_minutes_unless_it_is_mandatory() {
        let module =
            json!({"name": "a", "state": "Ready", "manifest": {"metadata": {"name": "listed"}}});
        let kyma =
            json!({"metadata": {}, "spec": {"channel": "fast"}, "status": {"modules": [module]}});
        let kyma = serde_json::from_value(kyma).unwrap();
        let left = |name: &str, mandatory: &str, minutes| {
            let labels = json!({label::MANDATORY_MODULE: mandatory});
            let meta = json!({"name": name, "labels": labels, "creationTimestamp": "1970-01-01T00:00:00Z"});
            let now = Timestamp::UNIX_EPOCH + Duration::from_mins(minutes);
            grace_left(&kyma, &serde_json::from_value(meta).unwrap(), now)
        };
        assert_eq!(left("other", "false", 4), Some(Duration::from_mins(1)));
        assert_eq!(left("other", "false", 6), None);
        assert_eq!(left("other", "true", 6), Some(Duration::MAX));
        assert_eq!(left("listed", "false", 6), Some(Duration::MAX));
    }
}
