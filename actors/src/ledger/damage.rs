//! A record that cannot be read is set aside and reported, so that whatever needs its neighbours goes on.

use futures_util::future::BoxFuture;

use super::{Ledger, Tx};
use crate::{
    ports::store::{Change, StoreError},
    records::{Damaged, InboxLoad, IncidentKey, Kind, WORKSPACE, keys},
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
            let owner = damaged.agent().filter(|agent| workspace.agent(agent).is_some());
            let mut tx = Tx::default();
            tx.insert(&damaged).change(Change::Delete(kind, id.into()));
            if let Some(step) = damaged.stand_in() {
                tx.put(&step);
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
