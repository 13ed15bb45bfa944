//! Opening, reminding of and ending incidents, as parts of whichever commit causes them.

use tickd_config::{Agent, Budget};
use uuid::Uuid;

use super::tx::LogLine;
use super::{Ledger, Page, Paging, Tx};
use crate::ports::store::{Scan, StoreError};
use crate::records::{
    Alert, AlertKind, Incident, IncidentKey, Notification, NotificationKind, Origin, Session, Step, Usage, WORKSPACE,
    keys,
};
use crate::rules::incidents::{self, Evidence, NewIncident};
use crate::rules::journal;
use crate::util::text;
use crate::util::time::{elapsed, in_whole_seconds};

const MESSAGE_BYTES: usize = 8000;

pub struct AlertFilter {
    pub agent: Option<String>,
    /// Only those that opened an incident which has not ended, by agent. Otherwise all, newest first.
    pub open: bool,
}

pub struct ListedAlert {
    pub alert: Alert,
    /// How often its incident has been raised, if it opened one that has not ended.
    pub open_count: Option<u64>,
}

impl Ledger {
    pub(crate) async fn incident(&self, owner: &str, key: &IncidentKey) -> Result<Option<Incident>, StoreError> {
        self.get(keys::incident(owner, key)).await
    }

    pub(crate) async fn open_incidents(&self) -> Result<Vec<Incident>, StoreError> {
        self.all(Scan::ids("", 1000)).await
    }

    /// Whether it opened an incident, and did not merely add to one.
    pub(crate) async fn raise(&self, tx: &mut Tx, new: NewIncident) -> Result<bool, StoreError> {
        let workspace = self.workspace();
        let message = text::cut(&workspace.mask.text(&new.message), MESSAGE_BYTES);
        if let Some(open) = self.incident(&new.owner, &new.key).await? {
            // All agents would fight over the count of the workspace's incident.
            if new.owner != WORKSPACE {
                let adds_up = open.count > 1 && open.key.tells_of_each();
                let message =
                    if adds_up { text::cut(&format!("{}\n{message}", open.message), MESSAGE_BYTES) } else { message };
                tx.unchanged(&open);
                tx.put(&Incident {
                    message,
                    latest_session: new.session,
                    count: open.count + 1,
                    revision: open.revision + 1,
                    ..open
                });
            }
            return Ok(false);
        }
        let now = self.now();
        let shared_cause = incidents::shared_cause(&workspace, &new);
        let incident = Incident {
            to: new.to.unwrap_or_else(|| incidents::routes(&workspace, &new.owner)),
            agent: new.owner,
            key: new.key,
            alert: self.new_id(),
            message: message.clone(),
            latest_session: new.session,
            hops: new.hops,
            opened_at: now,
            count: 1,
            reminders: 0,
            remind_at: now + incidents::reminder_gap(0),
            revision: 0,
            shared_cause,
        };
        tx.insert(&incident);
        self.record_alert(tx, &incident, AlertKind::Opened, message, new.session, new.origin);
        Ok(true)
    }

    /// Raises it in a commit of its own, waiting out any fault of the store.
    pub(crate) async fn report(&self, new: NewIncident) {
        if let Err(error) = self.retrying().raise_alone(&new).await {
            tracing::error!(agent = %new.owner, "{}; this alert was not stored: {error}", new.message);
        }
    }

    /// For a state that is found again and again, and is no more news for that.
    pub(crate) async fn report_once(&self, new: NewIncident) {
        if self.incident(&new.owner, &new.key).await.is_ok_and(|open| open.is_none()) {
            self.report(new).await;
        }
    }

    async fn raise_alone(&self, new: &NewIncident) -> Result<(), StoreError> {
        loop {
            let mut tx = Tx::default();
            self.raise(&mut tx, new.clone()).await?;
            if self.try_commit(tx).await? {
                return Ok(());
            }
        }
    }

    /// Ends an incident, if it is open, in a commit of its own. After a store fault, the next occasion ends it.
    pub(crate) async fn resolve(&self, owner: &str, key: &IncidentKey) {
        if let Ok(Some(incident)) = self.incident(owner, key).await {
            let mut tx = Tx::default();
            self.end_incident(&mut tx, &incident, None);
            let _ = self.try_commit(tx).await;
        }
    }

    /// Ends those that a session shows to be over, unless it has raised them again or is `raising` them now.
    pub(crate) async fn end_incidents_shown_over(
        &self,
        tx: &mut Tx,
        agent: &Agent,
        session: &Session,
        steps: &[Step],
        raising: &[NewIncident],
    ) -> Result<(), StoreError> {
        let Some(evidence) = Evidence::of(session, agent) else { return Ok(()) };
        let raised: Vec<_> = journal::alerted(steps).chain(raising.iter().map(|new| new.key.clone())).collect();
        let shared_budget = self.workspace().settings.budget;
        let mut owners = vec![(agent.name.as_str(), agent.budget)];
        if shared_budget != Budget::default() && session.usage != Usage::default() {
            owners.push((WORKSPACE, shared_budget));
        }
        for (owner, budget) in owners {
            let open = self.list::<Incident>(Scan::ids(keys::owned_by(owner), 1000)).await?;
            if open.is_empty() {
                continue;
            }
            let level = self.budget_level(owner, &budget, tx).await?;
            for incident in open.iter().filter(|incident| !raised.contains(&incident.key)) {
                if incident.key == IncidentKey::DeadEvent && self.inbox_load(owner).await?.dead > 0 {
                    continue;
                }
                // A slot of the past that goes well says nothing of why live ticks fail.
                if session.makes_up.is_some() && !self.was_opened_by_a_backfill(incident).await? {
                    continue;
                }
                let targets =
                    Vec::from_iter(agent.deliver_to.iter().chain(agent.mail.as_ref().map(|mail| &mail.sink)).cloned());
                if evidence.ends(&incident.key, &targets, &level) {
                    self.end_incident(tx, incident, Some(session.id));
                }
            }
        }
        Ok(())
    }

