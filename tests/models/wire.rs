//! What goes over the wire.

use super::*;
use crate::support::mock::{bash, say};

#[tokio::test]
async fn reasoning_goes_back_unchanged_after_a_retry_and_after_a_crash() {
    for (api, format) in FORMATS {
        let (answer, items) = reasoned(format);
        let mock = in_order(vec![answer, error(500, "oops"), Answer::Hang, say("done")]).await;
        let site = with_provider(&mock, api, false, "");
        let server = site.start().await;
        let id = server.trigger("a").await;
        request(&mock, 2).await;
        server.kill().await;
        assert_ended(&site.start().await.ended(&id).await, "succeeded");
        let requests = mock.model_requests();
        assert_eq!((requests.len(), site.read("ran").as_str()), (4, "once\n"));
        for request in &requests[1..] {
            assert!(request.messages().windows(items.len()).any(|sent| sent == items), "{}", request.text);
        }
    }
}

#[tokio::test]
async fn a_fallback_gets_the_calls_but_not_the_reasoning() {
    let cases = [
        ("openai", Format::Chat, "anthropic"),
        ("anthropic", Format::Anthropic, "openai"),
        ("openai", Format::Chat, "openrouter"),
        ("openai/responses", Format::Responses, "anthropic"),
        ("anthropic", Format::Anthropic, "openai/responses"),
    ];
    for (api, format, other) in cases {
        let mock = in_order(vec![reasoned(format).0, error(503, "down"), say("done")]).await;
        let (_site, server) = solo(&mock, &model(api, &format!("max_retries: 0, fallback: [{other}/spare]"))).await;
        assert_ended(&server.tick("a").await, "succeeded");
        let sent = request(&mock, 2).await;
        assert_eq!(sent.body["model"], "spare");
        assert!(sent.text.contains("echo once") && !sent.text.contains("PRIVATE"), "{}", sent.text);
    }
}

