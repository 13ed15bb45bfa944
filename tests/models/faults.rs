//! Success is earned: what becomes of bad replies, loops and limits.

use serde_json::json;

use super::*;
use crate::support::{
    assert_has,
    mock::{bash, call, say},
};

#[tokio::test]
async fn a_provider_that_never_answers_times_the_tick_out_and_the_next_one_runs() {
    for api in APIS {
        let mock = in_order(vec![Answer::Hang]).await;
        let (_site, server) = solo(&mock, &(model(api, "") + "limits: {max_duration: 0.3s}")).await;
        // On a busy machine a tick may run out of time before it has called.
        until("two ticks have reached the provider", async || {
            let session = server.tick("a").await;
            assert_eq!([&session["status"], &session["reason"]], ["timed_out", "max_duration"]);
            (mock.model_requests().len() >= 2).then_some(())
        })
        .await;
    }
}

#[tokio::test]
async fn each_bad_reply_fails_with_its_own_reason_and_is_not_retried() {
    let cut = json!({"tool_calls": [tool_call("c", "bash", r#"{"command": "touch ran"#)]});
    let whole = json!([{"type": "tool_use", "id": "c", "name": "bash", "input": {"command": "touch ran"}}]);
    let text = json!([{"type": "text", "text": "So far"}]);
    let mut cases = vec![
        ("openai", raw(200, json!({"choices": []})), "bad_reply", "no message"),
        ("openai", openai(json!({"content": null}), "stop"), "empty_reply", "neither"),
        ("openai", openai(cut, "length"), "truncated", "model.max_tokens"),
        ("openai", openai(json!({"content": null, "refusal": "I won't"}), "stop"), "refused", "I won't"),
        ("openai", openai(json!({"content": "So far"}), "content_filter"), "refused", "So far"),
        ("openai", raw(200, json!({"choices": [{"error": {"message": "lost"}}]})), "provider_error", "lost"),
        ("openai", raw(429, json!({"error": {"code": "insufficient_quota"}})), "provider_credit", "quota"),
        ("anthropic", raw(200, json!({"type": "message"})), "bad_reply", "no content"),
        ("anthropic", anthropic(json!([]), "end_turn"), "empty_reply", "neither"),
        ("anthropic", anthropic(whole, "max_tokens"), "truncated", "model.max_tokens"),
        ("anthropic", anthropic(text.clone(), "refusal"), "refused", "So far"),
        ("anthropic", anthropic(text, "pause_turn"), "bad_reply", "pause_turn"),
        ("anthropic", error(400, "Your credit balance is too low"), "provider_credit", "balance"),
    ];
    for api in APIS {
        cases.extend([
            (api, error(404, "no such model"), "provider_not_found", "check the model's name"),
            (api, error(200, "it went wrong"), "provider_error", "it went wrong"),
            (api, error(400, "odd parameter"), "provider_rejected", "odd parameter"),
            (api, Answer::Raw(200, vec![], "<html>".into()), "bad_reply", "not JSON"),
            (api, Answer::Raw(307, vec![("location", "/moved".into())], String::new()), "provider_not_found", "307"),
            (api, call("fail", json!({"reason": "no disk"})), "gave_up", "no disk"),
        ]);
    }
    let mock = in_order(cases.iter().map(|case| case.1.clone()).collect()).await;
    let site = Site::new(&mock);
    for api in APIS {
        site.agent(api, &model(api, ""));
    }
    let server = site.start().await;
    for (index, (api, _, reason, words)) in cases.iter().enumerate() {
        let session = server.tick(api).await;
        assert_ended(&session, reason);
        assert_eq!(session["status"], "failed");
        assert_has(&session["error"], words);
        assert_eq!(mock.model_requests().len(), index + 1);
    }
    assert!(!site.root.join("ran").exists() && mock.requests_to("/moved").is_empty());
}

#[tokio::test]
async fn a_malformed_call_gets_a_corrective_turn_and_fails_if_it_goes_on() {
    let broken = openai(json!({"tool_calls": [tool_call("c", "bash", "{\"command\": MANGLED")]}), "tool_calls");
    let cases = [
        ("openai", broken, "not a valid JSON object", "loop"),
        ("anthropic", call("bash", json!("MANGLED")), "not a valid JSON object", "loop"),
        ("openai", call("bsh", json!({})), "Did you mean bash?", "loop"),
        ("anthropic", call("bsh", json!({})), "Did you mean bash?", "loop"),
        ("openai", say("<tool_call>{\"name\": \"bash\"}</tool_call>"), "written as text", "malformed_call"),
        ("anthropic", say("{\"name\": \"bash\", \"arguments\": {}}"), "written as text", "malformed_call"),
    ];
    for (api, answer, correction, reason) in cases {
        let mock = in_order(vec![answer]).await;
        let (_site, server) = solo(&mock, &model(api, "")).await;
        assert_ended(&server.tick("a").await, reason);
        let requests = mock.model_requests();
        assert_eq!(requests.len(), 3);
        assert_has(requests[1].messages().last().unwrap(), correction);
        assert!(!requests[1].text.contains("MANGLED"));
    }
}

#[tokio::test]
async fn markup_that_is_only_quoted_is_an_answer() {
    let mock = in_order(vec![say("The log holds a stray `<tool_call>` tag.")]).await;
    let (_site, server) = solo(&mock, "").await;
    assert_ended(&server.tick("a").await, "succeeded");
}

#[tokio::test]
async fn going_round_in_circles_is_stopped_early_but_polling_is_not() {
    let (a, b, poll) = (bash("echo a"), bash("echo b"), bash("echo >> polls; wc -l < polls"));
    let denied =
        (0..8).map(|n| call("write_file", json!({"path": format!("f{n}"), "content": ""}))).collect::<Vec<_>>();
    let cases = [
        (vec![a.clone(); 8], "", "loop", 4),
        (vec![a.clone(); 8], "repetition_threshold: 2", "loop", 2),
        ([a, b].iter().cycle().take(8).cloned().collect(), "", "loop", 6),
        (denied.clone(), "", "loop", 3),
        (denied, "circuit_breaker_threshold: 5", "loop", 5),
        (vec![poll.clone(); 8], "", "succeeded", 9),
        (vec![poll.clone(); 8], "max_iterations: 2", "max_iterations", 2),
        (vec![poll; 8], "max_tool_calls_per_turn: 3", "max_iterations", 3),
    ];
    for ((answers, limits, how, calls), api) in cases.into_iter().zip(APIS.iter().cycle()) {
        let mock = Mock::script(answers).await;
        let keys = format!("{}tools: {{deny: [write_file]}}\nlimits: {{{limits}}}", model(api, ""));
        let (_site, server) = solo(&mock, &keys).await;
        assert_ended(&server.tick("a").await, how);
        assert_eq!(mock.model_requests().len(), calls, "{limits}");
    }
}

#[tokio::test]
async fn a_refused_key_is_not_retried_and_raises_one_alert() {
    for api in APIS {
        let mock = in_order(vec![error(401, "bad key")]).await;
        let (_site, server) = solo(&mock, &model(api, "")).await;
        for _ in 0..3 {
            let session = server.tick("a").await;
            assert_ended(&session, "provider_auth");
            assert_has(&session["error"], &format!("{}_API_KEY", api.to_uppercase()));
        }
        assert_eq!(mock.model_requests().len(), 3);
        assert_eq!(alerts(&server).await, ["a provider_auth opened"]);
    }
}

#[tokio::test]
async fn a_missing_key_is_named_at_start_and_nothing_is_sent() {
    let mock = Mock::script(vec![]).await;
    let mut site = Site::new(&mock);
    site.env.retain(|(name, _)| name != "OPENAI_API_KEY");
    let server = site.agent("a", "").start().await;
    let named = async || (server.stdout() + &server.log()).contains("OPENAI_API_KEY is not set").then_some(());
    until("the variable is named", named).await;
    assert_ended(&server.tick("a").await, "provider_auth");
    assert!(mock.model_requests().is_empty());
}

#[tokio::test]
async fn fifty_megabytes_of_output_reach_the_model_cut_with_a_marker() {
    let mock = Mock::script(vec![bash("echo first; head -c 50000000 /dev/zero | tr '\\0' x; echo last")]).await;
    let (_site, server) = solo(&mock, "tools: {allow: [bash]}").await;
    assert_ended(&server.tick("a").await, "succeeded");
    let sent = request(&mock, 1).await;
    assert!(sent.text.len() < 20_000, "{}", sent.text.len());
    for part in ["first", "bytes cut", "xlast"] {
        assert_has(sent.messages().last().unwrap(), part);
    }
}

#[tokio::test]
async fn the_request_levels_off_however_much_memory_is_written() {
    let count = AtomicUsize::new(0);
    let mock = Mock::new(move |request| {
        let write = |_| {
            let n = count.fetch_add(1, Ordering::SeqCst);
            let content = format!("job note {n:03}: {}", "detail ".repeat(20));
            tool_call(&format!("c{n}"), "memory_write", &json!({"content": content}).to_string())
        };
        match request.turn() {
            0 => openai(json!({"tool_calls": Value::from_iter((0..50).map(write))}), "tool_calls"),
            _ => say("done"),
        }
    })
    .await;
    let (_site, server) = solo(&mock, "").await;
    for _ in 0..10 {
        assert_ended(&server.tick("a").await, "succeeded");
    }
    assert_eq!(server.list("/memory?agent=a&limit=1000", "entries").await.len(), 500);
    let sizes: Vec<_> = mock.model_requests().iter().step_by(2).map(|request| request.text.len()).collect();
    assert!(sizes[0] < sizes[9] && sizes.iter().all(|size| *size < sizes[0] + 4500), "{sizes:?}");
}

#[tokio::test]
async fn a_reply_too_deep_to_store_fails_the_tick_and_no_more() {
    let input = (0..122).fold(json!({}), |inner, _| json!({"a": inner}));
    let call = json!([{"type": "tool_use", "id": "1", "name": "bash", "input": input}]);
    let mock = in_order(vec![anthropic(call, "tool_use"), say("done")]).await;
    let (_site, server) = solo(&mock, &model("anthropic", "")).await;
    assert_ended(&server.tick("a").await, "bad_reply");
    assert_ended(&server.tick("a").await, "succeeded");
}

#[tokio::test]
async fn a_reply_that_announces_work_and_holds_none_is_no_success() {
    let commentary = json!([{"type": "message", "phase": "commentary", "content": [{"text": "I will look."}]}]);
    let chunk =
        |finish| format!("data: {}\n\n", json!({"choices": [{"delta": {"content": "So"}, "finish_reason": finish}]}));
    let stream = |events: &[&str]| {
        let events = events.iter().chain(&["data: [DONE]\n\n"]).copied().collect();
        Answer::Raw(200, vec![("content-type", "text/event-stream".into())], events)
    };
    let cases = [
        ("openai", openai(json!({"content": "I will look."}), "tool_calls"), "malformed_call"),
        ("anthropic", anthropic(json!([{"type": "text", "text": "I will look."}]), "tool_use"), "malformed_call"),
        ("responses", Answer::Reply(replies::responses(commentary)), "provider_unavailable"),
        ("openai", stream(&[&chunk("length"), &chunk("stop")]), "truncated"),
        ("openai", stream(&[&chunk("stop"), "event: error\ndata: {\"message\": \"lost\"}\n\n"]), "provider_error"),
        ("openai", stream(&["event: ping\ndata: alive\n\n", &chunk("stop")]), "succeeded"),
    ];
    for (api, answer, ending) in cases {
        let mock = in_order(vec![answer]).await;
        assert_ended(&with_provider(&mock, api, false, "max_retries: 0").start().await.tick("a").await, ending);
    }
}

#[tokio::test]
async fn what_a_useless_reply_cost_is_counted() {
    let usage = json!({"prompt_tokens": 70_000, "completion_tokens": 900, "cost": 0.25});
    let choice = json!({"message": {"content": "So"}, "finish_reason": "error"});
    let mock = in_order(vec![raw(200, json!({"choices": [choice], "usage": usage}))]).await;
    let session = with_provider(&mock, "openai", false, "max_retries: 0").start().await.tick("a").await;
    assert_eq!(session["usage"]["inputTokens"], 70_000);
    assert_eq!(session["usage"]["costUsd"], 0.25);
}
