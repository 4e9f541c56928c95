//! Deleting a cluster: its group as a whole if all in it is ours, and otherwise piece by piece.

use plimsoll_core::{Failure, Intent, Outcome, Pass};
use plimsoll_kube::Events;

use super::layout::{self, Survey};
use super::parts::{GROUPS, VNET};
use super::plan::{BROUGHT, Plan};
use crate::client::{Id, reason};
use crate::cloud::{Arm, Found, Node, Reader};
use crate::resources::cluster::Site;

/// `contested` says that a namesake uses the group too, so that CAPZ's tag alone proves nothing
/// about what the spec does not name.
pub(super) async fn run(
    site: &Site,
    cloud: &Arm,
    contested: bool,
    events: &Events,
    pass: &mut Pass,
) {
    let reader = &cloud.reader;
    let survey = match survey(site, reader).await {
        Ok(survey) => survey,
        Err(failure) => return pass.report(VNET.without_condition(), failure),
    };
    let (home, of_vnet) = (site.home(), site.vnet().parent().clone());
    // Resources in two groups of ours use each other, so neither group can go first.
    let is_split = survey.owns_vnet && of_vnet != home;
    // If the group cannot be looked into, its pieces can still go.
    let at_once = !is_split && matches!(fate(site, reader, &home, contested).await, Ok(Fate::Goes));

    let mut plan = Plan::new(site, Intent::Delete, at_once.then(|| home.clone()));
    layout::add_resources(&mut plan, &survey);
    plan.run(cloud, pass, |_| false).await;
    if !pass.is_done() {
        return pass.report(GROUPS.without_condition(), Outcome::Blocked);
    }

    let mut plan = Plan::new(site, Intent::Delete, None);
    for group in [home].into_iter().chain(is_split.then_some(of_vnet)) {
        match if at_once { Ok(Fate::Goes) } else { fate(site, reader, &group, contested).await } {
            Ok(Fate::Goes) => plan.retire(GROUPS, Node::unwanted(group).tagged(site.tags())),
            Ok(Fate::Brought) => reader.keep(&group, BROUGHT),
            Ok(Fate::Shelters(others)) => {
                let note = format!(
                    "{} stays, since it holds what is not the cluster's: {others}",
                    group.label()
                );
                reader.keep(&group, &format!("it holds what is not the cluster's: {others}"));
                tracing::warn!("{note}");
                events.warning("ResourceGroupKept", &note);
            }
            Err(failure) => pass.report(GROUPS.without_condition(), failure),
        }
    }
    plan.run(cloud, pass, |_| false).await;
}

/// The user's network is not even read. One of ours that has gone may have left things behind.
async fn survey(site: &Site, reader: &Reader) -> Result<Survey, Failure> {
    let vnet = &site.network().vnet;
    if vnet.name.is_empty() || vnet.is_recorded_as_brought(site.object.cluster_name()) {
        return Ok(Survey::default());
    }
    match reader.find(&site.vnet()).await {
        // We never saw it, so we made nothing in it: a lack of rights must not hold the deletion.
        Err(failure) if vnet.id.is_empty() && failure.why().reason() == reason::FORBIDDEN => {
            Ok(Survey::default())
        }
        Err(failure) => Err(failure),
        Ok(found) => Ok(Survey {
            owns_vnet: found.as_ref().is_none_or(|found| site.owner.owns(found)),
            is_usurped: found.is_some_and(|found| site.owner.has_namesake_for(&found)),
            ..Survey::default()
        }),
    }
}

enum Fate {
    /// It is ours with all that is in it, or it is already going or gone.
    Goes,
    Brought,
    /// It is ours, but these resources in it are not.
    Shelters(String),
}

async fn fate(site: &Site, reader: &Reader, group: &Id, contested: bool) -> Result<Fate, Failure> {
    if site.record.is_brought(group) {
        return Ok(Fate::Brought);
    }
    let Some(found) = reader.observe(group).await? else { return Ok(Fate::Goes) };
    if found.is_changing() && (!found.exists() || site.owner.owns(&found)) {
        return Ok(Fate::Goes);
    } else if !site.owner.owns(&found) {
        return Ok(Fate::Brought);
    }
    let contents = reader.contents(group).await?;
    let is_ours = |it: &Found| site.owner.has_marked(it) || (!contested && site.owner.owns(it));
    // A private endpoint's interface has no tags of its own.
    let follows_ours = |it: &Found| {
        contents.iter().any(|other| other.id.is(it.text("/managedBy")) && is_ours(other))
    };
    let others = contents.iter().filter(|it| !is_ours(it) && !follows_ours(it));
    let others: Vec<_> = others.map(|it| it.id.name().to_owned()).collect();
    Ok(if others.is_empty() {
        Fate::Goes
    } else {
        Fate::Shelters(plimsoll_client::text::some_of(others))
    })
}
