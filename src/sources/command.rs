//! Any command that prints a line of JSON for each item.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use tickd_actors::ports::{Batch, Command, CommandExit, Intake, Item, Output, Reject, Source};
use tickd_config::Section;

use super::shared::{Backlog, read_command};

const MAX_ITEMS: usize = 50_000;

struct Poller {
    command: Command,
    backlog: Backlog,
}

pub fn read(s: &mut Section<'_>) -> Option<Box<dyn Source>> {
    Some(Box::new(Poller { backlog: Backlog::read(s, Backlog::All), command: read_command(s, "command")? }))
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
        match fault {
            None => batch.cursor = Some(true.into()),
            Some(_) => batch.rejects.clear(),
        }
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

/// A line that is a list is its items, as `gh --json` and the like print them.
fn batch_of(printed: &str) -> Batch {
    let mut batch = Batch::default();
    for line in printed.trim_start_matches('\u{feff}').lines().map(str::trim).filter(|line| !line.is_empty()) {
        match serde_json::from_str(line) {
            Ok(Value::Array(values)) => batch.items.extend(values.into_iter().map(item_of)),
            Ok(value) => batch.items.push(item_of(value)),
            Err(error) => {
                let why = format!("a line is not JSON ({error}); print each item on one line, as `jq -c` does: {line}");
                batch.rejects.push(Reject { id: line.into(), why });
            }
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
