//! The output of commands that have no result: those that still run, and those that were cut off.

use uuid::Uuid;

use super::{Ledger, Tx};
use crate::{
    ports::store::{Scan, StoreError},
    records::{Entry, Printout, Step, keys},
    util::text,
};

const SHOWN_BYTES: usize = 16_000;

impl Ledger {
    pub async fn printouts(&self, session: Uuid) -> Result<Vec<Printout>, StoreError> {
        self.all(Scan::ids(keys::steps_of(session), 100)).await
    }

    /// `began` is the command's mark in its journal.
    pub(crate) fn printout(&self, began: &Step, command: Option<&str>, printed: &str) -> Printout {
        let workspace = self.workspace();
        let shown = |text| text::cut(&workspace.mask.text(text), SHOWN_BYTES);
        Printout { session: began.session, step: began.index, command: command.map(shown), text: shown(printed) }
    }

    /// For a journal that ends in a command which was killed, having `printed` this.
    pub(crate) async fn keep_last_words(
        &self,
        tx: &mut Tx,
        steps: &[Step],
        printed: Option<&str>,
    ) -> Result<(), StoreError> {
        let began = steps.last().filter(|step| matches!(step.entry, Entry::Began(_)));
        if let Some((began, printed)) = began.zip(printed) {
            let earlier = self.get::<Printout>(keys::step(began.session, began.index)).await?;
            tx.put(&self.printout(began, earlier.and_then(|earlier| earlier.command).as_deref(), printed));
        }
        Ok(())
    }
}
