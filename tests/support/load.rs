//! A busy workspace for the tests that kill real servers, and the checks that follow.

use std::sync::Arc;

use reqwest::Method;
use serde_json::json;
use tickd_actors::{
    ports::store::Store,
    records::{Entry, Note, Status, Step},
};
use uuid::Uuid;

use super::{
    Server, Site,
    audit::{self, Audit},
    mock::{Mock, bash, call},
};

pub struct Load {
    pub site: Site,
    pub agents: Vec<String>,
    pub accepted: Vec<Uuid>,
    _mock: Mock,
}

impl Load {
    /// Daemons under each policy tick every second. Each tick's command logs its session, which names its temp folder.
    pub async fn new(daemons: usize) -> Self {
        let mock = Mock::script(vec![
            bash("echo ${TMPDIR##*-} >> effects; sleep 0.1"),
            call("memory_write", json!({"content": "worked"})),
        ])
        .await;
        let (site, agents): (_, Vec<_>) = (Site::new(&mock), (0..daemons).map(|n| format!("d{n}")).collect());
        for (name, policy) in agents.iter().zip(["skip", "queue", "restart"].iter().cycle()) {
            let schedule =
                format!("{{interval: 1s, prompt: Go., conflict_policy: {policy}, max_queued: 2, wake_on_event: true}}");
            site.agent(
                name,
                &format!(
                    "schedule: {schedule}\ninbox: {{retry_delay: 1s}}\nmemory: {{auto_extract: \
                                       false, retrieval_limit: 0}}\nbudget: {{tokens_per_day: off}}"
                ),
            );
        }
        Self { site, agents, accepted: Vec::new(), _mock: mock }
    }

    /// An event or a trigger for some daemon. The server may be dying, so only a 2xx counts.
    pub async fn poke(&mut self, server: &Server, random: &mut fastrand::Rng) {
        let agent = &self.agents[random.usize(..self.agents.len())];
        let route = if random.u8(..4) == 0 { "daemon/trigger" } else { "inbox" };
        if let Ok(response) = server.request(Method::POST, &format!("/agents/{agent}/{route}")).send().await {
            let body: serde_json::Value = response.json().await.unwrap_or_default();
            self.accepted.extend(body["id"].as_str().map(|id| id.parse::<Uuid>().unwrap()));
        }
    }

    /// Returns what it found, in words.
    pub async fn audit(&self, store: Arc<dyn Store>) -> String {
        let audit = Audit::of(store).await;
        audit.everything(&self.agents, &self.accepted).await;
        let commands = audit::no_effect_twice(self.site.read("effects").lines());
        let steps: Vec<Step> = audit.all().await;
        let saved = steps
            .iter()
            .filter(|step| matches!(&step.entry, Entry::Result(result) if result.output == "Saved."))
            .count();
        assert_eq!(audit.all::<Note>().await.len(), saved, "a note was written twice, or without its result");
        let resumed = audit
            .sessions
            .iter()
            .filter(|session| session.crashes > 0 && session.status() == Status::Succeeded)
            .count();
        assert!(audit.sessions.iter().any(|session| session.crashes > 0), "no kill landed inside a tick");
        assert!(commands > 0 && !self.accepted.is_empty());
        format!(
            "{} sessions, {resumed} resumed to success, {commands} commands, {} events",
            audit.sessions.len(),
            self.accepted.len()
        )
    }
}
