//! Strict stand-ins for Telegram and Slack, with one face for the tests. The makers' own packages check them.

mod slack;
mod telegram;

use std::sync::Arc;

use axum::Router;
use serde_json::Value;
use tickd_actors::util::watched::Watched;
use tokio::{net::TcpListener, task::JoinSet};

use super::{Site, until};

pub const ME: u32 = 42;
pub const STRANGER: u32 = 666;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Service {
    Telegram,
    Slack,
}

/// A message of the bot's, as it stands now.
#[derive(Clone, Debug)]
pub struct Post {
    pub id: usize,
    /// What it replies to, or the top of its thread.
    pub parent: Option<usize>,
    /// As a person reads it; for Slack's own markup, as it was sent.
    pub text: String,
    /// Labels with their data.
    pub buttons: Vec<(String, String)>,
    pub request: Value,
    pub at: std::time::Instant,
}

#[derive(Clone)]
enum Act {
    Say { id: usize, text: String, parent: Option<usize> },
    Command { id: usize, text: String },
    Tap { on: usize, data: String },
}

#[derive(Clone)]
struct Update {
    person: u32,
    act: Act,
    is_confirmed: bool,
}

#[derive(Default)]
pub struct Facts {
    pub posts: Vec<Post>,
    /// How often somebody has begun to listen.
    pub listeners: usize,
    /// A second one came while the first still listened.
    pub clashes: usize,
    /// This many posts are answered with "retry after 2 seconds".
    pub throttled: usize,
    /// Slack asks for a new connection.
    pub refresh: bool,
    /// What the real service would have refused.
    objections: Vec<String>,
    updates: Vec<Update>,
    last_id: usize,
    polling: usize,
}

impl Facts {
    fn new_id(&mut self) -> usize {
        self.last_id += 1;
        self.last_id
    }

    fn is_throttled(&mut self) -> bool {
        let is_throttled = self.throttled > 0;
        self.throttled = self.throttled.saturating_sub(1);
        is_throttled
    }

    fn post(&mut self, parent: Option<usize>, text: String, buttons: Vec<(String, String)>, request: Value) -> usize {
        let id = self.new_id();
        self.posts.push(Post { id, parent, text, buttons, request, at: std::time::Instant::now() });
        id
    }
}

type Shared = Arc<Watched<Facts>>;

pub struct Messenger {
    pub service: Service,
    pub url: String,
    pub facts: Shared,
    _tasks: JoinSet<()>,
}

/// JSON, or a form whose values may be JSON, as the makers' packages send.
fn fields_of(body: &[u8]) -> Value {
    serde_json::from_slice(body).unwrap_or_else(|_| {
        let field = |name: &str, value: &str| serde_json::from_str::<Value>(value).ok().filter(|_| name != "text");
        form_urlencoded::parse(body)
            .map(|(name, value)| (name.to_string(), field(&name, &value).unwrap_or(value.into())))
            .collect()
    })
}

impl Messenger {
    pub async fn start(service: Service) -> Self {
        let facts = Shared::default();
        let mut tasks = JoinSet::new();
        let router: Router = match service {
            Service::Telegram => telegram::routes(facts.clone()),
            Service::Slack => slack::routes(facts.clone(), &mut tasks).await,
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tasks.spawn(async { axum::serve(listener, router).await.unwrap() });
        Self { service, url, facts, _tasks: tasks }
    }

    /// The keys of a sink in which [`ME`] is heard.
    pub fn sink(&self, site: &mut Site) -> String {
        site.set("TG_TOKEN", telegram::TOKEN);
        site.set("SLACK_BOT", slack::BOT_TOKEN);
        site.set("SLACK_APP", slack::APP_TOKEN);
        let keys = match self.service {
            Service::Telegram => format!("format: telegram, token_env: TG_TOKEN, chat: {ME}, people: [{ME}]"),
            Service::Slack => {
                format!("format: slack, token_env: SLACK_BOT, app_token_env: SLACK_APP, channel: C1, people: [U{ME}]")
            }
        };
        format!("{keys}, url: '{}'", self.url)
    }

    fn act(&self, person: u32, act: impl FnOnce(usize) -> Act) -> usize {
        self.facts.update(|facts| {
            let id = facts.new_id();
            facts.updates.push(Update { person, act: act(id), is_confirmed: false });
            id
        })
    }

    pub fn say(&self, person: u32, text: &str) -> usize {
        self.act(person, |id| Act::Say { id, text: text.into(), parent: None })
    }

    pub fn reply(&self, person: u32, to: &Post, text: &str) -> usize {
        let parent = to.parent.filter(|_| self.service == Service::Slack).unwrap_or(to.id);
        self.act(person, |id| Act::Say { id, text: text.into(), parent: Some(parent) })
    }

    pub fn tap(&self, person: u32, on: &Post, label: &str) {
        let data =
            on.buttons.iter().find(|(own, _)| own == label).unwrap_or_else(|| panic!("no {label} on {on:?}")).1.clone();
        self.act(person, |_| Act::Tap { on: on.id, data });
    }

    /// Gives the answer.
    pub async fn command(&self, text: &str) -> String {
        let id = self.act(ME, |id| Act::Command { id, text: text.into() });
        self.find("it answers", |post| post.parent == Some(id)).await.text
    }

    /// As if tickd had died each time before it could say that it had heard.
    pub async fn repeat_everything(&self) {
        self.all_is_heard().await;
        self.forget_what_was_heard();
    }

    pub fn forget_what_was_heard(&self) {
        self.facts.update(|facts| facts.updates.iter_mut().for_each(|update| update.is_confirmed = false));
    }

    pub async fn all_is_heard(&self) {
        let is_heard = |facts: &Facts| facts.updates.iter().all(|update| update.is_confirmed);
        until("all is heard", async || self.facts.read(is_heard).then_some(())).await;
    }

    pub fn posts(&self) -> Vec<Post> {
        self.facts.read(|facts| {
            assert!(facts.objections.is_empty(), "{:?}: {:?}", self.service, facts.objections);
            facts.posts.clone()
        })
    }

    async fn find(&self, what: &str, is_it: impl Fn(&Post) -> bool) -> Post {
        until(what, async || self.posts().into_iter().rfind(&is_it)).await
    }

    /// The latest that holds this text, once there is one.
    pub async fn post(&self, text: &str) -> Post {
        self.find(&format!("{:?} shows `{text}`", self.service), |post| post.text.contains(text)).await
    }
}

impl Drop for Messenger {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.facts
                .read(|facts| facts.posts.iter().for_each(|post| eprintln!("post {}: {:.300}", post.id, post.text)));
        }
    }
}
