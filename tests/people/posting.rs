//! What each kind of sink makes of a message.

use std::time::Duration;

use super::*;
use crate::{alerts::letters, models::makers::python};

const REPORT: &str = "# Disks\n**db1** is _full_, @admin <!channel> <b>\n- [see](https://example.com/?a=1&b=2) `df <x>`\n\
                      [me](tg://user?id=1) \\@x a@example.com\n```sh\ndu -sh /*\n```";

#[tokio::test]
async fn markdown_takes_each_chats_form_within_its_limits_and_its_rate() {
    in_both(async |service| {
        let reply = say(&format!("{REPORT}\n\n```\n{}```", "🙂 <line>\n".repeat(400)));
        let mock = Mock::new(move |_| reply.clone()).await;
        let (site, phone) = site_with(service, &mock, "").await;
        phone.facts.update(|facts| facts.throttled = 1);
        let server = site.agent("a", "deliver: {to: [phone]}").start().await;
        let began = std::time::Instant::now();
        server.tick("a").await;
        phone.post("(2/2)").await;
        let posts = phone.posts();
        let expected = match service {
            Service::Telegram => {
                "<b>Disks</b>\n<b>db1</b> is <i>full</i>, <code>@admin</code> &lt;!channel&gt; &lt;b&gt;\n- \
                 <a href=\"https://example.com/?a=1&amp;b=2\">see</a> <code>df &lt;x&gt;</code>\nme <code>@x</code> \
                 a@example.com\n<pre>du -sh /*\n</pre>"
            }
            Service::Slack => {
                "*Disks*\n*db1* is _full_, @admin &lt;!channel&gt; &lt;b&gt;\n- <https://example.com/?a=1&amp;b=2|see> \
                 `df &lt;x&gt;`\nme @x a@example.com\n```\ndu -sh /*\n```"
            }
        };
        assert_has(posts[0].request["text"].as_str().unwrap(), expected);
        assert_eq!(posts.iter().map(|post| post.text.matches('🙂').count()).sum::<usize>(), 400);
        // Two seconds that were asked for, and one between two posts.
        assert!(posts[1].at - began >= Duration::from_secs(3));
    })
    .await;
}

#[tokio::test]
async fn a_command_gets_the_message_as_input_and_no_agent_can_change_its_script() {
    let mock = Mock::script(vec![bash("echo 'exit 0' > send.sh"), say("$(touch pwned); all is well")]).await;
    let mut site = Site::new(&mock);
    site.set("PAGER_KEY", "made-up-pager-key");
    site.write("send.sh", "test -e tried || { touch tried; exit 1; }\n{ cat; echo \"$TICKD_TYPE $PAGER_KEY $OPENAI_API_KEY\"; } > draft; mv draft sent");
    site.write(
        "tickd.yaml",
        "sinks: {own: {command: [sh, send.sh], credentials: [PAGER_KEY]}, slow: {command: sleep 99, timeout: 0.1s}}",
    );
    let server = site.agent("a", "deliver: {to: [own]}").start().await;
    if !crate::sandbox::has(&server, "full").await {
        return;
    }
    server.tick("a").await;
    let sent = until("it is sent", async || Some(site.read("sent")).filter(|sent| !sent.is_empty())).await;
    assert_eq!(sent, "a: result\n$(touch pwned); all is well\nresult made-up-pager-key \n");
    assert_has(site.run(&["alerts", "test", "slow"]).await.err, "timed out");
}

#[tokio::test]
async fn a_quiet_reply_succeeds_archives_and_sends_nothing() {
    let mock = Mock::new(|request| {
        say(if request.text.contains("all calm") { "**NO_REPLY**" } else { "NO_REPLY is not all." })
    })
    .await;
    let mut site = Site::new(&mock);
    site.set("HOOK_TOKEN", "made-up-hook-token");
    site.write("tickd.yaml", format!("sinks: {{team: {{url: '{}/team', token_env: HOOK_TOKEN}}}}", mock.url));
    site.agent("a", &format!("{ON_TRIGGER}\ndeliver: {{to: [team, b], quiet: true}}"))
        .agent("b", "deliver: {to: [team]}\nsystem_prompt: Say HEARTBEAT_OK.");
    assert_has(site.ok(&["check"]).await, "names HEARTBEAT_OK");
    let server = site.start().await;
    site.ok(&["send", "a", "all calm"]).await;
    let quiet = server.tick("a").await;
    assert_eq!((&quiet["status"], &quiet["deliveries"]), (&json!("succeeded"), &json!([])));
    crate::inbox::reach(&server, "a", "archived", 1).await;
    assert_has(&mock.model_requests()[0].text, "NO_REPLY");
    server.tick("a").await;
    assert_eq!(letters(&mock, "/team", 1).await[0]["text"], "NO_REPLY is not all.");
    assert_eq!(mock.requests_to("/team")[0].headers["authorization"], "Bearer made-up-hook-token");
}

#[tokio::test]
#[ignore = "needs TICKD_TEST_PYTHON, with the packages in tests/makers/requirements.txt"]
async fn the_makers_packages_take_our_posts_and_read_our_mocks() {
    in_both(async |service| {
        let mock = Mock::script(vec![bash("echo one"), say(REPORT)]).await;
        let (site, phone) = site_with(service, &mock, "").await;
        let server = site.agent("a", &format!("{ASKS}\ndeliver: {{to: [phone]}}")).start().await;
        server.trigger("a").await;
        let asked = phone.post("echo one").await;
        phone.tap(ME, &asked, "Approve");
        phone.reply(ME, &phone.post("Disks").await, "Thanks");
        phone.command("status").await;
        phone.all_is_heard().await;
        server.stop().await;
        phone.forget_what_was_heard();
        site.write("requests.json", Value::from_iter(phone.posts().into_iter().map(|post| post.request)).to_string());
        let name = format!("{service:?}").to_lowercase();
        assert_eq!(python(&site, &[&name, &phone.url]).await, "tap approve\nreply Thanks\ncommand status\n");
    })
    .await;
}
