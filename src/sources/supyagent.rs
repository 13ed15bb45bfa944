//! supyagent's cloud inbox.

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use reqwest::{Method, RequestBuilder};
use serde_json::Value;
use tickd_actors::ports::{Batch, Intake, Item, SinkError, Source};
use tickd_config::{Agent, Section, Workspace};

use crate::net;
use crate::net::supyagent::{self, KEY};

const PAGE: usize = 100;

struct CloudInbox {
    enabled: Option<bool>,
}

struct Page {
    items: Vec<Item>,
    has_more: bool,
}

/// An agent with no `service` key has the inbox too, as it had in supyagent.
pub fn read(s: &mut Section<'_>) -> Option<Box<dyn Source>> {
    let mut service = s.section("service");
    service.inert(&["url"], "set SUPYAGENT_SERVICE_URL");
    let enabled = service.flag("enabled");
    let is_daemon = s.value("type").is_some_and(|kind| kind == "daemon");
    if enabled == Some(true) && is_daemon && !s.is_set(KEY) && s.value("sources").is_none() {
        service.warn(
            "enabled",
            format!("{KEY} is not set, so no cloud event arrives; run `tickd import supyagent`, or add `sources`"),
        );
    }
    Some(Box::new(CloudInbox { enabled }))
}

fn request(workspace: &Workspace, method: Method, path: &[&str]) -> Result<RequestBuilder, String> {
    supyagent::request(workspace, method, &[&["api", "v1", "inbox"], path].concat())
}

fn item(remote: &Value) -> Option<Item> {
    let text = |names: &[&str]| names.iter().find_map(|name| remote[name].as_str()).map(String::from);
    Some(Item {
        id: text(&["id"]).or(remote["id"].as_number().map(ToString::to_string))?,
        kind: text(&["event_type", "type"]).unwrap_or("unknown".into()),
        source: text(&["provider", "service"]),
        summary: text(&["summary"]).unwrap_or_default(),
        payload: remote.get("data").filter(|data| !data.is_null()).unwrap_or(&remote["payload"]).clone(),
        received_at: received(remote),
        ..Item::default()
    })
}

fn received(remote: &Value) -> Option<Timestamp> {
    ["received_at", "created_at"].iter().find_map(|name| remote[name].as_str()?.parse().ok())
}

async fn unread(workspace: &Workspace, offset: usize) -> Result<Page, String> {
    let list = request(workspace, Method::GET, &[])?
        .query(&[("status", "unread")])
        .query(&[("limit", PAGE), ("offset", offset)]);
    let body = net::call(list).await.map_err(|error| error.message)?;
    let body: Value = serde_json::from_slice(&body).map_err(|error| error.to_string())?;
    let page = body.get("data").unwrap_or(&body);
    let unreadable = "its reply is not a list of events with ids";
    let mut events = Vec::from_iter(page["events"].as_array().ok_or(unreadable)?);
    // The service promises no order, and a reply must not be handled before the mail that it answers.
    events.sort_by_cached_key(|remote| received(remote));
    let items = events.into_iter().map(item).collect::<Option<_>>().ok_or(unreadable)?;
    Ok(Page { items, has_more: page["has_more"] == true })
}

#[async_trait]
impl Source for CloudInbox {
    fn usual_pause(&self) -> Duration {
        Duration::from_secs(60)
    }

    fn is_an_inbox(&self) -> bool {
        true
    }

    fn serves(&self, agent: &Agent, workspace: &Workspace) -> bool {
        let by_default = !agent.veil && agent.model().is_some();
        self.enabled.unwrap_or(by_default) && workspace.secrets.get(KEY).is_some()
    }

    async fn look(&self, intake: &mut dyn Intake) -> Result<(), String> {
        let workspace = &intake.context().workspace;
        let mut offset = 0;
        loop {
            let page =
                unread(workspace, offset).await.map_err(|why| format!("the cloud inbox cannot be read: {why}"))?;
            let is_last = !page.has_more || page.items.is_empty();
            offset += page.items.len();
            if intake.take(Batch { items: page.items, ..Batch::default() }).await?.is_break() || is_last {
                return Ok(());
            }
        }
    }

    async fn acknowledge(&self, workspace: &Workspace, id: &str) -> Result<(), SinkError> {
        let post = request(workspace, Method::POST, &[id, "archive"]).map_err(SinkError::passing)?;
        match net::call(post).await {
            Ok(_) => Ok(()),
            // An event that is gone cannot come back, and must not hold up those behind it.
            Err(error) if error.status == Some(404) => Err(SinkError { permanent: true, ..error }),
            Err(error) => Err(error),
        }
    }
}
