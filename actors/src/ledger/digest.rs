//! All that has gone wrong since a time, recovered or not, and all that is wrong now. Each thing is told once.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use uuid::Uuid;

use super::db::Ledger;
use super::paging::Paging;
use super::sessions::SessionFilter;
use crate::ports::store::{Scan, StoreError};
use crate::records::{
    Alert, AlertKind, Entry, Incident, IncidentKey, Mode, Reason, Session, Status, WORKSPACE, keys, words,
};

/// Of each kind of record that is read.
const MAX_READ: usize = 50_000;
/// A record that ends after `since` may have been made this long before it.
const LONGEST_RECORD: Duration = Duration::from_secs(86_400);

words!(TroubleKind {
    NotLoaded "not_loaded",
    Failed "failed",
    DeadEvents "dead_events",
    SourceDown "source_down",
    Alert "alert",
    ApprovalExpired "approval_expired",
    Missed "missed",
    Skipped "skipped",
});

#[derive(Clone, Debug)]
pub struct Trouble {
    pub kind: TroubleKind,
    pub agent: String,
    /// A failure's reason, or an alert's key.
    pub key: String,
    /// Of sessions, slots, events or occasions.
    pub count: u64,
    pub first_at: Timestamp,
    pub last_at: Timestamp,
    /// Of the latest, as `session` is.
    pub message: String,
    pub session: Option<Uuid>,
    /// It is not over.
    pub is_open: bool,
}

#[derive(Default)]
pub struct Digest {
    troubles: BTreeMap<(TroubleKind, String, String), Trouble>,
    /// There was more than can be read, so the oldest is left out.
    pub is_cut: bool,
}

impl Trouble {
    fn new(kind: TroubleKind, agent: &str, key: impl ToString, at: Timestamp, message: &str) -> Self {
        Self {
            kind,
            agent: agent.into(),
            key: key.to_string(),
            count: 1,
            first_at: at,
            last_at: at,
            message: message.into(),
            session: None,
            is_open: false,
        }
    }

    fn of_session(session: &Session) -> Option<Self> {
        let failure = session.outcome()?.failure()?;
        let kind = match failure.reason {
            // Those were meant, and a source has its own alert.
            Reason::Stopped | Reason::OutsideHours | Reason::Source => return None,
            Reason::Missed => TroubleKind::Missed,
            Reason::Busy | Reason::QueueFull => TroubleKind::Skipped,
            _ => TroubleKind::Failed,
        };
        let ended = session.finished_at()?;
        let (first_at, last_at) = session.slots.filter(|_| session.status().is_quiet()).unwrap_or((ended, ended));
        let count = if session.status().is_quiet() { session.count } else { 1 };
        Some(Self {
            count,
            first_at,
            session: Some(session.id),
            ..Self::new(kind, &session.agent, failure.reason, last_at, &failure.error)
        })
    }

    fn of_alert(agent: &str, key: &IncidentKey, at: Timestamp, message: &str) -> Self {
        let kind = match key {
            IncidentKey::Failure(Reason::Missed) => TroubleKind::Missed,
            IncidentKey::Failure(Reason::Source) | IncidentKey::Source(_) => TroubleKind::SourceDown,
            IncidentKey::Failure(_) => TroubleKind::Failed,
            IncidentKey::DeadEvent => TroubleKind::DeadEvents,
            IncidentKey::NotLoaded => TroubleKind::NotLoaded,
            IncidentKey::Unanswered => TroubleKind::ApprovalExpired,
            _ => TroubleKind::Alert,
        };
        Self::new(kind, agent, key, at, message)
    }

    fn identity(&self) -> (TroubleKind, String, String) {
        (self.kind, self.agent.clone(), self.key.clone())
    }
}

impl Digest {
    /// What is not over comes first, and then the latest.
    pub fn troubles(self) -> Vec<Trouble> {
        let mut all = Vec::from_iter(self.troubles.into_values());
        all.sort_by_key(|trouble| (!trouble.is_open, std::cmp::Reverse(trouble.last_at)));
        all
    }

    fn add(&mut self, new: Trouble) {
        let Some(old) = self.troubles.get_mut(&new.identity()) else {
            self.troubles.insert(new.identity(), new);
            return;
        };
        let count = old.count + new.count;
        let first_at = old.first_at.min(new.first_at);
        if new.last_at > old.last_at {
            *old = new;
        }
        old.count = count;
        old.first_at = first_at;
    }

    /// Failures that go on are counted from their first, however recently somebody has looked.
    fn add_open(&mut self, incident: &Incident) {
        let session = incident.latest_session;
        let began = session.and_then(|id| Timestamp::from_second(id.get_timestamp()?.to_unix().0 as i64).ok());
        let first = Trouble::of_alert(&incident.agent, &incident.key, incident.opened_at, &incident.message);
        let last_at = began.map_or(first.last_at, |began| began.max(first.last_at));
        let told = self.entry(Trouble { count: incident.count, session, last_at, ..first });
        told.is_open = !incident.key.is_news();
        if told.kind == TroubleKind::Failed {
            told.count = told.count.max(incident.count);
            told.first_at = told.first_at.min(incident.opened_at);
        }
    }

