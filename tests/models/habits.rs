//! What particular providers refuse, hide, or say in their own words.

use std::time::{Duration, Instant};

use super::*;
use crate::support::{
    Server, assert_has,
    mock::{bash, call, say},
};

/// As `solo`, with one more built-in provider pointed at the mock.
async fn at(mock: &Mock, provider: &str, keys: &str) -> (Site, Server) {
    let mut site = Site::new(mock);
    site.set(&format!("{}_BASE_URL", provider.to_uppercase()), &format!("{}/v1", mock.url));
    site.set(&format!("{}_API_KEY", provider.to_uppercase()), "made-up-key");
    let server = site.agent("a", keys).start().await;
    (site, server)
}

#[tokio::test]
async fn a_refused_optional_parameter_is_dropped_and_remembered() {
    let cases = [
        ("anthropic", "temperature", "`temperature` is deprecated for this model."),
        ("responses", "temperature", "Unsupported parameter: 'temperature' is not supported with this model."),
        ("responses", "include", "Encrypted content is not supported with this model."),
        ("responses", "stream", "Your organization must be verified to stream this model."),
        ("openai", "stream_options", "Unknown field: stream_options"),
        ("openai", "reasoning_effort", "Unrecognized request argument supplied: reasoning_effort"),
    ];
    for (api, field, words) in cases {
        let mock = Mock::new(move |request| request.body.get(field).map_or(say("done"), |_| error(400, words))).await;
        let site = with_provider(&mock, api, true, "temperature: 0.7, reasoning: none");
        let server = site.start().await;
        for _ in 0..2 {
            assert_ended(&server.tick("a").await, "succeeded");
        }
        assert_eq!(mock.model_requests().len(), 3, "{field}");
        assert_has(server.log(), words);
    }
}

#[tokio::test]
async fn a_model_is_asked_through_whichever_api_its_address_has() {
    let use_responses = "Function tools are not supported in /v1/chat/completions. Please use /v1/responses instead.";
    let cases = [
        ("gpt-6.2-sol", Format::Responses, Answer::Raw(404, vec![], "Not Found".into())),
        ("unlisted", Format::Chat, error(400, use_responses)),
    ];
    for (name, refused, refusal) in cases {
        let mock =
            Mock::new(move |request| if request.format() == Some(refused) { refusal.clone() } else { say("done") })
                .await;
        let (_site, server) = solo(&mock, &format!("model: openai/{name}")).await;
        for _ in 0..2 {
            assert_ended(&server.tick("a").await, "succeeded");
        }
        assert_eq!(mock.model_requests().len(), 3, "{name}");
    }
}

