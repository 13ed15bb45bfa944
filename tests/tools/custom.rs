//! `custom_tools`, and which secrets reach which command.

use serde_json::json;

use super::{FAILS, WORKS, assert_cases, outputs, playing, read, write};
use crate::support::{
    Site, assert_has,
    mock::{Mock, bash, call, raw, say},
    until,
};

#[tokio::test]
async fn an_argument_stays_one_argument_and_the_token_stays_with_the_tool() {
    let show = |text| call("show", json!({"text": text}));
    let cases = [
        (show(json!("a b; touch ran $(touch ran)")), WORKS, "1 <a b; touch ran $(touch ran)> 12"),
        (show(json!(42)), WORKS, "1 <42>"),
        (show(json!("--all")), FAILS, "may not start with a dash"),
        (show(json!(["a", "b"])), FAILS, "`text` must be given"),
        (bash("echo ${TRACKER-unset}"), WORKS, "unset"),
        (write("show.sh", "env"), FAILS, "Denied"),
        (call("broken", json!({})), FAILS, "no-such-program"),
    ];
    let mock = playing(&cases).await;
    let site = Site::new(&mock);
    site.write("show.sh", r#"echo "$# <$1> ${#TRACKER}""#).agent(
        "a",
        r#"tools: {allow: [bash, files]}
custom_tools:
  show: {description: Show it, run: [bash, show.sh, "{text}"], parameters: {text: What to show}, credentials: [TRACKER]}
  broken: {description: Nothing, run: [no-such-program]}"#,
    );
    let server = site.serve(site.command(&["start", "--port", "0", "--secrets", "TRACKER=twelve-chars"])).await;
    assert_cases(&server.tick("a").await, &cases);
    assert!(!site.root.join("ran").exists());
    assert_has(&mock.model_requests()[0].text, "What to show");
}

#[tokio::test]
async fn a_command_gets_its_own_secrets_and_none_of_the_servers() {
    let mock = Mock::script(vec![bash("env | sort")]).await;
    let mut site = Site::new(&mock);
    site.set("STRAY", "from the server's environment");
    site.write(".env", "MINE=my-own-value\nOTHER=another-value\n");
    site.agent("a", "env: {COLOUR: green}\ncredentials: [MINE]");
    let given = ["start", "--port", "0", "--secrets", "GIVEN=given-value", "--secrets", "OPENAI_API_KEY=sk-given"];
    let session = site.serve(site.command(&given)).await.tick("a").await;
    let printed = outputs(&session)[0];
    let names = printed.lines().map(|line| line.split_once('=').unwrap().0);
    let names: Vec<_> = names.filter(|name| !["PWD", "OLDPWD", "SHLVL", "_"].contains(name)).collect();
    let (ours, names): (Vec<_>, Vec<_>) = names.into_iter().partition(|name| name.starts_with("TICKD_"));
    assert_eq!(ours, ["TICKD_AGENT", "TICKD_INPUT", "TICKD_LAST_SUCCESS", "TICKD_SESSION", "TICKD_SLOT"]);
    assert_eq!(names, ["COLOUR", "GIVEN", "HOME", "MINE", "PATH", "TMPDIR", "TZ"]);
    ["COLOUR=green", "GIVEN=[secret]", "MINE=[secret]"].iter().for_each(|line| assert_has(printed, line));
}

#[tokio::test]
async fn a_key_in_a_url_an_error_or_tool_output_is_kept_nowhere() {
    const KEY: &str = "mk-7f3a9c1e5b-made-up";
    let mock = Mock::new(|request| match request.turn() {
        _ if !request.is_model() => say(""),
        0 => bash("echo $MADE_UP; echo $MADE_UP: Permission denied >&2"),
        1 => read("leak.txt"),
        2 => call("search", json!({"pattern": "mk-"})),
        3 => call("memory_write", json!({"content": "the key is hidden"})),
        _ => raw(401, json!({"error": {"message": format!("{KEY} is wrong, at {}", request.path)}})),
    })
    .await;
    let mut site = Site::new(&mock);
    site.set("OPENAI_BASE_URL", &format!("{}/v1?key={KEY}", mock.url));
    site.write(".env", format!("MADE_UP={KEY}")).write("leak.txt", format!("{}{KEY}", " ".repeat(490)));
    site.write("tickd.yaml", format!("sinks: {{pager: {{url: '{}/pager'}}}}", mock.url));
    site.agent("a", "credentials: [MADE_UP]\nalerts: {to: [pager]}");
    let server = site.serve(site.command(&["start", "--port", "0", "-v"])).await;
    let session = server.tick("a").await;
    assert_eq!(session["reason"], "provider_auth");
    assert_has(&session["error"], "[secret] is wrong");
    let alert = until("the alert has arrived", async || mock.requests_to("/pager").pop()).await;
    let mut kept = vec![session.to_string(), alert.text, server.log(), server.stdout()];
    for path in ["/alerts", "/memory?agent=a", "/agents", "/daemons"] {
        kept.push(server.get(path).await.to_string());
    }
    kept.extend(mock.model_requests().into_iter().map(|request| request.text));
    server.stop().await;
    for file in std::fs::read_dir(site.root.join(".tickd")).unwrap() {
        kept.push(String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap_or_default()).into());
    }
    for (index, text) in kept.iter().enumerate() {
        assert!(!text.contains(&KEY[..8]), "the key is in text {index}");
    }
}
