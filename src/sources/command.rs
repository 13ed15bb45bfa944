//! Any command that prints a line of JSON for each item.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use tickd_actors::ports::{Batch, Command, CommandExit, Intake, Item, Output, Reject, Source};
use tickd_config::Section;

use super::shared::Backlog;

const MAX_ITEMS: usize = 50_000;

struct Poller {
    command: Command,
    backlog: Backlog,
}

pub fn read(s: &mut Section<'_>) -> Option<Box<dyn Source>> {
    Some(Box::new(Poller { backlog: Backlog::read(s, Backlog::All), command: Command::read(s, "command")? }))
}

#[async_trait]
impl Source for Poller {
    fn usual_pause(&self) -> Duration {
        Duration::from_secs(60)
    }

    fn command(&self) -> Option<&Command> {
        Some(&self.command)
    }

    fn may_consume(&self) -> bool {
        true
    }

    async fn look(&self, intake: &mut dyn Intake) -> Result<(), String> {
        let output = intake.host().run(&intake.context(), self.command.clone()).await;
        let mut batch = batch_of(&output.stdout);
        let fault = fault_of(&output, batch.items.len());
        batch.items.truncate(MAX_ITEMS);
        batch.is_skipped = self.backlog == Backlog::Skip && intake.cursor().is_null();
        // What it printed before it failed is kept. The rest of its output is then covered by that failure.
        if fault.is_some() {
            batch.rejects.clear();
        }
        batch.cursor = (fault.is_none() || !batch.items.is_empty()).then_some(true.into());
        let _ = intake.take(batch).await?;
        fault.map_or(Ok(()), Err)
    }
}

fn fault_of(output: &Output, items: usize) -> Option<String> {
    if output.exit != CommandExit::Code(0) {
        let said = Output { stdout: String::new(), ..output.clone() }.report();
        let denial = output.denial.as_ref().map(|denial| format!("; {denial}")).unwrap_or_default();
        return Some(format!("its command failed: {said}{denial}"));
    }
    let is_too_much = output.overflowed || items > MAX_ITEMS;
    is_too_much.then(|| {
        format!("its command printed over 1 MiB or {MAX_ITEMS} items, and not all were taken; have it print fewer")
    })
}

/// If it is not JSON as a whole, each line stands alone, so that one which is broken costs no other.
fn batch_of(printed: &str) -> Batch {
    let printed = printed.trim_start_matches('\u{feff}');
    let mut batch = Batch::default();
    let whole: Result<Vec<Value>, _> = serde_json::Deserializer::from_str(printed).into_iter().collect();
    let values = whole.unwrap_or_else(|_| {
        let mut values = Vec::new();
        for line in printed.lines().map(str::trim).filter(|line| !line.is_empty()) {
            match serde_json::from_str(line) {
                Ok(value) => values.push(value),
                Err(error) => {
                    batch.rejects.push(Reject { id: line.into(), why: format!("a line is not JSON ({error}): {line}") })
                }
            }
        }
        values
    });
    for value in values {
        match value {
            // As `gh --json` and the like print them.
            Value::Array(list) => batch.items.extend(list.into_iter().map(item_of)),
            one => batch.items.push(item_of(one)),
        }
    }
    batch
}

fn item_of(payload: Value) -> Item {
    let mut sorted = payload.clone();
    sorted.sort_all_objects();
    let id = sorted.to_string();
    let named = ["summary", "title", "subject", "message"].iter().find_map(|name| payload[name].as_str());
    Item {
        kind: payload["type"].as_str().unwrap_or("item").into(),
        summary: named.or(payload.as_str()).unwrap_or(&id).into(),
        id,
        payload,
        ..Item::default()
    }
}
