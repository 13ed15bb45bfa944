//! Where replays and evals run: on a store that is thrown away, so that they cannot touch the real one.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use futures_util::TryStreamExt;
use reqwest::Method;
use serde_json::json;
use tempfile::TempDir;
use tickd_actors::ledger::Tx;
use tickd_actors::records::{Entry, NewAttachment, Step, Usage};
use tickd_actors::rules::journal;
use tickd_actors::util::watched::Watched;
use tickd_actors::{AtAGap, Handle, Replayed, Role, Tree};
use tickd_config::{Agent, Workspace};

use super::client::{Client, route};
use super::invocation::Invocation;
use crate::api::replies::{Recording, Rehearsal};
use crate::server;
use crate::stores::Embedded;

pub struct Stage {
    pub agent: Arc<Agent>,
    handle: Handle,
    /// By model.
    spent: Watched<BTreeMap<String, Usage>>,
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
        Ok(Self { agent, handle, spent: Watched::default(), _tree: tree, _scratch: scratch })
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
        let replayed = self.handle.replay(&self.agent, &recording.session, &recording.steps, at_a_gap).await?;
        for call in replayed.steps.chunk_by(|_, next| !matches!(next.entry, Entry::Calling { .. })) {
            let answered_by = journal::rounds(call).first().map(|round| round.reply.model.clone());
            self.spend(answered_by.or(self.model()).unwrap_or_default(), journal::usage(call));
        }
        Ok(replayed)
    }

    pub fn spend(&self, model: String, usage: Usage) {
        self.spent.update(|all| {
            let sum = all.entry(model).or_default();
            *sum = *sum + usage;
        });
    }

    /// Where there is a store. The work is done by now, so a failure is only a warning.
    pub async fn bill(&self, invocation: &Invocation) {
        let send = async {
            let Some(client) = Client::if_ever_run(invocation, &self.workspace()).await? else { return Ok(()) };
            for (model, usage) in self.spent.get().into_iter().filter(|(_, usage)| usage.tokens() > 0) {
                let line = Rehearsal { agent: self.agent.name.clone(), model, usage };
                client.post::<Rehearsal>("/costs/rehearsals", Some(json!(line))).await?;
            }
            client.close().await;
            anyhow::Ok(())
        };
        if let Err(error) = send.await {
            eprintln!(
                "warning: what this has spent is not in the bill: {}",
                crate::logging::masked(&format!("{error:#}"))
            );
        }
    }
}
