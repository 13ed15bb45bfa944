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
    mock::{Answer, Mock, bash, call},
    until,
};
use crate::sources::web::rss;

const WATCHERS: [&str; 3] = ["lines", "folder", "feed"];

pub struct Load {
    pub site: Site,
    pub agents: Vec<String>,
    pub accepted: Vec<Uuid>,
    /// How many items each source has been given.
    items: usize,
    _mocks: [Mock; 2],
}

impl Load {
    /// Daemons under each policy tick every second. Each tick's command logs its session, which names its temp folder.
    /// It then waits for as long as there is a file `hold`.
    pub async fn new(daemons: usize) -> Self {
        let mock = Mock::script(vec![
            bash("echo ${TMPDIR##*-} >> effects; sleep 0.1; while [ -e hold ]; do sleep 0.1; done"),
            call("memory_write", json!({"content": "worked"})),
        ])
        .await;
        let (site, agents): (_, Vec<_>) = (Site::new(&mock), (0..daemons).map(|n| format!("d{n}")).collect());
        let lines = site.root.join("lines");
        let feed = Mock::new(move |_| {
            Answer::File("application/xml", rss(std::fs::read_to_string(&lines).unwrap().lines()).into())
        })
        .await;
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
        let kinds = [
            "command: cat lines",
            "files: drop/, settle: 0s, summary: '{name}'",
            &format!("feed: '{}', backlog: all", feed.url),
        ];
        for (name, source) in WATCHERS.into_iter().zip(kinds) {
            let sources = format!("sources: {{s: {{{source}, every: 1s}}}}\ninbox: {{parallel: 2, retry_delay: 1s}}");
            site.agent(name, &format!("{sources}\nbudget: {{tokens_per_day: off}}"));
        }
        site.write("lines", "").write("drop/.keep", "");
        Self { site, agents, accepted: Vec::new(), items: 0, _mocks: [mock, feed] }
    }

    /// An event or a trigger for some daemon, and now and then an item for each source. The server may be dying, so only a 2xx counts.
    pub async fn poke(&mut self, server: &Server, random: &mut fastrand::Rng) {
        if random.u8(..4) == 0 {
            self.site.replace("lines", String::from_iter((0..=self.items).map(|n| format!("{n}\n"))));
            self.site.replace(&format!("drop/{}", self.items), "a scan");
            self.items += 1;
        }
        let agent = &self.agents[random.usize(..self.agents.len())];
        let route = if random.u8(..4) == 0 { "daemon/trigger" } else { "inbox" };
        if let Ok(response) = server.request(Method::POST, &format!("/agents/{agent}/{route}")).send().await {
            let body: serde_json::Value = response.json().await.unwrap_or_default();
            self.accepted.extend(body["id"].as_str().map(|id| id.parse::<Uuid>().unwrap()));
        }
    }

    pub async fn wait_for_the_sources(&self, server: &Server) {
        for agent in WATCHERS {
            until("the source has caught up", async || {
                let mut count = 0;
                let mut cursor = String::new();
                loop {
                    let page = server.get(&format!("/agents/{agent}/inbox?limit=1000{cursor}")).await;
                    count += page["events"].as_array()?.len();
                    let Some(next) = page["nextCursor"].as_str() else { return (count >= self.items).then_some(()) };
                    cursor = format!("&cursor={next}");
                }
            })
            .await;
        }
    }

    /// Returns what it found, in words.
    pub async fn audit(&self, store: Arc<dyn Store>) -> String {
        let audit = Audit::of(store).await;
        audit.everything(&self.agents, &self.accepted).await;
        for agent in WATCHERS {
            assert_eq!(audit.counted_items(agent).await, self.items, "{agent}");
            audit.ticks_never_overlap(agent).await;
        }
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
        assert!(commands > 0 && !self.accepted.is_empty() && self.items > 0);
        format!(
            "{} sessions, {resumed} resumed to success, {commands} commands, {} events, {} items for each source",
            audit.sessions.len(),
            self.accepted.len(),
            self.items
        )
    }
}
