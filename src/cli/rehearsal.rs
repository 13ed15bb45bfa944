//! Where replays and evals run: on a store that is thrown away, so that they cannot touch the real one.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures_util::TryStreamExt;
use reqwest::Method;
use serde_json::json;
use tempfile::TempDir;
use tickd_actors::ledger::Tx;
use tickd_actors::records::{Entry, NewAttachment, Step, Usage};
use tickd_actors::util::watched::Watched;
use tickd_actors::{AtAGap, Handle, Replayed, Role, Tree};
use tickd_config::{Agent, Workspace};
use tokio_util::sync::CancellationToken;

use super::client::{Client, route};
use super::invocation::Invocation;
use crate::api::replies::{Recording, Rehearsal};
use crate::server::{self, Signals};
use crate::stores::Embedded;

const BILL_EVERY: Duration = Duration::from_secs(2);

pub struct Stage {
    pub agent: Arc<Agent>,
    handle: Handle,
    /// A call each.
    unbilled: Watched<Vec<Rehearsal>>,
    pub spent: Watched<Usage>,
    _tree: Tree,
    _scratch: TempDir,
}

/// Of a chat, only the first turn.
pub async fn recording(client: &Client, session: &str) -> Result<Recording> {
    let mut recording: Recording = client.get(&route(&["sessions", session, "recording"], &[])).await?;
    if let Some(second_input) =
        recording.steps.iter().skip(1).position(|step| matches!(step.entry, Entry::Input { .. }))
    {
        recording.steps.truncate(second_input + 1);
    }
    Ok(recording)
}

impl Stage {
    pub async fn set(invocation: &Invocation, workspace: Workspace, agent: &str) -> Result<Self> {
        let agent = workspace.find(agent).map_err(|why| anyhow!(why))?.clone();
        let scratch = tempfile::tempdir()?;
        let store = Arc::new(Embedded::open(&scratch.path().join("scratch"))?);
        let handle = server::wire(workspace, store, Role::Offline, invocation.private.clone());
        let tree = handle.start(Vec::new()).await.map_err(|why| anyhow!(why))?;
        Ok(Self {
            agent,
            handle,
            unbilled: Watched::default(),
            spent: Watched::default(),
            _tree: tree,
            _scratch: scratch,
        })
    }

    pub fn workspace(&self) -> Arc<Workspace> {
        self.handle.workspace()
    }

    pub fn model(&self) -> Option<String> {
        self.agent.model().map(|options| options.primary.to_string())
    }

    /// Those that the real store still has.
    pub async fn borrow_attachments(&self, client: &Client, steps: &[Step]) -> Result<()> {
        let attached = steps.iter().flat_map(|step| match &step.entry {
            Entry::Prompt { attachments, .. } => &attachments[..],
            Entry::Result(result) => &result.attachments,
            _ => &[],
        });
        for attachment in attached {
            let Ok(chunks) = client.open(Method::GET, &route(&["attachments", &attachment.id], &[]), None, None).await
            else {
                continue;
            };
            let file = NewAttachment::new(&attachment.name, &chunks.try_collect::<Vec<_>>().await?.concat());
            let mut tx = Tx::default();
            tx.put(&file.map_err(|why| anyhow!(why))?.blob);
            self.handle.ledger().commit(tx).await?;
        }
        Ok(())
    }

    pub async fn replay(&self, recording: &Recording, at_a_gap: AtAGap) -> Result<Replayed, String> {
        let count = |step: &Step| match &step.entry {
            Entry::Reply(reply) => self.spend(reply.model.clone(), reply.usage),
            Entry::Compacted { usage, .. } | Entry::Unanswered { usage: Some(usage), .. } => {
                self.spend(self.model().unwrap_or_default(), *usage)
            }
            _ => {}
        };
        self.handle.replay(&self.agent, &recording.session, &recording.steps, at_a_gap, &count).await
    }

    pub fn spend(&self, model: String, usage: Usage) {
        if usage.tokens() > 0 {
            self.spent.update(|spent| *spent = *spent + usage);
            self.unbilled.update(|all| all.push(Rehearsal { agent: self.agent.name.clone(), model, usage }));
        }
    }

    /// Does the work, and bills its calls as it goes, so that even a kill loses only the last few.
    pub async fn billing<T>(&self, invocation: &Invocation, work: impl Future<Output = T>) -> Result<T> {
        let mut signals = Signals::listen()?;
        let has_ended = CancellationToken::new();
        let work = async {
            let _tells = has_ended.drop_guard_ref();
            tokio::select! {
                done = work => Ok(done),
                () = signals.next() => Err(anyhow!("it was interrupted")),
            }
        };
        let bill = async {
            while tokio::time::timeout(BILL_EVERY, has_ended.cancelled()).await.is_err() {
                let _ = self.bill(invocation).await;
            }
            if let Err(error) = self.bill(invocation).await {
                eprintln!(
                    "warning: what this has spent is not in the bill: {}",
                    crate::logging::masked(&format!("{error:#}"))
                );
            }
        };
        tokio::join!(work, bill).0
    }

    /// Where there is a store.
    async fn bill(&self, invocation: &Invocation) -> Result<()> {
        if self.unbilled.read(Vec::is_empty) {
            return Ok(());
        }
        let Some(client) = Client::if_ever_run(invocation, &self.workspace()).await? else { return Ok(()) };
        while let Some(call) = self.unbilled.read(|all| all.first().map(|call| json!(call))) {
            client.post::<Rehearsal>("/costs/rehearsals", Some(call)).await?;
            self.unbilled.update(|all| all.remove(0));
        }
        client.close().await;
        Ok(())
    }
}
