//! Every slot of a daemon, also those that one record accounts for together.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use jiff::Timestamp;
use serde::Serialize;
use tickd_actors::records::{Daemon, Session, Status};
use tickd_actors::util::time::elapsed;
use utoipa::ToSchema;
use utoipa_axum::routes;
use uuid::Uuid;

use super::extract::{self, Paging, Path, Query};
use super::views::Time;
use super::{Answer, Routes, Shared};

const MILLISECOND: Duration = Duration::from_millis(1);

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_timeline))
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Slot {
    at: Time,
    /// That of its backfill, if it has one.
    status: Status,
    session_id: Uuid,
    /// More than 1 for slots of an earlier schedule, which cannot be told apart.
    count: u64,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Timeline {
    slots: Vec<Slot>,
    next_cursor: Option<String>,
}

/// The last `most` of a record's slots up to `until`, newest first. `None` if they are not of today's schedule.
fn slots_in(record: &Session, daemon: &Daemon, until: Timestamp, most: usize) -> Option<Vec<Timestamp>> {
    let (first, last) = record.slots?;
    if first == last {
        return Some(vec![first]);
    }
    let timing = daemon.timing.as_ref()?;
    let next = |after: &Timestamp| timing.next_after(*after, daemon.anchor);
    if [first, last].iter().any(|slot| next(&(*slot - MILLISECOND)) != Some(*slot)) {
        return None;
    }
    // A schedule can only be walked forward, so the walk begins ever further back until it finds enough.
    let end = until.min(last);
    let mut reach = elapsed(first, last).div_f64(record.count.max(1) as f64).max(MILLISECOND);
    loop {
        let start = (end - reach).max(first - MILLISECOND);
        let found = Vec::from_iter(std::iter::successors(next(&start), next).take_while(|slot| *slot <= end));
        if found.len() >= most || start < first {
            return Some(found.into_iter().rev().take(most).collect());
        }
        reach *= 2;
    }
}

/// List a daemon's slots, whether they ran or not, newest first
#[utoipa::path(get, path = "/agents/{name}/timeline", params(("name" = String, Path), Paging), responses((status = 200, body = Timeline)))]
async fn get_timeline(
    State(handle): Shared,
    Path(name): Path<String>,
    Query(paging): Query<Paging>,
) -> Answer<Timeline> {
    let ledger = handle.ledger();
    let name = extract::known_name(&handle, &name).await?;
    let limit = paging.limit_or(100)?;
    let until =
        paging.cursor.map(|cursor| cursor.parse().map_err(|_| extract::invalid("that is no `cursor` of this list")));
    let until = until.transpose()?.unwrap_or(Timestamp::MAX);
    let daemon: Daemon = ledger.get(&name).await?.unwrap_or_default();
    let mut slots = Vec::new();
    for record in ledger.slots_until(&name, until, limit + 1).await? {
        let each = slots_in(&record, &daemon, until, limit + 1 - slots.len());
        let count = if each.is_some() { 1 } else { record.count };
        for at in each.unwrap_or(record.scheduled_for().into_iter().collect()) {
            let backfill = ledger.backfill_of(&name, at).await?;
            let latest = backfill.as_ref().unwrap_or(&record);
            slots.push(Slot { at: Time(at), status: latest.status(), session_id: latest.id, count });
        }
        if slots.len() > limit {
            break;
        }
    }
    let next_cursor = slots.get(limit).map(|slot| slot.at.0.to_string());
    slots.truncate(limit);
    Ok(Json(Timeline { slots, next_cursor }))
}
