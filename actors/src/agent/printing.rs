//! Showing what a command prints while it runs.

use std::{pin::pin, time::Duration};

use futures_util::future::{Either, select};

use super::run::Run;
use crate::{ledger::Tx, ports::Interrupt, records::Printout};

/// Most commands are over by then, and cost no commit.
const FIRST_SHOWN: Duration = Duration::from_millis(300);
const SHOW_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Finished<T> {
    pub result: T,
    /// To commit with the result, which takes the printout's place.
    pub with: Tx,
}

impl Run<'_> {
    /// The journal's last step is the mark of what `work` does. `command` is given if the journal does not hold it.
    pub(super) async fn showing_output<T>(
        &self,
        command: Option<&str>,
        work: impl Future<Output = T>,
    ) -> Result<Finished<T>, Interrupt> {
        let mut shown = None;
        let result = match select(pin!(work), pin!(self.keep_showing(command, &mut shown))).await {
            Either::Left((result, _)) => result,
            Either::Right((fault, _)) => return Err(fault),
        };
        let mut with = Tx::default();
        if let Some(printout) = &shown {
            with.delete(printout);
        }
        Ok(Finished { result, with })
    }

    async fn keep_showing(&self, command: Option<&str>, shown: &mut Option<Printout>) -> Interrupt {
        let Some(began) = self.steps.last() else { return Interrupt::Crash("a command has no mark".into()) };
        let mut wait = FIRST_SHOWN;
        loop {
            tokio::time::sleep(std::mem::replace(&mut wait, SHOW_EVERY)).await;
            let Some(printed) = self.needs().host.printed(self.assignment.context.scope) else { continue };
            let printout = self.ledger().printout(began, command, &printed);
            let is_news =
                shown.as_ref().map_or(command.is_some() || !printed.is_empty(), |old| old.text != printout.text);
            if is_news {
                let mut tx = Tx::default();
                tx.put(shown.insert(printout));
                if let Err(fault) = self.keep_beside(tx).await {
                    return fault;
                }
            }
        }
    }
}
