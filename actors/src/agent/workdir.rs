//! An agent's own folder: it is opened before the first thing that needs it, and a clone's commits are taken out at
//! the end.

use super::run::Run;
use crate::{
    ports::Interrupt,
    records::{Entry, Failure, Reason},
    rules::journal,
};

impl Run<'_> {
    fn has_cloned(&self) -> bool {
        journal::turn(&self.steps).iter().any(|step| matches!(step.entry, Entry::Cloned { .. }))
    }

    fn has_published(&self) -> bool {
        journal::turn(&self.steps).iter().any(|step| matches!(step.entry, Entry::Published { .. }))
    }

    pub(super) async fn open_workdir(&mut self) -> Result<(), Interrupt> {
        let has_cloned = self.has_cloned();
        if self.agent.workdir.is_none() && !has_cloned || self.has_published() {
            return Ok(());
        }
        let opened = self.needs().host.open_workdir(&self.assignment.context, has_cloned).await;
        let commit = opened.map_err(|why| self.failure(Reason::Workdir, "its `workdir` cannot be used", &why))?;
        match commit {
            Some(commit) if !has_cloned => self.push(Entry::Cloned { commit }),
            _ => Ok(()),
        }
    }

    /// For a session that has done its work.
    pub(super) async fn publish(&mut self) -> Result<(), Interrupt> {
        if !self.has_cloned() || self.has_published() {
            return Ok(());
        }
        self.keep().await?;
        self.open_workdir().await?;
        let published = self.needs().host.publish(&self.assignment.context).await;
        let lost = |why: String| self.failure(Reason::Unpublished, "its commits are still in its clone", &why);
        let publication = published.map_err(lost)?;
        let report = self.ledger().workspace().mask.text(&publication.report).into();
        self.append(Entry::Published { report }).await?;
        if publication.is_spent {
            self.give_up_clone().await;
        }
        Ok(())
    }

    pub(super) async fn give_up_clone(&self) {
        if self.has_cloned() {
            self.needs().host.give_up_clone(&self.assignment.context).await;
        }
    }

    fn failure(&self, reason: Reason, what: &str, why: &str) -> Failure {
        Failure::new(reason, format!("{what}: {}", self.ledger().workspace().mask.text(why)))
    }
}
