//! Alerts and their deliveries.

use axum::{Json, extract::State, http::StatusCode};
use serde::{Deserialize, Serialize};
use tickd_actors::{
    Handle,
    ledger::{AlertFilter, ListedAlert, Page},
    ports::{Outgoing, sink_named},
    records::{
        Alert, AlertKind, Delivery, DeliveryStatus, Notification, NotificationKind, RequestError, Target, WORKSPACE,
    },
};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;
use uuid::Uuid;

use super::{
    Answer, ApiError, Routes, Shared,
    extract::{self, Paging, Path, Query},
    views::{Paged, Time},
};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_alerts)).routes(routes!(test_sink))
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Delivery)]
pub struct DeliveryView {
    pub id: Uuid,
    pub to: String,
    pub status: DeliveryStatus,
    pub attempts: u32,
    pub error: Option<String>,
}

impl From<Delivery> for DeliveryView {
    fn from(delivery: Delivery) -> Self {
        Self {
            id: delivery.id,
            to: delivery.to.name().into(),
            status: delivery.status,
            attempts: delivery.attempts,
            error: delivery.error,
        }
    }
}

pub async fn deliveries(handle: &Handle, about: Uuid) -> Result<Vec<DeliveryView>, ApiError> {
    Ok(handle.ledger().deliveries_about(about).await?.into_iter().map(Into::into).collect())
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Alert)]
pub struct AlertView {
    pub id: Uuid,
    /// `*` for the whole workspace.
    pub agent: String,
    pub key: String,
    pub kind: AlertKind,
    pub message: String,
    pub at: Time,
    pub session_id: Option<Uuid>,
    /// It opened an incident that has not ended.
    pub open: bool,
    /// How often that open incident has been raised.
    pub count: Option<u64>,
    pub deliveries: Vec<DeliveryView>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Filter {
    agent: Option<String>,
    /// Only incidents that have not ended, by agent.
    open: Option<bool>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Alerts {
    pub alerts: Vec<AlertView>,
    pub next_cursor: Option<String>,
}

impl Paged for Alerts {
    type Item = AlertView;

    fn into_page(self) -> Page<AlertView> {
        Page { records: self.alerts, next: self.next_cursor }
    }
}

/// List alerts, newest first
#[utoipa::path(get, path = "/alerts", params(Filter, Paging), responses((status = 200, body = Alerts)))]
async fn list_alerts(
    State(handle): Shared,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Answer<Alerts> {
    let agent = match filter.agent {
        Some(name) => Some(extract::known_name(&handle, &name).await?),
        None => None,
    };
    let filter = AlertFilter { agent, open: filter.open == Some(true) };
    let page = handle.ledger().alerts(&filter, paging.or_first(100)?).await?;
    let mut alerts = Vec::new();
    for ListedAlert { alert, open_count: count } in page.records {
        let Alert { id, agent, key, kind, message, session, at } = alert;
        let deliveries = deliveries(&handle, id).await?;
        alerts.push(AlertView {
            id,
            agent,
            key: key.to_string(),
            kind,
            message,
            at: Time(at),
            session_id: session,
            open: count.is_some(),
            count,
            deliveries,
        });
    }
    Ok(Json(Alerts { alerts, next_cursor: page.next }))
}

/// Send a test message to a sink, once; 502 if it is refused
#[utoipa::path(
    post,
    path = "/sinks/{name}/test",
    params(("name" = String, Path)),
    responses((status = 200, body = DeliveryView)),
)]
async fn test_sink(State(handle): Shared, Path(name): Path<String>) -> Answer<DeliveryView> {
    let workspace = handle.workspace();
    let names = workspace.settings.sinks.keys();
    let reload = "a running server reads tickd.yaml and .env again on SIGHUP";
    let unknown = || RequestError::NotFound(format!("there is no sink `{name}` among {names:?}; {reload}"));
    let sink = sink_named(&workspace, &name).ok_or_else(unknown)?;
    if let Some(missing) = sink.missing() {
        return Err(RequestError::Conflict(format!("{missing}; {reload}")).into());
    }
    let notification =
        Notification::new(WORKSPACE, NotificationKind::Test, format!("This is a test of the sink {name}."));
    let delivery = handle.ledger().new_delivery(Uuid::nil(), Target::Sink(name.clone()), notification);
    let sent = sink.send(&Outgoing::plain(&workspace, &delivery)).await;
    sent.map_err(|error| {
        let why = workspace.mask.text(&error.message);
        ApiError(StatusCode::BAD_GATEWAY, format!("`{name}` did not take the message: {why}"))
    })?;
    Ok(Json(Delivery { status: DeliveryStatus::Delivered, attempts: 1, ..delivery }.into()))
}
