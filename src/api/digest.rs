//! What has gone wrong, and what waits.

use axum::Json;
use axum::extract::State;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tickd_actors::Handle;
use tickd_actors::ledger::{self, BillQuery, Trouble, TroubleKind};
use tickd_actors::records::Approval;
use tickd_actors::rules::bill::{Days, Grouping};
use tickd_actors::util::text;
use tickd_config::{duration, moment};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;
use uuid::Uuid;

use super::costs::CostRow;
use super::extract::{self, Query};
use super::views::Time;
use super::{Answer, ApiError, Routes, Shared};

const MAX_TROUBLES: usize = 1000;
const MAX_WAITING: usize = 100;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_digest))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Since {
    /// A time, or how long ago, such as 12h. Without it, 24h.
    since: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Trouble)]
pub struct TroubleView {
    pub kind: TroubleKind,
    pub agent: String,
    pub family: Option<String>,
    /// A failure's reason, or an alert's key.
    pub key: String,
    /// Of sessions, slots, events or occasions.
    pub count: u64,
    pub first_at: Time,
    pub last_at: Time,
    /// Of the latest, as `sessionId` is.
    pub message: String,
    pub session_id: Option<Uuid>,
    /// It is not over.
    pub open: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Digest {
    pub since: Time,
    pub until: Time,
    /// The first 1,000. Those that are not over come first.
    pub troubles: Vec<TroubleView>,
    pub trouble_count: usize,
    /// There was more history than is read, so counts may be low.
    pub cut: bool,
    /// The first 100 calls and questions that wait.
    pub waiting: Vec<Approval>,
    pub waiting_count: usize,
    /// From the start of the day of `since`, which is its `key`.
    pub spent: CostRow,
}

pub fn since(handle: &Handle, text: Option<String>) -> Result<Timestamp, ApiError> {
    let text = text.unwrap_or("24h".into());
    let ago = duration::parse(&text).ok().and_then(|ago| handle.ledger().now().checked_sub(ago).ok());
    let since = ago.map_or_else(|| moment::parse(&text, &handle.workspace().settings.zone), Ok);
    since.map_err(|why| extract::invalid(format!("{why}, or as how long ago, such as 12h")))
}

/// All that has gone wrong since a time, recovered or not, what waits, and what was spent
#[utoipa::path(get, path = "/digest", params(Since), responses((status = 200, body = Digest)))]
async fn get_digest(State(handle): Shared, Query(Since { since }): Query<Since>) -> Answer<Digest> {
    let ledger = handle.ledger();
    let workspace = handle.workspace();
    let until = ledger.now();
    let since = self::since(&handle, since)?;
    let digest = ledger.digest(since).await?;
    let cut = digest.is_cut;
    let troubles = digest.troubles();
    let view = |trouble: Trouble| TroubleView {
        kind: trouble.kind,
        family: workspace.family_of(&trouble.agent).map(String::from),
        agent: trouble.agent,
        key: trouble.key,
        count: trouble.count,
        first_at: Time(trouble.first_at),
        last_at: Time(trouble.last_at),
        message: text::cut(&workspace.mask.text(&trouble.message), 2000),
        session_id: trouble.session,
        open: trouble.is_open,
    };
    let mut waiting = Vec::new();
    let mut waiting_count = 0;
    let mut paging = ledger::Paging::first(1000);
    loop {
        let page = ledger.waiting_approvals(paging.clone()).await?;
        waiting_count += page.records.len();
        waiting.extend(page.records.into_iter().take(MAX_WAITING - waiting.len()));
        paging.cursor = page.next;
        if paging.cursor.is_none() {
            break;
        }
    }
    let days = Days { from: workspace.settings.zone.to_datetime(since).date(), to: ledger.today() };
    let bill = ledger.bill(&BillQuery { days, by: Grouping::Day, agents: None }).await?;
    Ok(Json(Digest {
        since: Time(since),
        until: Time(until),
        trouble_count: troubles.len(),
        troubles: troubles.into_iter().take(MAX_TROUBLES).map(view).collect(),
        cut,
        waiting,
        waiting_count,
        spent: CostRow::sum(days.from.to_string(), bill.values()),
    }))
}
