//! Removing what has outlived `retention.days`, a page at a time.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use uuid::Uuid;

use super::{Ledger, Paging, SessionFilter, Tx};
use crate::ports::store::{Change, Scan, StoreError};
use crate::records::{
    Alert, Checkpoint, Conversation, Daemon, Damaged, Delivery, DeliveryStatus, Event, EventKey, EventState,
    Extraction, Kind, Post, Record, Session, Status, keys,
};

const PAGE: usize = 200;

/// What becomes of a record on a walk from the oldest to the newest.
#[derive(PartialEq)]
enum Verdict {
    Remove,
    /// It is old, but still needed.
    Spare,
    /// It is not old, so nothing after it is.
    Stop,
}

fn by_age(at: Timestamp, cutoff: Timestamp) -> Verdict {
    if at < cutoff { Verdict::Remove } else { Verdict::Stop }
}

impl Ledger {
    /// An agent that no server `knows` keeps none of its old sessions.
    pub(crate) async fn sweep(&self, knows: impl Fn(&str) -> bool) -> Result<(), StoreError> {
        let retention = self.workspace().settings.retention;
        let cutoff = self.now() - retention.keep;
        if cutoff > self.swept_until().await? {
            let mut tx = Tx::default();
            tx.put(&Checkpoint { name: Checkpoint::SWEPT.into(), at: cutoff });
            self.commit(tx).await?;
        }
        let mut scan = Scan::ids("", PAGE);
        loop {
            let page = self.page::<Daemon>(scan.clone()).await?;
            for daemon in &page.records {
                let kept = if knows(&daemon.agent) { retention.min_sessions_per_agent } else { 0 };
                self.sweep_sessions(&daemon.agent, kept, cutoff).await?;
            }
            if page.next.is_none() {
                break;
            }
            scan = scan.after(page.next);
        }
        let of_event = |_: &mut Tx, event: &Event| match event.state {
            EventState::Archived { at } => by_age(at, cutoff),
            _ => Verdict::Stop,
        };
        let of_delivery = |_: &mut Tx, delivery: &Delivery| match by_age(delivery.created_at, cutoff) {
            Verdict::Remove if delivery.status == DeliveryStatus::Pending => Verdict::Spare,
            verdict => verdict,
        };
        self.walk(Scan::index(keys::ARCHIVED_EVENTS, 1), of_event).await?;
        self.walk(Scan::ids("", 1), |_, alert: &Alert| by_age(alert.at, cutoff)).await?;
        self.walk(Scan::index("", 1), |_, pending: &Extraction| by_age(pending.at, cutoff)).await?;
        self.walk(Scan::ids("", 1), of_delivery).await?;
        self.walk(Scan::ids("", 1), |_, damaged: &Damaged| by_age(damaged.at, cutoff)).await?;
        self.walk(Scan::index(keys::BY_AGE, 1), |_, post: &Post| by_age(post.at, cutoff)).await?;
        self.walk(Scan::index(keys::BY_AGE, 1), |_, talk: &Conversation| by_age(talk.at, cutoff)).await?;
        self.sweep_keys(cutoff).await?;
        self.sweep_blobs(cutoff).await?;
        self.sweep_sources(cutoff, knows).await?;
        self.sweep_days(keys::MAILS_SENT, cutoff).await?;
        // A monthly budget is the sum of its days.
        let workspace = self.workspace();
        let mut budgets = workspace.agents().map(|agent| agent.budget).chain([workspace.settings.budget]);
        let needed =
            Duration::from_secs(if budgets.any(|budget| budget.usd_per_month.is_some()) { 31 * 86_400 } else { 0 });
        self.sweep_days(keys::SPENDING, cutoff.min(self.now() - needed)).await
    }

    pub(super) async fn swept_until(&self) -> Result<Timestamp, StoreError> {
        Ok(self.get::<Checkpoint>(Checkpoint::SWEPT).await?.map_or(Timestamp::MIN, |swept| swept.at))
    }

    /// Most walks end at their first record, so `scan` asks for that one alone.
    async fn walk<R: Record>(&self, mut scan: Scan, judge: impl Fn(&mut Tx, &R) -> Verdict) -> Result<(), StoreError> {
        loop {
            let mut page = self.page::<R>(scan.clone()).await?;
            let mut tx = Tx::default();
            for record in &page.records {
                match judge(&mut tx, record) {
                    Verdict::Remove => drop(tx.unchanged(record).delete(record)),
                    Verdict::Spare => {}
                    Verdict::Stop => {
                        page.next = None;
                        break;
                    }
                }
            }
            if !tx.is_empty() {
                self.try_commit(tx).await?;
            }
            if page.next.is_none() {
                return Ok(());
            }
            scan = Scan { limit: PAGE, ..scan.after(page.next) };
        }
    }

    async fn sweep_sessions(&self, agent: &str, kept: usize, cutoff: Timestamp) -> Result<(), StoreError> {
        let mut oldest_kept = None;
        for status in Status::ALL.iter().filter(|status| !status.is_open()) {
            let scan = Scan::index(keys::sessions_with(*status, Some(agent)), 1);
            if self.list::<Session>(scan.clone()).await?.first().is_none_or(|oldest| oldest.created_at >= cutoff) {
                continue;
            }
            // The newest sessions that did work stay, however old, so that a monthly agent has a history.
            if oldest_kept.is_none() && !status.is_quiet() && kept > 0 {
                let filter = SessionFilter { agent: Some(agent.into()), ..SessionFilter::default() };
                oldest_kept =
                    self.sessions(&filter, Paging::first(kept)).await?.records.last().map(|session| session.id);
            }
            let keep_from = oldest_kept.filter(|_| !status.is_quiet()).unwrap_or(Uuid::max());
            let judge = |tx: &mut Tx, session: &Session| {
                if session.id >= keep_from || session.created_at >= cutoff {
                    return Verdict::Stop;
                }
                if session.finished_at().is_none_or(|end| end >= cutoff) {
                    return Verdict::Spare;
                }
                tx.delete_journal(session.id);
                Verdict::Remove
            };
            self.walk(scan, judge).await?;
        }
        Ok(())
    }

    /// A key lasts as long as its event does.
    async fn sweep_keys(&self, cutoff: Timestamp) -> Result<(), StoreError> {
        loop {
            let mut tx = Tx::default();
            for key in self.list::<EventKey>(Scan::index("", PAGE)).await?.into_iter().filter(|key| key.at < cutoff) {
                match self.get::<Event>(key.event).await? {
                    Some(_) => tx.put(&EventKey { at: self.now(), ..key }),
                    None => tx.delete(&key),
                };
            }
            if tx.is_empty() {
                return Ok(());
            }
            self.commit(tx).await?;
        }
    }

    /// Of counters that are kept by the day. Today's are what limits count, so they stay whatever the retention and the zone.
    async fn sweep_days(&self, prefix: &str, cutoff: Timestamp) -> Result<(), StoreError> {
        let first_kept =
            keys::on_day(prefix, TimeZone::UTC.to_datetime(cutoff - Duration::from_secs(2 * 86_400)).date());
        while let Some((oldest, _)) = self.rows(Kind::Counters, &Scan::ids(prefix, 1)).await?.pop()
            && oldest < first_kept
        {
            let its_day = oldest.chars().take(first_kept.len()).collect();
            let mut tx = Tx::default();
            tx.change(Change::DeleteUnder(Kind::Counters, its_day));
            self.commit(tx).await?;
        }
        Ok(())
    }
}
