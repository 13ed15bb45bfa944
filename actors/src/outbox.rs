//! Delivering what is stored in the outbox: in order for each target, and at least once.

use std::{collections::HashSet, time::Duration};

use serde_json::json;

use crate::{
    World,
    inbox::{self, NewEvent},
    incidents::{self, Trouble},
    ports::SinkError,
    records::{Delivery, DeliveryStatus, Target},
    rules::{gather, slots::since},
    store::{Db, Scan, StoreError, Tx},
    task::doubled,
    text,
};

const GIVE_UP_AFTER: Duration = Duration::from_secs(3 * 86_400);
/// A result that has waited this long for its target raises an alert.
const OVERDUE: Duration = Duration::from_secs(900);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// The first waiting delivery of each target.
pub(crate) async fn heads(world: &World) -> Result<Vec<Delivery>, StoreError> {
    let mut heads: Vec<Delivery> = Vec::new();
    loop {
        let past_lane = heads.last().map(|head| format!("{}/{}", head.lane_name(), char::MAX));
        match world.db.list(Scan::listing(Delivery::PENDING, 1).after(past_lane)).await?.pop() {
            Some(head) => heads.push(head),
            None => return Ok(heads),
        }
    }
}

/// Returns once whatever still waits is behind a target that is not answering.
pub(crate) async fn tried_everything(world: &World) {
    let untried = |head: &Delivery| head.attempts == 0 && world.cluster().is_mine(&head.lane_name());
    while heads(world).await.is_ok_and(|heads| heads.iter().any(untried)) {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

pub(crate) async fn drain(world: &World, lane: &str) -> Result<(), StoreError> {
    let db = world.db.patient();
    while world.cluster().is_mine(lane) {
        let Some(mut delivery) = db.list::<Delivery>(Scan::listing(Delivery::lane(lane), 1)).await?.pop() else {
            break;
        };
        let mut message = delivery.clone();
        let mut gathered = Vec::new();
        if let (Target::Sink(sink), Some(_)) = (&delivery.to, &delivery.letter.shared_cause) {
            let waiting = db.all::<Delivery>(Scan::listing(Delivery::lane(lane), 1000)).await?;
            let alike = gather::alike(&waiting);
            let wait = gather::send_at(alike).map(|at| since(world.now(), at)).unwrap_or_default();
            if !wait.is_zero() && tokio::time::timeout(wait, world.stopping()).await.is_err() {
                continue;
            }
            let most = world.workspace().settings.sinks.get(sink).map_or(0, |sink| sink.format.text_limit());
            message = gather::joined(alike, most).unwrap_or(message);
            gathered.extend(alike.iter().skip(1).cloned());
        }
        let mut tx = Tx::default();
        tx.unchanged(&delivery);
        let mut pause = None;
        match send(world, &message).await {
            Ok(()) => (delivery.status, delivery.error) = (DeliveryStatus::Delivered, None),
            Err(error) => {
                let message = world.workspace().mask.text(&error.message).into_owned();
                if error.permanent || since(delivery.created_at, world.now()) > GIVE_UP_AFTER {
                    tracing::error!(agent = %delivery.letter.agent, "gave up on a delivery to {lane}: {message}");
                    delivery.status = DeliveryStatus::Failed;
                } else {
                    tracing::warn!(agent = %delivery.letter.agent, "a delivery to {lane} will be tried again: {message}");
                    let backoff = doubled(Duration::from_secs(1), delivery.attempts, LONGEST_PAUSE);
                    pause = Some(backoff.max(error.retry_after.unwrap_or_default().min(Duration::from_secs(3600))));
                }
                delivery.error = Some(message);
            }
        }
        delivery.attempts += 1;
        tx.put(&delivery);
        for other in gathered.into_iter().filter(|_| pause.is_none()) {
            tx.put(&Delivery {
                status: delivery.status,
                attempts: delivery.attempts,
                error: delivery.error.clone(),
                ..other
            });
        }
        db.try_commit(tx).await?;
        match pause {
            None => follow_up(world, &delivery, delivery.error.as_deref()).await,
            Some(pause) => {
                tell_of_overdue(world, &db, &delivery).await?;
                tokio::time::sleep(pause).await;
            }
        }
    }
    Ok(())
}

/// Whatever stands behind a delivery that fails is held up too. The head is the oldest of them.
async fn tell_of_overdue(world: &World, db: &Db, head: &Delivery) -> Result<(), StoreError> {
    let is_overdue = |delivery: &Delivery| since(delivery.created_at, world.now()) > OVERDUE;
    if !is_overdue(head) {
        return Ok(());
    }
    let mut told = HashSet::new();
    for waiting in db.list::<Delivery>(Scan::listing(Delivery::lane(&head.lane_name()), 1000)).await? {
        if waiting.letter.kind == "result" && is_overdue(&waiting) && told.insert(waiting.letter.agent.clone()) {
            follow_up(world, &waiting, head.error.as_deref()).await;
        }
    }
    Ok(())
}

/// A tick that succeeded raises no alert, so without this nobody would hear that its report never arrived.
async fn follow_up(world: &World, delivery: &Delivery, error: Option<&str>) {
    let (letter, to) = (&delivery.letter, delivery.to.name());
    let key = format!("{}{to}", incidents::UNDELIVERED);
    match error {
        _ if letter.kind != "result" => {}
        None => incidents::resolve(world, &letter.agent, &key).await,
        Some(error) => {
            let trouble = Trouble::new(&letter.agent, &key, format!("a result has not reached {to}: {error}"));
            incidents::report(world, Trouble { session: letter.session, hops: letter.hops, ..trouble }).await;
        }
    }
}

/// One attempt.
pub(crate) async fn send(world: &World, delivery: &Delivery) -> Result<(), SinkError> {
    let workspace = world.workspace();
    let failed = |message: String, permanent| SinkError { message, permanent, retry_after: None };
    match &delivery.to {
        Target::Cloud(id) => world.ports.source.archive(&workspace, id).await,
        Target::Sink(name) => {
            // Among several servers, this one may only be the last to get the new settings.
            let unknown = || failed(format!("there is no sink `{name}`"), !world.cluster().is_shared());
            let sink = workspace.settings.sinks.get(name).ok_or_else(unknown)?;
            let url = sink.url.as_ref().map_err(|unset| failed(unset.clone(), false))?;
            world.ports.sink.send(url, sink.format, delivery).await
        }
        Target::Agent(name) => {
            let letter = &delivery.letter;
            let event = NewEvent {
                kind: letter.kind.clone(),
                source: format!("agent:{}", letter.agent),
                summary: format!("{}: {}", letter.agent, text::line(&letter.text, 200)),
                payload: json!({"agent": letter.agent, "key": letter.key, "sessionId": letter.session, "text": text::cut(&letter.text, 100_000)}),
                key: Some(format!("delivery:{}", delivery.id)),
                wakes: true,
                hops: letter.hops + 1,
                remote_id: None,
            };
            // An agent whose file is broken for now keeps its mail.
            inbox::accept(world, name, event)
                .await
                .map(drop)
                .map_err(|refusal| failed(refusal.to_string(), !world.knows(name)))
        }
    }
}
