//! Calls that wait for a person.

use uuid::Uuid;

use super::{Ledger, Page, Paging, Tx};
use crate::{
    ports::store::{Change, Scan, StoreError},
    records::{Approval, IncidentKey, Kind, RequestError, Verdict, keys},
};

impl Tx {
    /// Removes the question and its incident, which is that of the agent `alerted`. There is nothing to announce.
    pub(crate) fn withdraw_approval(&mut self, id: Uuid, alerted: &str) {
        self.change(Change::Delete(Kind::Approval, id.to_string()));
        self.change(Change::Delete(Kind::Incident, keys::incident(alerted, IncidentKey::Approval(id))));
    }
}

impl Ledger {
    /// Masked.
    pub async fn waiting_approvals(&self, paging: Paging) -> Result<Page<Approval>, StoreError> {
        let page = self.page::<Approval>(paging.of(Scan::ids("", 0))).await?;
        let workspace = self.workspace();
        let waiting = page.records.into_iter().filter(|approval| approval.decision.is_none());
        Ok(Page { records: waiting.map(|approval| approval.masked(&workspace.mask)).collect(), next: page.next })
    }

    /// Returns it masked.
    pub async fn decide(&self, mut approval: Approval, verdict: Verdict) -> Result<Approval, RequestError> {
        if approval.decision.is_some() || approval.expires_at <= self.now() {
            return Err(RequestError::Conflict("that approval has been decided, or has run out".into()));
        }
        let mut tx = Tx::default();
        tx.unchanged(&approval);
        approval.decision = Some(verdict);
        tx.put(&approval);
        self.commit(tx).await?;
        Ok(approval.masked(&self.workspace().mask))
    }
}
