//! Approvals and questions, in a chat and at a terminal.

use super::*;
use crate::support::postgres::Postgres;

#[tokio::test]
async fn a_tap_after_a_kill_approves_once_and_a_strangers_does_nothing() {
    in_both(async |service| {
        let mock = Mock::script(vec![bash("echo one >> log\necho '<b> @all *two*' >> log")]).await;
        let (site, phone) = site_with(service, &mock, "").await;
        let server = site.agent("a", ASKS).start().await;
        let id = server.trigger("a").await;
        let asked = phone.post("a wants to run bash").await;
        assert_has(&asked.text, "command:\n  echo one >> log\n  echo '<b> @all *two*' >> log\n");
        assert_has(&asked.text, "It ran for a trigger.");
        phone.tap(STRANGER, &asked, "Approve");
        phone.say(STRANGER, "Hello");
        phone.all_is_heard().await;
        assert_has(server.log(), "666 to its `people`");
        until("it is stored", async || {
            (server.get("/alerts").await["alerts"][0]["deliveries"][0]["status"] == "delivered").then_some(())
        })
        .await;
        assert_eq!(mock.model_requests().len(), 1);
        server.kill().await;

        phone.tap(ME, &asked, "Approve");
        phone.tap(ME, &asked, "Deny");
        let server = site.start().await;
        let ruling = rulings(&server.ended(&id).await).remove(0);
        assert_has(&ruling["by"], "42)");
        assert_eq!(ruling["via"], "phone");
        let settled = phone.post("Approved by Somebody").await;
        assert!(settled.id == asked.id && settled.buttons.is_empty());
        assert_eq!(site.read("log"), "one\n<b> @all *two*\n");
    })
    .await;
}

#[tokio::test]
async fn a_reply_denies_with_a_reason_or_edits_and_a_vague_one_decides_nothing() {
    in_both(async |service| {
        let mock = Mock::script(vec![bash("echo first > log"), bash("echo second > log")]).await;
        let (site, phone) = site_with(service, &mock, "").await;
        let server = site.agent("a", ASKS).start().await;
        let id = server.trigger("a").await;
        let first = phone.post("echo first").await;
        phone.reply(ME, &first, "looks fine I guess");
        phone.post("That decided nothing").await;
        phone.reply(ME, &first, "Deny: not on a Friday");
        phone.reply(ME, &phone.post("echo second").await, "edit command: echo mine > log && true");
        let session = server.ended(&id).await;
        assert_has(&mock.model_requests()[1].text, "Their reason: not on a Friday");
        assert_eq!(rulings(&session)[1]["arguments"], json!({"command": "echo mine > log && true"}));
        assert_has(outputs(&session)[1], "A person changed the arguments");
        assert_eq!(site.read("log"), "mine\n");
    })
    .await;
}

#[tokio::test]
async fn a_long_call_has_no_approve_button_and_its_message_says_what_became_of_it() {
    in_both(async |service| {
        let mock = Mock::script(vec![bash(&"echo long; ".repeat(400)), bash("echo short")]).await;
        let (site, phone) = site_with(service, &mock, "").await;
        let server = site.agent("a", &format!("{ASKS}\nlimits: {{approval_timeout: 8s}}")).start().await;
        server.trigger("a").await;
        let long = phone.post("too long to show whole").await;
        assert_eq!(Vec::from_iter(long.buttons.iter().map(|(label, _)| label)), ["Deny"]);
        site.ok(&["deny", question(&server).await["id"].as_str().unwrap(), "too", "long"]).await;
        assert_eq!(phone.post("Denied by the operator through the API: too long").await.id, long.id);
        assert!(phone.post("has expired").await.buttons.is_empty());
    })
    .await;
}