/// Each thinking block is signed with all that came before it.
#[tokio::test]
async fn thinking_that_a_compaction_has_made_stale_is_left_out_from_then_on() {
    fn seal(messages: &[Value]) -> String {
        json!(messages).to_string().replace(r#","cache_control":{"type":"ephemeral"}"#, "").len().to_string()
    }
    let mock = Mock::new(|request| {
        let messages = request.messages();
        let is_stale = |(index, message): (usize, &Value)| {
            message["content"][0]["type"] == "thinking"
                && message["content"][0]["signature"] != seal(&messages[..index])
        };
        if messages.iter().enumerate().any(is_stale) {
            return error(400, "messages.1.content.0: Invalid `signature` in `thinking` block");
        }
        let turn = request.turn();
        let command = format!("seq -s ' ' {}", [2000, 1500, 1, 2].get(turn).unwrap_or(&0));
        let thinking = json!({"type": "thinking", "thinking": "", "signature": seal(messages)});
        let call = json!({"type": "tool_use", "id": format!("t{turn}"), "name": "bash", "input": {"command": command}});
        if turn < 4 { anthropic(json!([thinking, call]), "tool_use") } else { say("done") }
    })
    .await;
    let (_site, server) = solo(&mock, &(model("anthropic", "context_window: 6000") + "tools: {allow: [bash]}")).await;
    assert_ended(&server.tick("a").await, "succeeded");
    let requests = mock.model_requests();
    assert_eq!(requests.len(), 6);
    assert_eq!(requests[5].text.matches("signature").count(), 2);
}

#[tokio::test]
async fn a_provider_that_takes_no_tools_serves_an_agent_that_names_none() {
    let mock =
        Mock::new(|request| request.body.get("tools").map_or(say("done"), |_| error(400, "no tools here"))).await;
    let (_site, server) = at(&mock, "perplexity", "model: perplexity/sonar").await;
    assert_ended(&server.tick("a").await, "succeeded");
    let (site, server) = at(&mock, "perplexity", "model: perplexity/sonar\ntools: {allow: [bash]}").await;
    assert_ended(&server.tick("a").await, "provider_rejected");
    assert_has(site.ok(&["check"]).await, "perplexity/sonar takes no tools");
}

#[tokio::test]
async fn an_azure_deployments_own_address_works() {
    let mock = Mock::script(vec![]).await;
    let mut site = Site::new(&mock);
    site.set(
        "AZURE_API_BASE",
        &format!("{}/openai/deployments/mine/chat/completions?api-version=2025-01-01", mock.url),
    );
    site.set("AZURE_API_KEY", "made-up-key");
    assert_ended(&site.agent("a", "model: azure/any").start().await.tick("a").await, "succeeded");
    let sent = request(&mock, 0).await;
    assert_eq!((sent.path.as_str(), &sent.body["model"]), ("/openai/v1/chat/completions", &json!("mine")));
}

#[tokio::test]
async fn a_prompt_that_the_server_cut_in_silence_is_no_success() {
    for (provider, read, how) in
        [("ollama", 4096, "context_overflow"), ("openai", 4096, "context_overflow"), ("ollama", 17_000, "succeeded")]
    {
        let reply = replies::with(
            &replies::chat(json!({"content": "done"}), "stop"),
            json!({"usage": {"prompt_tokens": read}}),
        );
        let mock = in_order(vec![Answer::Reply(reply)]).await;
        let keys = format!("model: {provider}/small\nsystem_prompt: {}", "many words ".repeat(8000));
        let (_site, server) = at(&mock, provider, &keys).await;
        let session = server.tick("a").await;
        assert_ended(&session, how);
        assert_eq!(session["error"].to_string().contains("OLLAMA_CONTEXT_LENGTH"), read == 4096);
    }
}

#[tokio::test]
async fn a_call_that_the_model_got_wrong_gets_a_corrective_turn_whoever_notices() {
    let wrong = [
        say("<｜DSML｜tool_calls><｜DSML｜invoke name=\"bash\"></｜DSML｜invoke></｜DSML｜tool_calls>"),
        raw(400, json!({"error": {"message": "Failed to call a function.", "code": "tool_use_failed"}})),
        raw(200, json!({"choices": [{"finish_reason": "function_call_filter: MALFORMED_FUNCTION_CALL"}]})),
    ];
    for answer in wrong {
        let mock = in_order(vec![answer.clone(), say("done"), answer]).await;
        let (_site, server) = solo(&mock, "").await;
        assert_eq!(server.tick("a").await["result"], "done");
        assert_has(request(&mock, 1).await.messages().last().unwrap(), "Make a real call");
        assert_ended(&server.tick("a").await, "malformed_call");
    }
}

#[tokio::test]
async fn only_a_known_good_ending_is_a_success() {
    let incomplete = json!({"status": "incomplete", "incomplete_details": {"reason": "steered"}});
    let half = replies::whole(Format::Responses, replies::Said::Text("Half a".into()));
    let cases = [
        ("openai", openai(json!({"content": "Half a"}), "network_error")),
        ("openai", raw(200, json!({"choices": [{"message": {"content": "Half a"}, "finish_reason": null}]}))),
        ("anthropic", anthropic(json!([{"type": "text", "text": "Half a"}]), "something_new")),
        ("responses", Answer::Reply(replies::with(&half, incomplete))),
    ];
    for (api, answer) in cases {
        let mock = in_order(vec![answer.clone(), say("Whole."), answer]).await;
        let site = with_provider(&mock, api, false, "max_retries: 1");
        let server = site.start().await;
        assert_eq!(server.tick("a").await["result"], "Whole.");
        assert_ended(&server.tick("a").await, "provider_unavailable");
    }
}

#[tokio::test]
async fn thinking_in_the_text_is_no_part_of_the_result() {
    let mock = in_order(vec![say("<think>Is it?</think>\n\nIt is."), say("<think>Is it?</think>")]).await;
    let (_site, server) = solo(&mock, "").await;
    assert_eq!(server.tick("a").await["result"], "It is.");
    assert_ended(&server.tick("a").await, "empty_reply");
}

#[tokio::test]
async fn errors_are_known_in_each_providers_own_words() {
    let upstream = json!({"error": {"message": "Provider returned error", "metadata": {"raw": r#"{"error":{"message":"bad image"}}"#}}});
    let details =
        json!({"stop_details": {"type": "refusal", "category": "cyber", "explanation": "It looks like malware."}});
    let cases = [
        (error(400, "You have reached your specified API usage limits."), "provider_credit", "usage limits"),
        (
            raw(429, json!({"error": {"details": {"error_code": "enforced_spend_limit_reached"}}})),
            "provider_credit",
            "spend",
        ),
        (
            raw(400, json!({"error": {"message": "It is gone.", "code": "model_decommissioned"}})),
            "provider_not_found",
            "gone",
        ),
        (raw(400, upstream), "provider_rejected", "Provider returned error: bad image"),
        (
            Answer::Reply(replies::with(&replies::anthropic(json!([]), "refusal"), details)),
            "refused",
            "cyber: It looks like",
        ),
    ];
    let mock = in_order(cases.iter().map(|case| case.0.clone()).collect()).await;
    let (_site, server) = solo(&mock, &model("anthropic", "")).await;
    for (_, reason, words) in cases {
        let session = server.tick("a").await;
        assert_ended(&session, reason);
        assert_has(&session["error"], words);
    }
}

#[tokio::test]
async fn an_overflow_in_any_words_leads_to_compaction() {
    let wordings = [
        "Input is too long for requested model.",
        "This model's maximum prompt length is 131072 but the request contains 140000 tokens.",
        "Please reduce the length of the messages or completion.",
        "Your request exceeded model token limit: 262144",
        "input length and `max_tokens` exceed context limit",
    ];
    let mock = Mock::new(move |request| match request.turn() {
        0 => bash("seq 3000"),
        1 => bash("true"),
        _ if request.text.contains("2999") => {
            error(400, wordings[request.body["model"].as_str().unwrap().parse::<usize>().unwrap()])
        }
        _ => say("done"),
    })
    .await;
    let site = Site::new(&mock);
    for index in 0..wordings.len() {
        site.agent(&format!("a{index}"), &format!("model: openai/{index}\ntools: {{allow: [bash]}}"));
    }
    let server = site.start().await;
    for index in 0..wordings.len() {
        assert_ended(&server.tick(&format!("a{index}")).await, "succeeded");
    }
}

#[tokio::test]
async fn a_wait_in_the_body_is_obeyed() {
    let first = std::sync::OnceLock::new();
    let mock = Mock::new(move |_| match first.set(Instant::now()) {
        Ok(()) => {
            raw(429, json!([{"error": {"code": 429, "message": "Quota", "details": [{}, {"retryDelay": "2.5s"}]}}]))
        }
        Err(now) => say(if now - *first.get().unwrap() < Duration::from_millis(2500) { "early" } else { "in time" }),
    })
    .await;
    let (_site, server) = at(&mock, "gemini", &model("gemini", "")).await;
    assert_eq!(server.tick("a").await["result"], "in time");
}

#[tokio::test]
async fn a_model_that_takes_over_finds_its_own_field_on_the_earlier_calls() {
    let cases = [
        ("gemini", "skip_thought_signature_validator", "Function call is missing a thought_signature", 3),
        ("openrouter", "skip_thought_signature_validator", "Function call is missing a thought_signature", 4),
        ("deepseek", "reasoning_content", "Missing `reasoning_content` field in the assistant message", 3),
    ];
    for (provider, field, words, requests) in cases {
        let mock = Mock::new(move |request| match (request.body["model"] == "spare", request.turn()) {
            (false, 0) => bash("true"),
            (false, _) => error(503, "down"),
            (true, _) if request.text.contains(field) => say("done"),
            (true, _) => error(400, words),
        })
        .await;
        let (_site, server) =
            at(&mock, provider, &model("anthropic", &format!("max_retries: 0, fallback: {provider}/spare"))).await;
        assert_ended(&server.tick("a").await, "succeeded");
        assert_eq!(mock.model_requests().len(), requests, "{provider}");
    }
}

#[tokio::test]
async fn a_chat_that_ended_in_fail_goes_on_where_no_user_may_follow_a_result() {
    let mock = Mock::new(|request| {
        if request.messages().windows(2).any(|two| two[0]["role"] == "tool" && two[1]["role"] == "user") {
            return error(400, "Unexpected role 'user' after role 'tool'");
        }
        if request.turn() == 0 { call("fail", json!({"reason": "no"})) } else { say("done") }
    })
    .await;
    let (_site, server) = at(&mock, "mistral", "model: mistral/mock").await;
    server.post("/agents/a/chat", json!({"message": "One."})).await;
    let id = server.list("/sessions", "sessions").await[0]["id"].clone();
    assert_eq!(server.post("/agents/a/chat", json!({"message": "Two.", "sessionId": id})).await.1["reply"], "done");
    assert_eq!(mock.model_requests().len(), 2);
}

#[tokio::test]
async fn a_model_that_refuses_tools_does_not_seem_to_work_without_those_that_every_agent_has() {
    let mock =
        Mock::new(|request| request.body.get("tools").map_or(say("done"), |_| error(400, "it does not support tools")))
            .await;
    let site = Site::new(&mock);
    let server = site.agent("a", "").agent("bare", "tools: {deny: ['*']}").start().await;
    for (agent, ending) in [("a", "provider_rejected"), ("bare", "succeeded"), ("a", "provider_rejected")] {
        assert_ended(&server.tick(agent).await, ending);
    }
}

#[tokio::test]
async fn an_address_that_lacks_responses_is_asked_by_chat_however_it_says_so() {
    for (status, chat_works, ending) in [
        (400, true, "succeeded"),
        (403, true, "succeeded"),
        (500, true, "succeeded"),
        (500, false, "provider_unavailable"),
    ] {
        let mock = Mock::new(move |request| match request.format() {
            Some(Format::Responses) => error(status, "Unsupported endpoint"),
            _ if chat_works => say("done"),
            _ => error(400, "use v1/responses"),
        })
        .await;
        let (_site, server) = solo(&mock, "model: {provider: openai/gpt-5-pro, max_retries: 0}").await;
        assert_ended(&server.tick("a").await, ending);
        assert_eq!(request(&mock, 0).await.format(), Some(Format::Responses));
    }
}

#[tokio::test]
async fn an_output_limit_from_the_table_gives_way_when_it_is_refused() {
    for (refusal, calls) in [("max_tokens: 64000 > 8192", 3), ("input length and `max_tokens` exceed context limit", 4)]
    {
        let mock = Mock::new(
            move |request| if request.body["max_tokens"] == 8192 { say("done") } else { error(400, refusal) },
        )
        .await;
        let (_site, server) = solo(&mock, "model: anthropic/claude-haiku-4-5").await;
        for _ in 0..2 {
            assert_ended(&server.tick("a").await, "succeeded");
        }
        assert_eq!(mock.model_requests().len(), calls, "{refusal}");
    }
}
