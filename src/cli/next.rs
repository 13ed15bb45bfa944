//! `next`: the coming slots of an agent, or of a cron expression.

use anyhow::{Context, anyhow};
use jiff::{Timestamp, tz::TimeZone};
use serde_json::json;
use tickd_config::{Cron, Timing, moment};

use super::{
    Exit, Global, Invocation, Running,
    client::{Client, route},
    invocation::unusable,
    render,
};
use crate::api::replies::DaemonView;

pub async fn next(global: &Global, what: &str, tz: Option<TimeZone>, after: Option<Timestamp>, count: usize) -> Exit {
    let invocation = Invocation::new(global, &Running::default())?;
    let after = after.unwrap_or(Timestamp::now());
    let workspace = invocation.as_written().map_err(unusable);
    let is_agent = workspace.as_ref().is_ok_and(|workspace| workspace.entries.contains_key(what));
    let (slots, zone): (Vec<_>, _) = if !is_agent && what.contains([' ', '@', '*', '\t']) {
        let zone = tz.map_or_else(|| workspace.map(|workspace| workspace.settings.zone.clone()), Ok)?;
        let cron: Cron = what.parse().map_err(|why: String| anyhow!(why))?;
        let slots = std::iter::successors(cron.next_after(after, &zone), |slot| cron.next_after(*slot, &zone));
        (slots.take(count).collect(), zone)
    } else {
        let workspace = workspace?;
        let agent = workspace.find(what).map_err(|why| anyhow!(why))?;
        let zone = tz.unwrap_or(agent.schedule.zone.clone());
        let timing = agent.schedule.timing.clone().with_context(|| format!("`{what}` has no schedule"))?;
        let mut anchor = Timestamp::from_second(after.as_second())?;
        // An interval's grid began with its first tick, which only the store knows.
        if let (Timing::Every(_), Some(client)) = (&timing, Client::if_ever_run(&invocation, &workspace).await?) {
            let daemon: DaemonView = client.get(&route(&["agents", &agent.name, "daemon"], &[])).await?;
            anchor = daemon.next_slot_at.map_or(anchor, |time| time.0);
            client.close().await;
        }
        (agent.schedule.slots_after(after, anchor).take(count).collect(), zone)
    };
    if global.json {
        render::json(&json!({"slots": slots}));
    } else if slots.is_empty() {
        eprintln!("No slot is still to come.");
    } else {
        slots.iter().for_each(|slot| say!("{slot}  {}", moment::show(*slot, &zone)));
    }
    Ok(true)
}
