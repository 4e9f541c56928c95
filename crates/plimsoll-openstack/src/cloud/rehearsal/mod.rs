//! The cloud as a plan meets it. Each read is made once, each write is only imagined, and every
//! later read shows the project as the imagined writes would leave it.

mod changes;
mod imagined;
mod replies;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use plimsoll_core::Failure;
use plimsoll_kube::rehearsal::Recorder;
use serde_json::Value;
use tokio::sync::OnceCell;

use self::imagined::{Imagined, is_placeholder};
use super::{Call, Item, Reader, Scope, Subnet};
use crate::client::Fingerprint;

/// Who asks, for which kind, and for which of its items.
type Question = (Fingerprint, &'static str, Scope);

/// One project's part in a plan.
#[derive(Default)]
pub(super) struct Rehearsal {
    answers: Mutex<HashMap<Question, Arc<OnceCell<Vec<Value>>>>>,
    project: Mutex<Imagined>,
}

pub(super) async fn read<T: Item>(reader: &Reader, scope: &Scope) -> Result<Vec<T>, Failure> {
    let (Rehearsal { answers, project }, kind) = (&reader.inventory.rehearsal, T::COLLECTION.key);
    let question = (reader.session.id(), T::COLLECTION.noun, scope.clone());
    let answer = Arc::clone(answers.lock().entry(question).or_default());
    let real = answer.get_or_try_init(|| async {
        let items: Vec<Value> = match scope {
            _ if has_placeholder(scope) => Vec::new(),
            Scope::Id(id) => reader.show::<T, _>(id).await?.into_iter().collect(),
            _ => reader.list::<T, _>(scope).await?,
        };
        items.iter().for_each(|item| project.lock().learn(kind, item));
        Ok::<_, Failure>(items)
    });
    let real = real.await?;
    let items = project.lock().view(kind, scope, real);
    Ok(items.into_iter().map(serde_json::from_value).collect::<Result<_, _>>()?)
}

/// The cloud has nothing to do with what is imagined, so it is not asked.
fn has_placeholder(scope: &Scope) -> bool {
    match scope {
        Scope::Id(id) | Scope::Pool(id) => is_placeholder(id),
        Scope::Query(terms) => terms.iter().any(|(_, value)| is_placeholder(value)),
        Scope::Project | Scope::User(_) => false,
    }
}

pub(super) async fn write(
    reader: &Reader,
    recorder: &Recorder,
    call: &Call,
) -> Result<(), Failure> {
    // A new port gets its addresses from subnets that nothing else may have asked about.
    if let Some(network) = call.body.as_ref().and_then(|it| it["port"]["network_id"].as_str()) {
        read::<Subnet>(reader, &Scope::Query(vec![("network_id", network.into())])).await?;
    }
    let mut project = reader.inventory.rehearsal.project.lock();
    project.rehearse(call, &reader.project().id).into_iter().for_each(|it| recorder.change(it));
    reader.inventory.clear_shelves();
    Ok(())
}
