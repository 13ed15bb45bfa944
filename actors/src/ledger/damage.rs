//! A record that cannot be read is set aside and reported, so that whatever needs its neighbours goes on.

use futures_util::future::BoxFuture;

use super::{Ledger, Tx};
use crate::{
    ports::store::{Change, Scan, StoreError},
    records::{Daemon, Damaged, EventTick, InboxLoad, IncidentKey, Kind, Mode, Session, Status, WORKSPACE, keys},
    rules::incidents::NewIncident,
    util::text,
};

/// What a damaged event had added to its inbox, as far as its text still tells. Its bytes stay counted.
fn load_of(event: &Damaged) -> InboxLoad {
    let is_archived = event.text.contains(r#""state":{"archived""#);
    InboxLoad { events: (!is_archived).into(), bytes: 0, dead: event.text.contains(r#""state":"dead""#).into() }
}

impl Ledger {
    /// `key` is the record's id, or an index that ends with it. The caller then reads again.
    pub(super) fn set_aside<'a>(
        &'a self,
        kind: Kind,
        key: &'a str,
        value: &'a str,
    ) -> BoxFuture<'a, Result<(), StoreError>> {
        // Boxed, because reporting it reads records too.
        Box::pin(self.move_and_report(kind, key, value))
    }

    /// It goes on from the present, and takes back the sessions that are open, which nothing else would ever close.
    async fn stand_in_for_daemon(&self, damaged: &Damaged) -> Result<Daemon, StoreError> {
        let mut daemon = Daemon {
            agent: damaged.id.clone(),
            revision: 1,
            stopped: damaged.text.contains(r#""stopped":true"#),
            cursor: Some(self.now()),
            anchor: self.now(),
            ..Daemon::default()
        };
        for status in [Status::Running, Status::Waiting, Status::Queued] {
            let rows =
                self.rows(Kind::Session, &Scan::index(keys::sessions_with(status, Some(&damaged.id)), 2000)).await?;
            // Not `list`, which would wait for this repair if one of them is damaged too.
            for session in rows.iter().filter_map(|(_, value)| serde_json::from_str::<Session>(value).ok()) {
                match session.mode {
                    Mode::Daemon if session.for_event.is_some() => {
                        daemon.event_ticks.push(EventTick { session: session.id, group: None })
                    }
                    Mode::Daemon if session.started_at.is_some() => daemon.tick = Some(session.id),
                    Mode::Daemon => daemon.queue.push(session.id),
                    Mode::Task | Mode::Chat => daemon.side_sessions.push(session.id),
                    Mode::Subagent => {}
                }
            }
        }
        Ok(daemon)
    }

    async fn move_and_report(&self, kind: Kind, key: &str, value: &str) -> Result<(), StoreError> {
        // Or else two readers would both take the event off its inbox's count.
        let alone = self.repairs().lock().await;
        let endings = key.match_indices('/').map(|(slash, _)| &key[slash + 1..]);
        for id in [key].into_iter().chain(endings) {
            if self.read_text(kind, id).await?.as_deref() != Some(value) {
                continue;
            }
            let damaged = Damaged::new(kind, id, value, self.now());
            let workspace = self.workspace();
            // If the damage is in the agent's name, the index that led here may have it.
            let mut names =
                damaged.agent().into_iter().chain(key.split('/').nth(1)).chain((kind == Kind::Daemon).then_some(id));
            let owner = names.find(|agent| workspace.agent(agent).is_some());
            let mut tx = Tx::default();
            tx.insert(&damaged).change(Change::Delete(kind, id.into()));
            if let Some(step) = damaged.stand_in() {
                tx.put(&step);
            }
            if kind == Kind::Daemon {
                tx.put(&self.stand_in_for_daemon(&damaged).await?);
            }
            if let (Kind::Event, Some(agent)) = (kind, owner) {
                tx.subtract(keys::inbox_load(agent), load_of(&damaged));
            }
            let message = format!(
                "the record {id} among the {} was damaged, and is set aside; check the disk. A backup has it under \
                 `damaged`. It begins: {}",
                kind.table(),
                text::line(&workspace.mask.text(&damaged.text), 500)
            );
            self.try_commit(tx).await?;
            drop(alone);
            self.report(NewIncident::new(owner.unwrap_or(WORKSPACE), IncidentKey::Damaged, message)).await;
            return Ok(());
        }
        Ok(())
    }
}
