//! Reaching a person, and hearing from one.

mod chats;
mod deciding;
mod links;
mod mail;
mod posting;

use serde_json::{Value, json};

use crate::{
    approvals::question,
    support::{
        Site, assert_has,
        messenger::{ME, Messenger, STRANGER, Service},
        mock::{Mock, bash, call, say},
        until,
    },
    tools::outputs,
};

/// Its events wait for the next trigger.
const ON_TRIGGER: &str = "schedule: {interval: off, prompt: Do the job., wake_on_event: false}";
const ASKS: &str = "tools: {ask: [bash]}\napprovals: {to: [phone]}";

/// With the sink `phone`, to which `more` is added.
async fn site_with(service: Service, mock: &Mock, more: &str) -> (Site, Messenger) {
    let phone = Messenger::start(service).await;
    let mut site = Site::new(mock);
    let keys = phone.sink(&mut site);
    site.write("tickd.yaml", format!("sinks:\n  phone: {{{keys}, {more}}}\n"));
    (site, phone)
}

async fn in_both(test: impl AsyncFn(Service)) {
    tokio::join!(test(Service::Telegram), test(Service::Slack));
}

fn rulings(session: &Value) -> Vec<Value> {
    session["messages"].as_array().unwrap().iter().filter_map(|message| message.get("ruling").cloned()).collect()
}
