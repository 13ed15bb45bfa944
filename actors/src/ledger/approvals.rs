//! Calls that wait for a person.

use uuid::Uuid;

use super::{Ledger, Page, Paging, Tx};
use crate::{
    ports::{
        sink_named,
        store::{Scan, StoreError},
    },
    records::{Approval, Incident, IncidentKey, Notification, NotificationKind, RequestError, Ruling, Session},
    rules::approvals::{self, Choice},
    util::text,
};

/// Of the line that is added to an approval's message, which must stay within its sink's limit.
const OUTCOME_BYTES: usize = 300;

impl Ledger {
    /// Masked.
    pub async fn waiting_approvals(&self, paging: Paging) -> Result<Page<Approval>, StoreError> {
        let page = self.page::<Approval>(paging.of(Scan::ids("", 0))).await?;
        let workspace = self.workspace();
        let waiting = page.records.into_iter().filter(|approval| approval.decision.is_none());
        Ok(Page { records: waiting.map(|approval| approval.masked(&workspace.mask)).collect(), next: page.next })
    }

    /// `None` if it has been decided, or has run out.
    pub async fn waiting_approval(&self, id: Uuid) -> Result<Option<Approval>, StoreError> {
        Ok(self.get(id).await?.filter(|approval| self.is_waiting(approval)))
    }

    fn is_waiting(&self, approval: &Approval) -> bool {
        approval.decision.is_none() && self.now() < approval.expires_at
    }

    /// `signed` says who chose, and where. Returns it masked.
    pub async fn decide(&self, approval: Approval, choice: Choice, signed: Ruling) -> Result<Approval, RequestError> {
        let mut tx = Tx::default();
        let decided = self.add_decision(&mut tx, approval, choice, signed)?;
        self.commit(tx).await?;
        Ok(decided)
    }

    pub(crate) fn add_decision(
        &self,
        tx: &mut Tx,
        approval: Approval,
        choice: Choice,
        signed: Ruling,
    ) -> Result<Approval, RequestError> {
        if !self.is_waiting(&approval) {
            return Err(RequestError::Conflict("that approval has been decided, or has run out".into()));
        }
        let mask = &self.workspace().mask;
        let (verdict, ruling) = approvals::rule(&approval, choice, signed, mask).map_err(RequestError::Invalid)?;
        tx.unchanged(&approval);
        let decided = Approval { decision: Some(verdict), ruling: Some(ruling), ..approval };
        tx.put(&decided);
        Ok(decided.masked(mask))
    }

    /// It belongs to the agent whose tick waits, which for a delegate is its outermost caller.
    pub(crate) async fn incident_of_approval(&self, id: Uuid, session: Uuid) -> Result<Option<Incident>, StoreError> {
        let mut top = self.get::<Session>(session).await?;
        while let Some(parent) = top.as_ref().and_then(|session| session.parent) {
            top = self.get(parent).await?;
        }
        self.incident(top.as_ref().map_or("", |session| &session.agent), &IncidentKey::Approval(id)).await
    }

    /// Removes it and its incident, and tells the sinks in which it could be decided what became of it.
    pub(crate) async fn withdraw_approval(
        &self,
        tx: &mut Tx,
        id: Uuid,
        session: Uuid,
        outcome: &str,
    ) -> Result<(), StoreError> {
        tx.delete_by_id::<Approval>(id);
        let Some(mut incident) = self.incident_of_approval(id, session).await? else { return Ok(()) };
        tx.delete(&incident);
        let workspace = self.workspace();
        incident.to.retain(|name| {
            let has_links = workspace.settings.sinks.get(name).is_some_and(|sink| sink.links);
            has_links || sink_named(&workspace, name).is_some_and(|sink| sink.channel().is_some())
        });
        let notification = Notification {
            key: Some(incident.key.to_string()),
            session: Some(session),
            approval: Some(id),
            ..Notification::new(&incident.agent, NotificationKind::Settled, text::line(outcome, OUTCOME_BYTES))
        };
        self.enqueue(tx, &incident.to, id, &notification);
        Ok(())
    }
}
