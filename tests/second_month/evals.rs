//! `eval`.

use serde_json::json;

use super::{PRICES, json_of};
use crate::approvals::{decide, question};
use crate::support::mock::{Mock, bash, call, raw, say};
use crate::support::{Site, assert_has};
use crate::tools::{outputs, write};

#[tokio::test]
async fn a_prompt_that_is_made_worse_is_caught_with_no_store() {
    let mock = Mock::new(|request| match (request.turn(), request.text.contains("Guess.")) {
        (0, false) => bash("echo >> ran; df -h; echo $KEY"),
        (_, false) => say("The disk is 91% full."),
        (_, true) => say("All is well."),
    })
    .await;
    let site = Site::of_example(&mock, "starter");
    site.write(".env", "KEY=made-up-secret-value");
    let good = site.read("agents/monitor.yaml") + "credentials: [KEY]\n";
    site.write("agents/monitor.yaml", &good).ok(&["daemon", "monitor", "--dry-run"]).await;
    let (_, kept) = json_of(&site, &["eval", "monitor", "--keep", "monitor"]).await;
    let file = kept["file"].as_str().unwrap();
    assert!(!site.read(file).contains("made-up-secret") && site.read(file).contains("[secret]"));
    assert_has(site.run(&["eval", "monitor", "--keep", "monitor"]).await.err, "there already");
    site.write(
        file,
        format!("\u{feff}{}", site.read(file).replace("result_has: []", "result_has: 91%").replace('\n', "\r\n")),
    );
    std::fs::remove_dir_all(site.root.join(".tickd")).unwrap();

    let same = site.run(&["eval", "monitor"]).await;
    assert_eq!((same.code, same.out.contains("1 same.")), (0, true), "{}{}", same.out, same.err);
    assert_has(same.err, "1 case on anthropic/claude-sonnet-5-5: an estimated 220 tokens, $");
    site.write("agents/monitor.yaml", good.replace("system_prompt: You", "system_prompt: Guess. You"));
    let worse = site.run(&["eval", "monitor"]).await;
    assert_eq!(worse.code, 1, "{}", worse.out);
    assert_has(&worse.out, "it does not call bash");
    assert_has(&worse.out, "less.");
    assert_eq!((site.read("work/monitor/ran"), site.root.join(".tickd").exists()), ("\n".into(), false));

    site.write(file, "expect: {cals: [bash]}");
    assert_has(site.run(&["eval", "monitor"]).await.out, "unknown field `cals`");
    site.write(file, "expect: {no_calls: [shell df]}");
    assert_has(site.run(&["eval", "monitor"]).await.out, "begins with no tool's name");
    site.write(file, "expect: {result_has: 17.50, quiet: no}\ncalls:\nresult: 42");
    let by_hand = site.run(&["eval", "monitor"]).await;
    assert_has(by_hand.out, "its result lacks `17.50`");
    assert!(!by_hand.err.contains("estimated 0 tokens"));
}

#[tokio::test]
async fn recent_ticks_get_each_verdict_and_are_billed_but_in_no_budget() {
    let mock = Mock::new(|request| match (request.body["model"].as_str().unwrap_or_default(), request.turn()) {
        _ if request.text.contains("You compare") => {
            say("```json\n{\"new_is\": \"worse\", \"why\": \"No figure.\"}\n```")
        }
        ("mock", 0) => bash("echo  7"),
        ("spaced", 0) => bash(" echo 7"),
        ("noting", 0) => call("memory_write", json!({"content": "A rehearsed note"})),
        ("curious", 0) => bash("ls"),
        ("weak", 0) => call("fail", json!({"reason": "Too hard."})),
        ("gone", _) => raw(404, json!({"error": {"message": "No such model"}})),
        ("noting", _) => say("Some."),
        _ => say("Seven."),
    })
    .await;
    let site = Site::new(&mock);
    let server = site.write("tickd.yaml", PRICES).agent("a", "").start().await;
    server.tick("a").await;
    server.tick("a").await;
    for (model, verdict, code) in [
        ("spaced", "same", 0),
        ("noting", "changed", 0),
        ("curious", "diverged", 0),
        ("weak", "regressed", 1),
        ("gone", "error", 1),
    ] {
        let (status, report) = json_of(&site, &["eval", "a", "--model", &format!("openai/{model}")]).await;
        assert_eq!((status, &report["counts"][verdict]), (code, &json!(2)), "{report}");
    }
    let judged =
        site.run(&["eval", "a", "--last", "1", "--model", "openai/noting", "--judge", "It gives the figure."]).await;
    assert_eq!(judged.code, 1);
    assert_has(judged.out, "model-judged worse: No figure.");
    site.ok(&["replay", "a"]).await;

    let answered = mock.model_requests().iter().filter(|request| request.body["model"] != "gone").count();
    let total = &server.get("/costs").await["total"];
    assert_eq!([&total["tokens"], &total["rehearsalTokens"]], [answered * 110, (answered - 4) * 110]);
    assert_eq!(server.get("/agents/a/daemon").await["today"]["tokens"], 440);
    assert!(server.list("/memory?agent=a", "entries").await.is_empty());
}

#[tokio::test]
async fn a_call_that_a_person_denied_is_a_regression_and_no_agent_changes_a_case() {
    let mock = Mock::new(|request| match request.turn() {
        0 if request.is_from("a") => bash("rm -r old"),
        0 => write("evals/a/mine.yaml", "result: Fine."),
        _ => say("done"),
    })
    .await;
    let site = Site::new(&mock);
    let server = site.agent("a", "tools: {ask: [bash]}").agent("b", "").start().await;
    let id = server.trigger("a").await;
    decide(&server, &question(&server).await, "deny").await;
    server.ended(&id).await;
    assert_has(site.run(&["eval", "a"]).await.out, "a call that a person denied");
    site.ok(&["eval", "a", "--keep", &id]).await;
    assert_has(site.run(&["eval", "a", "--last", "0"]).await.out, "a call that a person denied");
    assert_has(outputs(&server.tick("b").await)[0], "Denied");
}

#[tokio::test]
async fn a_retiring_model_comes_with_the_line_that_tries_its_successor() {
    let mock = Mock::script(Vec::new()).await;
    let checked = Site::new(&mock).agent("a", "model: anthropic/claude-sonnet-4-5").ok(&["check"]).await;
    assert_has(checked, "`tickd eval a --model anthropic/claude-sonnet-5-5`");
}