#[tokio::test]
async fn reasoning_and_extra_are_sent_as_each_format_spells_them() {
    let cases = [
        ("openai/mock", json!({"reasoning_effort": "low"})),
        ("openrouter/maker/mock", json!({"reasoning": {"effort": "low"}})),
        ("openai/responses/mock", json!({"reasoning": {"effort": "low"}, "store": false, "model": "mock"})),
        ("anthropic/mock", json!({"thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}})),
        ("anthropic/claude-haiku-4-5", json!({"thinking": {"type": "enabled", "budget_tokens": 2048}})),
    ];
    for (provider, fields) in cases {
        let mock = Mock::script(vec![]).await;
        let keys = "reasoning: Low, temperature: 0.5, extra: {service_tier: flex, top_p: 0.90, temperature: null}";
        let (_site, server) = solo(&mock, &format!("model: {{provider: {provider}, {keys}}}")).await;
        assert_ended(&server.tick("a").await, "succeeded");
        let sent = request(&mock, 0).await.body;
        assert_eq!(replies::with(&sent, fields), sent, "{provider}");
        assert_eq!(
            (&sent["service_tier"], &sent["top_p"], sent.get("temperature")),
            (&json!("flex"), &json!(0.9), None)
        );
    }
}

#[tokio::test]
async fn extra_does_not_follow_a_fallback_to_another_provider() {
    let mock = in_order(vec![error(503, "down"), say("done")]).await;
    let (_site, server) =
        solo(&mock, &model("openai", "max_retries: 0, fallback: anthropic/spare, extra: {seed: 1}")).await;
    assert_ended(&server.tick("a").await, "succeeded");
    assert_eq!(Vec::from_iter(mock.model_requests().iter().map(|sent| sent.body["seed"].as_u64())), [Some(1), None]);
}

#[tokio::test]
async fn exactly_one_token_limit_is_sent_and_the_right_name_is_remembered() {
    let (old, new) = ("max_tokens", "max_completion_tokens");
    for (provider, right, wrong, misses) in
        [("openai", new, old, 0), ("openai", old, new, 1), ("openrouter", old, new, 0), ("openrouter", new, old, 1)]
    {
        let mock = Mock::new(move |request| match request.body.get(wrong) {
            Some(_) => error(400, &format!("Unsupported parameter: '{wrong}'")),
            None => say("done"),
        })
        .await;
        let (_site, server) = solo(&mock, &model(provider, "max_tokens: 77")).await;
        for _ in 0..2 {
            assert_ended(&server.tick("a").await, "succeeded");
        }
        let requests = mock.model_requests();
        assert_eq!(requests.len(), 2 + misses);
        assert_eq!(requests[1].body[right], 77);
    }
}

#[tokio::test]
async fn the_key_goes_in_its_header_and_options_only_when_they_are_set() {
    let formats = [
        ("openai", "authorization", "Bearer sk-OPENAI-made-up", "max_completion_tokens", Value::Null),
        ("anthropic", "x-api-key", "sk-ANTHROPIC-made-up", "max_tokens", json!(8192)),
    ];
    for (api, header, key, limit, usual) in formats {
        let mock = Mock::script(vec![]).await;
        let site = Site::new(&mock);
        site.agent("plain", &model(api, "")).agent("tuned", &model(api, "temperature: 0.5, max_tokens: 77"));
        let server = site.start().await;
        server.tick("plain").await;
        server.tick("tuned").await;
        let (plain, tuned) = (request(&mock, 0).await, request(&mock, 1).await);
        assert_eq!(plain.headers[header], key);
        assert_eq!((plain.body.get("temperature"), &plain.body[limit]), (None, &usual));
        assert_eq!((&tuned.body["temperature"], &tuned.body[limit]), (&json!(0.5), &json!(77)));
    }
}

#[tokio::test]
async fn cache_markers_go_only_where_they_are_understood() {
    let cases: [(&str, &[&str]); 5] = [
        ("anthropic/mock", &["/system/0", "/messages/2/content/0"]),
        ("anthropic/mock, cache: false", &[]),
        ("openrouter/anthropic/mock", &["", "/messages/0/content/0"]),
        ("openrouter/maker/mock", &[]),
        ("openai/mock", &[]),
    ];
    for (provider, places) in cases {
        let mock = Mock::script(vec![bash("true")]).await;
        let (_site, server) = solo(&mock, &format!("model: {{provider: {provider}}}")).await;
        assert_ended(&server.tick("a").await, "succeeded");
        let sent = request(&mock, 1).await;
        assert_eq!(sent.text.matches("cache_control").count(), places.len(), "{provider}");
        for place in places {
            assert_eq!(sent.body.pointer(place).unwrap()["cache_control"], json!({"type": "ephemeral"}));
        }
    }
}

#[tokio::test]
async fn several_calls_in_one_reply_are_answered_in_order_and_sloppy_ones_are_mended() {
    let sloppy = json!({"function": {"name": "bash", "arguments": {"command": "echo two"}}});
    let used = |id, word: &str| json!({"type": "tool_use", "id": id, "name": "bash", "input": {"command": format!("echo {word}")}});
    let answers = [
        openai(json!({"tool_calls": [tool_call("x", "bash", r#"{"command": "echo one"}"#), sloppy]}), "stop"),
        anthropic(json!([{"type": "text", "text": ""}, used("x", "one"), used("y", "two")]), "tool_use"),
    ];
    for (api, answer) in APIS.into_iter().zip(answers) {
        let mock = Mock::script(vec![answer]).await;
        let (_site, server) = solo(&mock, &model(api, "")).await;
        let session = server.tick("a").await;
        assert_ended(&session, "succeeded");
        assert_eq!(said(&session, "tool"), ["one", "two"]);
        if api == "openai" {
            assert_eq!(request(&mock, 1).await.messages()[2]["tool_calls"][1]["type"], "function");
        }
    }
}

#[tokio::test]
async fn a_chat_goes_on_after_a_refusal() {
    let mock = Mock::script(vec![openai(json!({"content": null, "refusal": "No."}), "stop")]).await;
    let (_site, server) = solo(&mock, "").await;
    server.post("/agents/a/chat", json!({"message": "Do harm."})).await;
    let id = server.list("/sessions", "sessions").await[0]["id"].clone();
    let (_, answer) = server.post("/agents/a/chat", json!({"message": "Then do good.", "sessionId": id})).await;
    assert_eq!(answer["reply"], "done", "{answer}");
}

#[tokio::test]
async fn a_declared_provider_sends_the_key_in_its_variable() {
    let mock = Mock::script(vec![]).await;
    let site = Site::new(&mock);
    site.write("tickd.yaml", format!("providers: {{own: {{base_url: '{}/v1', api_key_env: ODD_NAME}}}}", mock.url));
    site.write(".env", "# Saved with bare carriage returns.\rODD_NAME=odd-key\r").agent("a", "model: own/mock");
    site.start().await.tick("a").await;
    assert_eq!(mock.model_requests()[0].headers["authorization"], "Bearer odd-key");
}
