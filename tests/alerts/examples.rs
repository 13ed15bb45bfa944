//! The example workspaces, unchanged, against mocks.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::json;

use super::letters;
use crate::{
    hooks::{SECRET, deliver, sign},
    inbox::reach,
    support::{
        Site, assert_has,
        mock::{Mock, call, say},
    },
    tools::{git, make_repository},
};

/// `program` is a stand-in on the `PATH` that runs `script`.
fn example(mock: &Mock, name: &str, program: &str, script: &str) -> Site {
    let mut site = Site::of_example(mock, name);
    let bin = site.root.join("bin");
    site.write(&format!("bin/{program}"), format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(bin.join(program), fs::Permissions::from_mode(0o755)).unwrap();
    site.set("PATH", &format!("{}:{}", bin.display(), std::env::var("PATH").unwrap()));

    site
}

#[tokio::test]
async fn the_weekday_report_reads_the_log_and_arrives_in_slack() {
    let mock = Mock::script(vec![call("git_log", json!({})), say("- The login page is faster")]).await;
    let site = Site::of_example(&mock, "weekday-report");
    make_repository(&site);
    git(&site, &["commit", "--allow-empty", "--message", "Speed up the login page"]);
    site.ok(&["check"]).await;
    site.ok(&["daemon", "report", "--dry-run"]).await;
    assert_has(&mock.model_requests()[1].messages()[2], "Speed up the login page");
    assert_eq!(mock.requests_to("/slack")[0].body["text"], "report: result\n- The login page is faster");
}

#[tokio::test]
async fn webhook_triage_labels_an_issue_and_escalates_it_to_whoever_is_on_call() {
    let mock = Mock::new(|request| match (request.text.contains("You triage"), request.turn()) {
        (true, 0) => call("label_issue", json!({"number": "7", "label": "bug"})),
        (true, 1) => call("send_event", json!({"agent": "escalation", "summary": "Issue 7 loses data"})),
        (true, _) => say("Labelled and passed on."),
        (false, _) => say("Look at the save path."),
    })
    .await;
    let mut site = example(&mock, "webhook-triage", "gh", r#"test -n "$GH_TOKEN" && echo "$@" >> gh.log"#);
    make_repository(&site);
    site.write("agents/triage.yaml", site.read("agents/triage.yaml").replace("sandbox: {", "sandbox: {read: [bin], "));
    site.set("GH_HOOK", SECRET);
    site.set("GH_TOKEN", "made-up-github-token");
    site.ok(&["check"]).await;
    let server = site.start().await;
    for (action, sender, kept) in [("closed", "User", false), ("opened", "Bot", false), ("opened", "User", true)] {
        let body = json!({"action": action, "sender": {"type": sender}, "issue": {"number": 7}}).to_string();
        let (status, reply) = deliver(&server, "github", sign("github", SECRET, "d", 0, &body), &body).await;
        assert_eq!((status, reply["id"].is_string()), (202, kept));
    }
    assert_eq!(letters(&mock, "/slack", 1).await[0]["text"], "escalation: result\nLook at the save path.");
    assert_eq!(reach(&server, "escalation", "archived", 1).await[0]["summary"], "Issue 7 loses data");
    assert_eq!(site.read("work/triage/gh.log"), "issue edit 7 --add-label bug\n");
}