    async fn was_opened_by_a_backfill(&self, incident: &Incident) -> Result<bool, StoreError> {
        let Some(id) = self.get::<Alert>(incident.alert).await?.and_then(|alert| alert.session) else {
            return Ok(false);
        };
        Ok(self.get::<Session>(id).await?.is_some_and(|session| session.makes_up.is_some()))
    }

    fn end_incident(&self, tx: &mut Tx, incident: &Incident, session: Option<Uuid>) {
        tx.unchanged(incident).delete(incident);
        let message =
            format!("recovered after {}; it was: {}", self.so_far(incident), text::line(&incident.message, 300));
        self.record_alert(tx, incident, AlertKind::Recovered, message, session, Origin::Outside);
    }

    pub(crate) async fn incidents_to_remind_of(&self) -> Result<Vec<Incident>, StoreError> {
        let now = self.now();
        let mut due = self.list::<Incident>(Scan::index("", 1)).await?;
        if due.iter().any(|soonest| soonest.remind_at <= now) {
            due = self.list(Scan::index("", 1000)).await?;
        }
        due.retain(|incident| incident.remind_at <= now);
        Ok(due)
    }

    pub(crate) fn remind(&self, tx: &mut Tx, incident: &Incident) {
        let workspace = self.workspace();
        let mut reminded = incident.clone();
        // The routes may have been mended since it opened. An agent whose file is broken keeps those that it had.
        if let (IncidentKey::Approval(_), Some(agent)) = (&incident.key, workspace.agent(&incident.agent)) {
            reminded.to.extend(
                agent.asks().iter().filter(|name| !incident.to.contains(name) && **name != agent.name).cloned(),
            );
        } else if incident.agent == WORKSPACE || workspace.agent(&incident.agent).is_some() {
            reminded.to = incidents::routes(&workspace, &incident.agent);
        }
        reminded.reminders += 1;
        reminded.remind_at = self.now() + incidents::reminder_gap(reminded.reminders);
        reminded.revision += 1;
        tx.unchanged(incident).put(&reminded);
        let message = format!("still open after {}: {}", self.so_far(incident), incident.message);
        self.record_alert(tx, &reminded, AlertKind::Reminder, message, None, Origin::Outside);
    }

    pub(crate) fn lapse(&self, tx: &mut Tx, incident: &Incident) {
        tx.unchanged(incident).delete(incident);
        if incident.count > 1 && incident.key.tells_of_each() {
            let message = format!("{} since: {}", text::counted(incident.count - 1, "more time"), incident.message);
            self.record_alert(tx, incident, AlertKind::Reminder, message, None, Origin::Outside);
        }
    }

    fn so_far(&self, incident: &Incident) -> String {
        let length = in_whole_seconds(elapsed(incident.opened_at, self.now()));
        format!("{length} (seen {} time{})", incident.count, if incident.count == 1 { "" } else { "s" })
    }

    fn record_alert(
        &self,
        tx: &mut Tx,
        incident: &Incident,
        kind: AlertKind,
        message: String,
        session: Option<Uuid>,
        origin: Origin,
    ) {
        let id = if kind == AlertKind::Opened { incident.alert } else { self.new_id() };
        let sent_as = match kind {
            AlertKind::Opened => NotificationKind::Alert,
            AlertKind::Reminder => NotificationKind::Reminder,
            AlertKind::Recovered => NotificationKind::Recovery,
        };
        let Incident { agent, key, .. } = incident;
        tx.log
            .push(LogLine { agent: agent.clone(), text: format!("{sent_as} [{key}] {}", text::line(&message, 1000)) });
        let notification = Notification {
            key: Some(key.to_string()),
            session,
            hops: incident.hops,
            origin,
            shared_cause: incident.shared_cause.clone(),
            approval: if let IncidentKey::Approval(id) = key { Some(*id) } else { None },
            ..Notification::new(agent, sent_as, &message)
        };
        tx.put(&Alert { id, agent: agent.clone(), key: key.clone(), kind, message, session, at: self.now() });
        self.enqueue(tx, &incident.to, id, &notification);
    }

    pub async fn alerts(&self, filter: &AlertFilter, paging: Paging) -> Result<Page<ListedAlert>, StoreError> {
        let scan = paging.of(Scan::ids(filter.agent.as_deref().map(keys::owned_by).unwrap_or_default(), 0));
        let mut records = Vec::new();
        if filter.open {
            let page = self.page::<Incident>(scan).await?;
            for Incident { alert: id, agent, key, message, opened_at: at, count, latest_session, .. } in page.records {
                // An incident may outlast the retention of the alert that opened it.
                let session = latest_session.or(self.get::<Alert>(id).await?.and_then(|alert| alert.session));
                let alert = Alert { id, agent, key, kind: AlertKind::Opened, message, session, at };
                records.push(ListedAlert { alert, open_count: Some(count) });
            }
            return Ok(Page { records, next: page.next });
        }
        let page = self.page::<Alert>(Scan { indexed: filter.agent.is_some(), ..scan.reversed() }).await?;
        for alert in page.records {
            let incident = self.incident(&alert.agent, &alert.key).await?;
            let open_count = incident.filter(|incident| incident.alert == alert.id).map(|incident| incident.count);
            records.push(ListedAlert { alert, open_count });
        }
        Ok(Page { records, next: page.next })
    }
}
