//! The commands that a person can give in a chat. They need no model, and reach only the agents of that sink.

use std::sync::Arc;

use tickd_config::Agent;

use super::people::{Hearing, Incoming};
use crate::ledger::{AlertFilter, Ledger, Paging, Tx};
use crate::records::{Daemon, DaemonRequest, Post, RequestError, Session, Triggered};

const MAX_LISTED: usize = 30;
const HELP: &str = "The commands are status, pause NAME, unpause NAME and run NAME. Reply to an agent's message to \
                    talk about it.";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verb {
    Help,
    Status,
    Pause,
    Unpause,
    Run,
}

#[derive(Debug, PartialEq)]
pub struct Command<'a> {
    verb: Verb,
    agent: Option<&'a str>,
}

impl<'a> Command<'a> {
    /// Anything longer is a sentence, and is for an agent.
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut words = text.split_whitespace();
        let verb = match words.next()?.trim_start_matches('/').to_lowercase().as_str() {
            "help" | "start" => Verb::Help,
            "status" => Verb::Status,
            "pause" => Verb::Pause,
            "unpause" => Verb::Unpause,
            "run" => Verb::Run,
            _ => return None,
        };
        let agent = words.next();
        match words.next() {
            None => Some(Self { verb, agent }),
            Some(_) => text.starts_with('/').then_some(Self { verb: Verb::Help, agent: None }),
        }
    }
}

/// A command that is heard again after a crash is finished, and then has no second effect.
pub async fn carry_out(
    hearing: &Hearing<'_>,
    incoming: &Incoming<'_>,
    command: Command<'_>,
) -> Result<(), RequestError> {
    let ledger = hearing.ledger();
    let earlier = ledger.get::<Post>(&incoming.written.message).await?;
    if earlier.as_ref().is_some_and(|post| post.tick.is_none()) {
        return Ok(());
    }
    let said = match obey(hearing, incoming, &command, earlier).await {
        Ok(said) => said,
        Err(fault) if ledger.fault().is_some() => return Err(fault),
        Err(refusal) => format!("That was not done: {refusal}."),
    };
    let mut tx = Tx::default();
    tx.put(&incoming.post(ledger));
    ledger.notice(&mut tx, &incoming.thread(), &said);
    Ok(ledger.commit(tx).await?)
}

async fn obey(
    hearing: &Hearing<'_>,
    incoming: &Incoming<'_>,
    command: &Command<'_>,
    earlier: Option<Post>,
) -> Result<String, RequestError> {
    let ledger = hearing.ledger();
    let requests = &hearing.needs.requests;
    let mut agents = daemons_of(hearing);
    let replied_to = incoming.delivery.as_ref().map(|delivery| delivery.notification.agent.as_str());
    let named = command.agent.or(replied_to.filter(|name| agents.iter().any(|agent| agent.name == *name)));
    let known = Vec::from_iter(agents.iter().take(MAX_LISTED).map(|agent| agent.name.as_str())).join(", ");
    agents.retain(|agent| named.is_none_or(|name| name.eq_ignore_ascii_case(&agent.name)));
    let one = || match &agents[..] {
        [agent] => Ok(&agent.name),
        _ => Err(RequestError::Invalid(format!("name one of this sink's daemons: {known}"))),
    };
    match command.verb {
        Verb::Help => Ok(HELP.into()),
        _ if known.is_empty() => Ok("No daemon sends anything to this sink.".into()),
        Verb::Status if !agents.is_empty() => status(ledger, &agents).await,
        Verb::Status => one().cloned(),
        Verb::Pause => {
            requests.send(one()?, DaemonRequest::Stop).await?;
            Ok(format!("Paused {}.", one()?))
        }
        Verb::Unpause => {
            requests.send(one()?, DaemonRequest::Start { reset_cursor: false }).await?;
            Ok(format!("Unpaused {}.", one()?))
        }
        Verb::Run => {
            let name = one()?;
            let tick = earlier.and_then(|post| post.tick).unwrap_or_else(|| ledger.new_id());
            let mut tx = Tx::default();
            tx.put(&Post { tick: Some(tick), ..incoming.post(ledger) });
            ledger.commit(tx).await?;
            Ok(match requests.open(name, DaemonRequest::TriggerAs(tick)).await?.how {
                Triggered::Started | Triggered::Restarted => format!("{name} is running."),
                Triggered::Queued => format!("{name} runs next, after the tick that it is in."),
                Triggered::Skipped => format!("{name} is in a tick already, so nothing was started."),
            })
        }
    }
}

/// Those that send something to one of this person's sinks, or get its messages.
fn daemons_of<'a>(hearing: &Hearing<'a>) -> Vec<&'a Arc<Agent>> {
    let is_routed = |agent: &Agent| {
        hearing.seats.iter().any(|seat| {
            let mut routes = agent.alerts_to.iter().chain(&agent.deliver_to).chain(agent.asks());
            routes.any(|name| name == seat.sink) || seat.room.agent.as_ref() == Some(&agent.name)
        })
    };
    hearing.workspace.agents().filter(|agent| agent.daemon && is_routed(agent)).collect()
}

async fn status(ledger: &Ledger, agents: &[&Arc<Agent>]) -> Result<String, RequestError> {
    let mut lines = Vec::new();
    for agent in agents.iter().take(MAX_LISTED) {
        lines.push(status_of(ledger, agent).await?);
    }
    if agents.len() > MAX_LISTED {
        lines.push(format!("There are {} more; ask for one by its name.", agents.len() - MAX_LISTED));
    }
    Ok(lines.join("\n"))
}

async fn status_of(ledger: &Ledger, agent: &Agent) -> Result<String, RequestError> {
    let daemon = ledger.get::<Daemon>(&agent.name).await?.unwrap_or_default();
    let clock = |at: jiff::Timestamp| agent.schedule.zone.to_datetime(at).strftime("%a %H:%M").to_string();
    let current = ledger.get::<Session>(daemon.ticks().next().unwrap_or_default()).await?;
    let state = match current.map(|tick| tick.status()) {
        _ if daemon.stopped => "paused",
        Some(status) => status.word(),
        None => "active",
    };
    let mut facts = vec![format!("{}: {state}", agent.name)];
    if let Some(last) = ledger.get::<Session>(daemon.last_session.unwrap_or_default()).await? {
        facts.push(format!("last {} {}", last.status(), clock(last.finished_at().unwrap_or(last.created_at))));
    }
    facts.extend(daemon.next_slot().filter(|_| !daemon.stopped).map(|slot| format!("next {}", clock(slot))));
    let open = ledger.alerts(&AlertFilter { agent: Some(agent.name.clone()), open: true }, Paging::first(5)).await?;
    facts.extend(open.records.iter().map(|listed| format!("open: {}", listed.alert.key)));
    Ok(facts.join("; "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sentence_that_starts_with_a_verb_is_no_command() {
        assert_eq!(Command::parse("Pause  report"), Some(Command { verb: Verb::Pause, agent: Some("report") }));
        assert_eq!(Command::parse("run the tests again"), None);
    }
}
