//! The inbox tools. An agent sees its own inbox and no other.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tickd_config::{Agent, Offer};

use super::{
    Answered, StoreTool, ToolError, done, done_with, exposed, list_or, told,
    wake::{When, seen_at},
};
use crate::{
    agent::run::Run,
    ledger::{EventFilter, Paging, Tx},
    ports::{Definition, Effect, Expected, ToolOutput, lenient},
    records::{CallEffect, Event, EventState, EventStatus},
    rules::{exposure, prompt::event_line},
};

const PIECE_BYTES: usize = 15_000;

fn offer(has_events: bool) -> Offer {
    if has_events { Offer::Always } else { Offer::IfNamed }
}

/// One id or a list of them, since models give either.
#[derive(Deserialize)]
struct Ids(Value);

impl Ids {
    /// At least one.
    async fn events(&self, run: &Run<'_>) -> Result<Vec<Event>, ToolError> {
        let mut events: Vec<Event> = Vec::new();
        for id in self.0.as_array().map_or(std::slice::from_ref(&self.0), Vec::as_slice).iter().take(1000) {
            let found = run.ledger().by_id::<Event>(id.as_str().unwrap_or_default()).await?;
            let event = found.into_iter().find(|event| event.agent == run.agent.name);
            let event =
                event.ok_or_else(|| told(format!("There is no event {id} in this inbox, so nothing was changed.")))?;
            if events.iter().all(|seen| seen.id != event.id) {
                events.push(event);
            }
        }
        if events.is_empty() { Err(told("Name at least one event.")) } else { Ok(events) }
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct List {
    #[serde(rename = "type", default, deserialize_with = "lenient")]
    kind: Option<String>,
    #[serde(default, deserialize_with = "lenient")]
    source: Option<String>,
}

impl Definition for List {
    const NAME: &str = "inbox_list";
    const GROUP: &str = "inbox";
    const EFFECT: Effect = Effect::Store;
    const DESCRIPTION: &str = "List unarchived events.";
}

#[async_trait]
impl StoreTool for List {
    fn offer(_: &Agent, has_events: bool) -> Offer {
        offer(has_events)
    }

    async fn call(self, run: &Run<'_>, _: &mut Tx) -> Answered {
        let filter = EventFilter {
            statuses: vec![EventStatus::Leased, EventStatus::Pending],
            kind: self.kind.filter(|text| !text.is_empty()),
            source: self.source.filter(|text| !text.is_empty()),
        };
        let page = run.ledger().events(&run.agent.name, &filter, Paging::first(25)).await?;
        let mut lines: Vec<_> = page.records.iter().map(|event| event_line(event, 200)).collect();
        if page.next.is_some() {
            lines.push("There are more.".into());
        }
        exposed(list_or(lines, "No events."), exposure::by_events(&run.assignment.session, &page.records))
    }
}

/// Models mix up `id` and `ids`, and some send both.
fn parse_with_ids_as<T: Definition>(name: &str, arguments: &Value) -> Result<T, ToolOutput> {
    let mut fields = arguments.as_object().cloned().unwrap_or_default();
    if let Some(ids) = ["ids", "id"].iter().find_map(|name| arguments.get(name).filter(|ids| !ids.is_null())) {
        fields.insert(name.into(), ids.clone());
    }
    T::deserialize(Value::Object(fields)).map_err(ToolOutput::bad_arguments)
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Get {
    #[schemars(with = "String")]
    id: Ids,
    #[serde(default, deserialize_with = "lenient")]
    offset: Option<usize>,
}

impl Definition for Get {
    const NAME: &str = "inbox_get";
    const GROUP: &str = "inbox";
    const EFFECT: Effect = Effect::Store;
    const DESCRIPTION: &str = "Read an event's payload, from a byte offset.";

    fn parse(arguments: &Value) -> Result<Self, ToolOutput> {
        parse_with_ids_as("id", arguments)
    }
}

#[async_trait]
impl StoreTool for Get {
    fn offer(_: &Agent, has_events: bool) -> Offer {
        offer(has_events)
    }

    async fn call(self, run: &Run<'_>, _: &mut Tx) -> Answered {
        let event = self.id.events(run).await?.remove(0);
        let payload = event.payload.to_string();
        let start = payload.floor_char_boundary(self.offset.unwrap_or(0));
        let end = payload.floor_char_boundary(start + PIECE_BYTES);
        let mut piece = payload[start..end].to_owned();
        if end < payload.len() {
            piece += &format!("\n[{} bytes in all; go on with offset {end}]", payload.len());
        }
        exposed(done(piece), exposure::by_events(&run.assignment.session, &[event]))
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Archive {
    #[schemars(with = "Vec<String>")]
    ids: Ids,
}

impl Definition for Archive {
    const NAME: &str = "inbox_archive";
    const GROUP: &str = "inbox";
    const EFFECT: Effect = Effect::Store;
    const DESCRIPTION: &str = "Mark events as handled.";

    fn parse(arguments: &Value) -> Result<Self, ToolOutput> {
        parse_with_ids_as("ids", arguments)
    }
}

#[async_trait]
impl StoreTool for Archive {
    fn offer(_: &Agent, has_events: bool) -> Offer {
        offer(has_events)
    }

    async fn call(self, run: &Run<'_>, tx: &mut Tx) -> Answered {
        let events = self.ids.events(run).await?;
        for event in events.iter().filter(|event| event.status() != EventStatus::Archived) {
            run.ledger().move_event(tx, event, EventState::Archived { at: run.ledger().now() });
        }
        done_with(format!("Archived {}.", events.len()), CallEffect::Archived)
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Defer {
    #[schemars(with = "Vec<String>")]
    ids: Ids,
    reason: Expected<String>,
    #[serde(flatten)]
    when: When,
}

impl Definition for Defer {
    const NAME: &str = "inbox_defer";
    const GROUP: &str = "inbox";
    const EFFECT: Effect = Effect::Store;
    const DESCRIPTION: &str = "Keep events for a later run, optionally in (e.g. 20m) or at a time.";

    fn parse(arguments: &Value) -> Result<Self, ToolOutput> {
        parse_with_ids_as("ids", arguments)
    }
}

#[async_trait]
impl StoreTool for Defer {
    fn offer(_: &Agent, has_events: bool) -> Offer {
        offer(has_events)
    }

    async fn call(self, run: &Run<'_>, tx: &mut Tx) -> Answered {
        let events = self.ids.events(run).await?;
        let mut said = format!("Deferred {}", events.len());
        let until = self.when.time(run)?;
        if let Some(until) = until {
            said += &format!(" until {}", seen_at(run, until));
            // Those that this tick holds are moved when it ends.
            for event in events.iter().filter(|event| event.status() == EventStatus::Pending) {
                let delayed = Event { state: EventState::Delayed { until }, not_before: Some(until), ..event.clone() };
                run.ledger().replace_event(tx, event, Some(delayed));
            }
        }
        let events = events.iter().map(|event| event.id).collect();
        let reason = self.reason.0.unwrap_or("no reason given".into());
        done_with(said + ".", CallEffect::Deferred { events, reason, until })
    }
}
