//! Delivering what is stored in the outbox: in order for each lane, and at least once.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tickd_config::Agent;

use super::Needs;
use super::posting::Posting;
use super::turns::Turns;
use crate::ledger::{Ledger, Tx};
use crate::ports::store::StoreError;
use crate::ports::{SinkError, Source, sink_named};
use crate::records::{
    Cause, Delivery, DeliveryStatus, Event, IncidentKey, NewEvent, Notification, Post, RequestError, Target,
};
use crate::rules::gather;
use crate::rules::incidents::NewIncident;
use crate::util::text;
use crate::util::time::{doubled, elapsed};

const GIVE_UP_AFTER: Duration = Duration::from_secs(3 * 86_400);
/// A result that has waited this long for its target raises an alert.
const OVERDUE: Duration = Duration::from_secs(900);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const MAX_GATHERED: usize = 10_000;

/// Returns once whatever still waits is behind a target that is not answering.
pub async fn tried_everything(needs: &Needs) {
    let is_untried = |head: &Delivery| head.attempts == 0 && needs.ownership.owns_chore(&head.lane());
    while needs.ledger.lane_heads().await.is_ok_and(|heads| heads.iter().any(is_untried)) {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// What goes out in one attempt.
struct Parcel {
    message: Delivery,
    /// The stored deliveries that it stands for, beside the lane's first.
    others: Vec<Delivery>,
}

pub async fn drain(needs: &Needs, turns: &Turns, lane: &str) -> Result<(), StoreError> {
    let ledger = needs.ledger.retrying();
    while needs.ownership.owns_chore(lane) {
        let Some(mut head) = ledger.waiting_in(lane, 1).await?.pop() else { break };
        let Some(parcel) = pack(needs, &ledger, &head).await? else { continue };
        let mut tx = Tx::default();
        tx.unchanged(&head);
        let turn = turns.take(&head).await;
        // The lane may have moved to another server during the wait.
        if !needs.ownership.owns_chore(lane) {
            break;
        }
        let sent = send(needs, &parcel.message).await;
        if let Ok(Some(post)) = &sent {
            tx.put(post);
        }
        let asked = sent.as_ref().err().and_then(|error| error.retry_after);
        let pause = record_attempt(&ledger, &mut head, sent.map(drop));
        tx.put(&head);
        for other in parcel.others.into_iter().filter(|_| pause.is_none()) {
            tx.put(&Delivery { status: head.status, attempts: head.attempts, error: head.error.clone(), ..other });
        }
        ledger.try_commit(tx).await?;
        match pause {
            None => {
                drop(turn);
                follow_up(&needs.ledger, &head, head.error.as_deref()).await;
            }
            Some(pause) => {
                tell_of_overdue(&ledger, &head).await?;
                let next_attempt = tokio::time::sleep(pause);
                // The sink is left alone by all for a moment, or for as long as it has asked.
                let rest = asked.unwrap_or_default().max(SHORTEST_PAUSE).min(pause);
                needs.stopping.run_until_cancelled(tokio::time::sleep(rest)).await;
                drop(turn);
                next_attempt.await;
            }
        }
    }
    Ok(())
}

/// `None` after a wait for more of the same, which may have changed the lane.
async fn pack(needs: &Needs, ledger: &Ledger, head: &Delivery) -> Result<Option<Parcel>, StoreError> {
    let (Target::Sink(sink), Some(_)) = (&head.to, &head.notification.shared_cause) else {
        return Ok(Some(Parcel { message: head.clone(), others: Vec::new() }));
    };
    let waiting = ledger.waiting_in(&head.lane(), MAX_GATHERED).await?;
    let alike = gather::alike(&waiting);
    let wait = gather::send_at(alike).map(|at| elapsed(ledger.now(), at)).unwrap_or_default();
    if !wait.is_zero() && needs.stopping.run_until_cancelled(tokio::time::sleep(wait)).await.is_some() {
        return Ok(None);
    }
    let most = sink_named(&ledger.workspace(), sink).map_or(0, |sink| sink.text_limit());
    Ok(gather::joined(alike, most).map(|message| Parcel { message, others: alike[1..].to_vec() }))
}

/// Returns the pause before the next attempt, if there is to be one.
fn record_attempt(ledger: &Ledger, delivery: &mut Delivery, sent: Result<(), SinkError>) -> Option<Duration> {
    delivery.attempts += 1;
    let Err(error) = sent else {
        delivery.status = DeliveryStatus::Delivered;
        delivery.error = None;
        return None;
    };
    let message = delivery.error.insert(ledger.workspace().mask.text(&error.message).into_owned());
    let agent = &delivery.notification.agent;
    if error.permanent || elapsed(delivery.created_at, ledger.now()) > GIVE_UP_AFTER {
        tracing::error!(%agent, "gave up on a delivery to {}: {message}", delivery.to.name());
        delivery.status = DeliveryStatus::Failed;
        return None;
    }
    tracing::warn!(%agent, "a delivery to {} will be tried again: {message}", delivery.to.name());
    let asked = error.retry_after.unwrap_or_default().min(Duration::from_secs(3600));
    Some(doubled(SHORTEST_PAUSE, delivery.attempts - 1, LONGEST_PAUSE).max(asked))
}

/// Whatever stands behind a delivery that fails is held up too. The head is the oldest of them.
async fn tell_of_overdue(ledger: &Ledger, head: &Delivery) -> Result<(), StoreError> {
    let is_overdue = |delivery: &Delivery| elapsed(delivery.created_at, ledger.now()) > OVERDUE;
    if !is_overdue(head) {
        return Ok(());
    }
    let mut told = BTreeSet::new();
    for waiting in ledger.waiting_in(&head.lane(), 1000).await? {
        let Notification { kind, agent, .. } = &waiting.notification;
        if kind.is_work() && is_overdue(&waiting) && told.insert(agent.clone()) {
            follow_up(ledger, &waiting, head.error.as_deref()).await;
        }
    }
    Ok(())
}

/// A tick that succeeded raises no alert, so without this nobody would hear that its report never arrived.
async fn follow_up(ledger: &Ledger, delivery: &Delivery, error: Option<&str>) {
    let Notification { kind, agent, session, hops, envelope, .. } = &delivery.notification;
    if !kind.is_work() {
        return;
    }
    let to = delivery.to.name();
    let key = IncidentKey::Undelivered(to.into());
    match error {
        None => ledger.resolve(agent, &key).await,
        Some(error) => {
            let what = envelope.as_ref().map_or("a result".into(), |mail| format!("a mail for {}", mail.to));
            let incident = NewIncident::new(agent, key, format!("{what} has not reached {to}: {error}"));
            ledger.report(NewIncident { session: *session, hops: *hops, ..incident }).await;
        }
    }
}

/// One attempt. Gives the post, if people can answer it.
pub async fn send(needs: &Needs, delivery: &Delivery) -> Result<Option<Post>, SinkError> {
    let workspace = needs.ledger.workspace();
    let notification = &delivery.notification;
    let failed = |message: String, permanent| SinkError { permanent, ..SinkError::passing(message) };
    match &delivery.to {
        Target::Sink(name) => {
            // Among several servers, this one may only be the last to get the new settings.
            let unknown = || failed(format!("there is no sink `{name}`"), !needs.ownership.cluster().is_shared());
            let sink = sink_named(&workspace, name).ok_or_else(unknown)?;
            Posting { ledger: &needs.ledger, workspace: &workspace, name, sink }.send(delivery).await
        }
        Target::Agent(name) => {
            let accepted = needs.requests.accept_event(name, event_of(delivery)).await;
            // An agent whose file is broken for now keeps its mail.
            let is_final = |error: &RequestError| {
                matches!(error, RequestError::TooLarge(_)) || !needs.ownership.knows(&workspace, name)
            };
            accepted.map(|_| None).map_err(|error| failed(error.to_string(), is_final(&error)))
        }
        Target::Source(id) => {
            let agent = workspace.agent(&notification.agent).cloned();
            let agent = agent.unwrap_or_else(|| Arc::new(Agent::absent(&notification.agent, &workspace)));
            let source =
                agent.sources.iter().rfind(|source| notification.key.as_ref().is_none_or(|name| *name == source.name));
            let source = source.and_then(|source| source.adapter.port::<dyn Source>());
            source.ok_or(failed("its source is gone".into(), true))?.acknowledge(&workspace, id).await.map(|()| None)
        }
    }
}

fn event_of(delivery: &Delivery) -> NewEvent {
    let Notification { agent, kind, key, session, text, is_json, hops, origin, .. } = &delivery.notification;
    let structured = is_json.then(|| serde_json::from_str(text).ok()).flatten();
    let wrapped = || json!({"agent": agent, "key": key, "sessionId": session, "text": text::cut(text, 100_000)});
    NewEvent {
        kind: kind.to_string(),
        source: format!("{}{agent}", Event::FROM_AGENT),
        summary: format!("{agent}: {}", text::line(text, 200)),
        payload: structured.unwrap_or_else(wrapped),
        key: Some(format!("delivery:{}", delivery.id)),
        wakes: true,
        hops: hops + 1,
        cause: session.map(Cause::Session),
        origin: origin.clone(),
        ..NewEvent::default()
    }
}
