//! Replies, messages and commands.

use super::*;
use crate::support::mock::{Answer, Request};

/// A tick gives a report of two parts, and a chat repeats what it was told.
fn echo(request: &Request) -> Answer {
    let last = request.messages().last().unwrap().to_string();
    match last.split_once("say-") {
        Some((_, rest)) => say(&format!("heard-{}", &rest[..1])),
        None => say(&format!("Disk is full.\n{}The end.", "Details follow.\n".repeat(300))),
    }
}

#[tokio::test]
async fn a_reply_to_any_part_of_a_result_is_one_chat_that_knows_the_tick_and_answers_each_in_order_once() {
    in_both(async |service| {
        let mock = Mock::new(echo).await;
        let (site, phone) = site_with(service, &mock, "").await;
        let server = site.agent("a", &format!("{ON_TRIGGER}\ndeliver: {{to: [phone]}}")).start().await;
        site.ok(&["send", "a", "db1 is at 97%"]).await;
        let tick = server.tick("a").await;
        let last = phone.post("The end.").await;
        let first = phone.post("Disk is full.").await;
        until("it is stored", async || {
            (server.ended(tick["id"].as_str().unwrap()).await["deliveries"][1]["status"] == "delivered").then_some(())
        })
        .await;
        let asked =
            [phone.reply(ME, &first, "say-1"), phone.reply(ME, &last, "say-2"), phone.reply(ME, &first, "say-3")];
        let third = phone.post("heard-3").await;
        assert_eq!(third.parent, Some(if service == Service::Slack { first.id } else { asked[2] }));
        assert_has(&mock.model_requests()[1].text, "db1 is at 97%");
        assert_has(&mock.model_requests()[3].text, "heard-1");
        let chats = server.list("/sessions?mode=chat", "sessions").await;
        assert_eq!(chats.len(), 1);
        assert_has(&server.ended(chats[0]["id"].as_str().unwrap()).await["exposure"], "db1 is at 97%");
        assert_eq!(server.ended(tick["id"].as_str().unwrap()).await["messages"], tick["messages"]);

        phone.repeat_everything().await;
        server.kill().await;
        let _server = site.start().await;
        phone.reply(ME, &third, "say-4");
        phone.post("heard-4").await;
        let mut answers = Vec::from_iter(phone.posts().into_iter().skip(2).map(|post| post.text));
        // The kill may have come between a post and its record.
        answers.dedup();
        assert_eq!(answers, ["heard-1", "heard-2", "heard-3", "heard-4"]);
        assert_eq!(mock.model_requests().len(), 5);
    })
    .await;
}

#[tokio::test]
async fn other_messages_go_to_the_sinks_agent_also_after_a_new_connection() {
    in_both(async |service| {
        let mock = Mock::new(echo).await;
        let (site, phone) = site_with(service, &mock, "agent: aide").await;
        let _server = site.agent("aide", "").start().await;
        phone.say(ME, "say-1");
        let first = phone.post("heard-1").await;
        phone.facts.update(|facts| facts.refresh = true);
        phone.say(STRANGER, "say-9");
        phone.reply(ME, &first, "say-2");
        phone.post("heard-2").await;
        let requests = mock.model_requests();
        assert!(requests.len() == 2 && requests[1].is_from("aide") && requests[1].turn() == 1);
    })
    .await;
}

#[tokio::test]
async fn commands_need_no_model_act_once_and_reach_only_the_sinks_own_daemons() {
    in_both(async |service| {
        let mock = Mock::script(vec![]).await;
        let (site, phone) = site_with(service, &mock, "").await;
        site.write(
            "agents/job.yaml",
            "name: job\ntype: daemon\ncommand: echo ran >> log\nschedule: {interval: off}\nalerts: {to: [phone]}",
        );
        let server = site.agent("private", "").start().await;
        assert_has(phone.command("run private").await, "daemons: job");
        assert_has(phone.command("run job").await, "job is running");
        until("it has run", async || server.list("/sessions?status=succeeded", "sessions").await.pop()).await;
        assert_has(phone.command("pause").await, "Paused job");
        assert_has(phone.command("status").await, "job: paused; last succeeded");
        assert_has(phone.command("unpause JOB").await, "Unpaused job");
        phone.repeat_everything().await;
        phone.all_is_heard().await;
        assert_has(phone.command("status").await, "job: active");
        assert_eq!((site.read("log").as_str(), phone.posts().len()), ("ran\n", 6));
        assert!(mock.model_requests().is_empty());
    })
    .await;
}

#[tokio::test]
async fn ask_from_begins_a_chat_that_knows_a_session() {
    let mock = Mock::new(echo).await;
    let site = Site::new(&mock);
    let server = site.agent("a", "").start().await;
    let tick = server.tick("a").await;
    assert_eq!(site.ok(&["ask", "a", "--from", tick["id"].as_str().unwrap(), "say-1"]).await, "heard-1\n");
    assert_has(&mock.model_requests()[1].text, "Disk is full.");
}

#[tokio::test]
async fn sinks_that_share_a_token_share_a_connection_and_a_rehearsal_opens_none() {
    in_both(async |service| {
        let mock = Mock::script(vec![]).await;
        let (site, phone) = site_with(service, &mock, "").await;
        let first = site.read("tickd.yaml");
        site.write("tickd.yaml", first.clone() + &first.replace("sinks:\n  phone", "  second"));
        site.agent("a", "deliver: {to: [phone]}");
        assert_has(site.ok(&["check", "--live"]).await, "ok: sink second");
        site.ok(&["daemon", "a", "--dry-run"]).await;
        assert_eq!((phone.posts().len(), phone.facts.read(|facts| facts.listeners)), (1, 0));
        let _server = site.start().await;
        phone.command("status").await;
        assert_eq!(phone.facts.read(|facts| (facts.listeners, facts.clashes)), (1, 0));
    })
    .await;
}

#[tokio::test]
async fn a_wrong_token_is_an_incident_that_does_not_show_the_token() {
    let mock = Mock::script(vec![]).await;
    let (mut site, _phone) = site_with(Service::Telegram, &mock, "").await;
    site.set("TG_TOKEN", "7001:wrong-made-up-token");
    let server = site.agent("a", "").start().await;
    let alert = until("it is raised", async || server.list("/alerts?open=true", "alerts").await.pop()).await;
    assert_has(&alert["message"], "check the token");
    assert_eq!(alert["key"], "source_down:phone");
    assert!(!server.log().contains("wrong-made-up"));
}

#[tokio::test]
async fn a_chat_that_waits_for_its_person_takes_their_next_message_or_says_why_not() {
    let mock = Mock::script(vec![call("ask_person", json!({"question": "Which host?"})), bash("touch ran")]).await;
    let (site, phone) = site_with(Service::Slack, &mock, "agent: aide").await;
    let server = site.agent("aide", "tools: {allow: [ask_person], ask: [bash]}").start().await;
    phone.say(ME, "Look at a disk");
    let in_thread = phone.post("aide asks: Which host?").await;
    phone.reply(ME, &in_thread, "db1");
    phone.post("in the main chat").await;
    phone.reply(ME, &in_thread, "hello?");
    phone.post("That waits until").await;
    phone.reply(ME, &in_thread, "deny not that");
    phone.reply(ME, &phone.post("Denied by").await, "deny again");
    phone.post("has been decided").await;
    let chat = server.list("/sessions?mode=chat", "sessions").await.pop().unwrap();
    assert_eq!(outputs(&server.ended(chat["id"].as_str().unwrap()).await)[0], "They answered: db1");
    assert!(!site.root.join("ran").exists());
}