#[tokio::test]
async fn a_question_waits_without_a_place_and_takes_a_choice_or_words() {
    in_both(async |service| {
        let choices = json!({"question": "Which colour?", "choices": ["Red", "Blue", "Green"]});
        let asks = [choices, json!({"question": "Why?"}), json!({"question": "Sure?"})];
        let mock = Mock::script(asks.map(|asked| call("ask_person", asked)).into()).await;
        let (site, phone) = site_with(service, &mock, "").await;
        site.write("tickd.yaml", site.read("tickd.yaml") + "max_concurrent_ticks: 1");
        let server =
            site.agent("a", "tools: {allow: [ask_person]}\nalerts: {to: [phone]}").agent("b", "").start().await;
        let id = server.trigger("a").await;
        let first = phone.post("Which colour?").await;
        assert_has(outputs(&server.tick("b").await)[0], "ask_person is not a tool");
        phone.tap(ME, &first, "Blue");
        phone.reply(ME, &phone.post("Why?").await, "It is calm.");
        phone.post("Sure?").await;
        server.kill().await;
        let server = site.start().await;
        let last = question(&server).await["id"].as_str().unwrap().to_owned();
        assert_has(site.run(&["approve", &last]).await.err, "that is a question");
        site.ok(&["answer", &last, "Quite", "sure"]).await;
        let answers = ["Blue", "It is calm.", "Quite sure"].map(|answer| format!("They answered: {answer}"));
        assert_eq!(outputs(&server.ended(&id).await), answers);
    })
    .await;
}

#[tokio::test]
async fn edited_arguments_are_validated_run_and_recorded() {
    let mock = Mock::script(vec![bash("echo theirs >> log\necho kept >> log")]).await;
    let mut site = Site::new(&mock);
    let server = site.agent("a", "tools: {ask: [bash]}").start().await;
    let id = server.trigger("a").await;
    let waiting = question(&server).await["id"].as_str().unwrap().to_owned();
    for (arguments, why) in
        [(json!({"command": 7}), "do not fit"), (json!({"comand": "ls"}), "no argument"), (json!([]), "object")]
    {
        let (status, body) =
            server.post(&format!("/approvals/{waiting}"), json!({"decision": "approve", "arguments": arguments})).await;
        assert_eq!(status, 400);
        assert_has(body, why);
    }
    site.set("EDITOR", "truncate -s 0");
    assert_has(site.run(&["approve", &waiting, "--edit"]).await.err, "nothing was decided");
    site.set("VISUAL", "sed -i s/theirs/mine/");
    site.ok(&["approve", &waiting, "--edit"]).await;
    assert_has(&rulings(&server.ended(&id).await)[0]["arguments"], "echo mine");
    assert_eq!(site.read("log"), "mine\nkept\n");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL's programs"]
async fn of_two_servers_on_postgres_one_listens_and_the_other_takes_over() {
    in_both(async |service| {
        let database = Postgres::start();
        let mock = Mock::script(vec![bash("echo ran >> log")]).await;
        let (mut site, phone) = site_with(service, &mock, "").await;
        site.set("TICKD_STORE", &database.url());
        site.agent("a", ASKS);
        let mut servers = vec![site.start().await, site.start().await];
        for round in 1..=2 {
            let asked_before = phone.posts().iter().filter(|post| post.text.contains("echo ran")).count();
            assert_has(phone.command("run a").await, "a is running");
            let asked = until("it asks", async || {
                phone.posts().into_iter().filter(|post| post.text.contains("echo ran")).nth(asked_before)
            });
            let asked = asked.await;
            let id = question(&servers[1]).await["sessionId"].as_str().unwrap().to_owned();
            phone.repeat_everything().await;
            servers.remove(0).kill().await;
            phone.tap(ME, &asked, "Approve");
            assert_eq!(servers[0].ended(&id).await["status"], "succeeded");
            assert_eq!(site.read("log"), "ran\n".repeat(round));
            servers.push(site.start().await);
        }
        assert_eq!(servers[0].list("/sessions", "sessions").await.len(), 2);
    })
    .await;
}