    /// For what a record of another kind may have told already.
    fn entry(&mut self, trouble: Trouble) -> &mut Trouble {
        self.troubles.entry(trouble.identity()).or_insert(trouble)
    }
}

impl Ledger {
    pub async fn digest(&self, since: Timestamp) -> Result<Digest, StoreError> {
        let mut digest = Digest::default();
        for status in [Status::Failed, Status::TimedOut, Status::Interrupted, Status::Missed, Status::Skipped] {
            self.digest_sessions(&mut digest, status, since).await?;
        }
        self.digest_alerts(&mut digest, since).await?;
        let workspace = self.workspace();
        // Nothing will ever end the incident of an agent that is gone.
        let can_end = |incident: &&Incident| incident.agent == WORKSPACE || workspace.may_define(&incident.agent);
        for incident in self.open_incidents().await?.iter().filter(can_end) {
            if !matches!(incident.key, IncidentKey::Approval(_)) {
                digest.add_open(incident);
            }
        }
        for inbox in self.inbox_gauges().await?.iter().filter(|inbox| inbox.load.dead > 0) {
            let trouble =
                Trouble::of_alert(&inbox.agent, &IncidentKey::DeadEvent, self.now(), "they could not be handled");
            let told = digest.entry(trouble);
            told.count = inbox.load.dead.unsigned_abs();
            told.is_open = true;
        }
        for (name, entry) in &workspace.entries {
            if let Some(problem) = entry.problems.iter().find(|problem| problem.is_error()) {
                digest
                    .entry(Trouble::of_alert(name, &IncidentKey::NotLoaded, self.now(), &problem.to_string()))
                    .is_open = true;
            }
        }
        Ok(digest)
    }

    async fn digest_sessions(&self, digest: &mut Digest, status: Status, since: Timestamp) -> Result<(), StoreError> {
        let filter = SessionFilter {
            status: Some(status),
            from: since.checked_sub(LONGEST_RECORD).ok(),
            ..SessionFilter::default()
        };
        let mut paging = Paging::first(1000);
        for _ in 0..MAX_READ / paging.limit {
            let page = self.sessions(&filter, paging.clone()).await?;
            // A delegate's failure is its caller's to deal with.
            let own = page
                .records
                .iter()
                .filter(|session| session.mode != Mode::Subagent && session.finished_at() >= Some(since));
            own.filter_map(Trouble::of_session).for_each(|trouble| digest.add(trouble));
            if page.next.is_none() {
                return Ok(());
            }
            paging.cursor = page.next;
        }
        digest.is_cut = true;
        Ok(())
    }

    async fn digest_alerts(&self, digest: &mut Digest, since: Timestamp) -> Result<(), StoreError> {
        let mut of_alerts = Digest::default();
        let mut recovered = Vec::new();
        let mut scan = Scan::ids("", 1000).after(Some(keys::ids_at(since)));
        for round in 1.. {
            let page = self.page::<Alert>(scan.clone()).await?;
            for alert in &page.records {
                let trouble = Trouble {
                    session: alert.session,
                    ..Trouble::of_alert(&alert.agent, &alert.key, alert.at, &alert.message)
                };
                match (&alert.key, alert.kind) {
                    (IncidentKey::Approval(id), AlertKind::Opened) if self.has_expired(*id, alert.session).await? => {
                        digest.add(Trouble {
                            kind: TroubleKind::ApprovalExpired,
                            key: IncidentKey::Unanswered.to_string(),
                            ..trouble
                        });
                    }
                    (IncidentKey::Approval(_), _) | (_, AlertKind::Reminder) => {}
                    (_, AlertKind::Opened) => of_alerts.add(trouble),
                    (_, AlertKind::Recovered) => recovered.push(trouble),
                }
            }
            digest.is_cut |= page.next.is_some() && round * scan.limit >= MAX_READ;
            if page.next.is_none() || round * scan.limit >= MAX_READ {
                break;
            }
            scan = scan.after(page.next);
        }
        // The failures before one that has recovered since are from before `since`.
        recovered.retain(|trouble| trouble.kind == TroubleKind::SourceDown);
        for trouble in of_alerts.troubles.into_values().chain(recovered) {
            digest.entry(trouble);
        }
        Ok(())
    }

    async fn has_expired(&self, approval: Uuid, session: Option<Uuid>) -> Result<bool, StoreError> {
        let steps = self.journal(session.unwrap_or_default()).await?;
        let mut from_question =
            steps.iter().skip_while(|step| !matches!(step.entry, Entry::Asked { approval: id } if id == approval));
        Ok(from_question.nth(1).is_some_and(|step| matches!(step.entry, Entry::Answered { expired: true, .. })))
    }
}
