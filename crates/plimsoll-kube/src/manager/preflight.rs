//! Checks that the cluster serves an operator's kinds, by discovery, which needs no rights.

use std::{collections::BTreeMap, time::Duration};

use kube::Client;
use tokio::time::sleep;

use crate::{Error, Operator};

/// A CRD that was applied a moment ago takes a little while to be served.
const PAUSES: [Duration; 8] = [Duration::from_millis(250); 8];

pub(super) async fn require_crds(client: &Client, operator: &Operator) -> Result<(), Error> {
    let mut pauses = PAUSES.into_iter();
    loop {
        let missing = missing_kinds(client, operator).await;
        let missing = missing.map_err(|it| Error::cannot("ask the cluster what it serves", &it))?;
        if missing.is_empty() {
            return Ok(());
        }
        let Some(pause) = pauses.next() else {
            return Err(Error::not_served(missing.join(", "), &operator.name));
        };
        sleep(pause).await;
    }
}

async fn missing_kinds(client: &Client, operator: &Operator) -> kube::Result<Vec<String>> {
    let mut wanted = BTreeMap::<_, Vec<_>>::new();
    for kind in &operator.required {
        wanted.entry((&kind.group, &kind.version)).or_default().push(kind);
    }
    let mut missing = Vec::new();
    for ((group, version), kinds) in wanted {
        let served = match client.list_api_group_resources(&format!("{group}/{version}")).await {
            Ok(list) => list.resources,
            Err(kube::Error::Api(status)) if status.code == 404 => Vec::new(),
            Err(error) => return Err(error),
        };
        let absent = kinds.iter().filter(|kind| served.iter().all(|is| is.name != kind.plural));
        missing.extend(absent.map(|names| format!("{} {version}", names.kind)));
    }
    Ok(missing)
}
