//! What the model table and the list of providers decide, and `check --live`.

use tickd_config::{Overrides, Workspace};

use super::*;
use crate::support::{
    assert_has,
    mock::{call, say},
};

fn load(site: &Site) -> Workspace {
    Workspace::load(&site.root, tickd::catalog().into(), Overrides::default()).unwrap()
}

#[tokio::test]
async fn the_starter_runs_on_a_model_of_today() {
    let mock = Mock::script(vec![]).await;
    let site = Site::new(&mock);
    site.ok(&["init"]).await;
    assert!(!site.ok(&["check", "--live"]).await.contains("retire"));
    let _server = site.start().await;
    let sent = request(&mock, 1).await.body;
    assert_eq!((&sent["model"], &sent["max_tokens"]), (&json!("claude-sonnet-5-5"), &json!(128_000)));
}

#[tokio::test]
async fn a_retirement_is_told_from_sixty_days_before_with_the_successor() {
    let mock = Mock::script(vec![]).await;
    let site = Site::new(&mock);
    site.agent("a", "model: {provider: openai/mock, fallback: anthropic/claude-sonnet-4-5}");
    let advice = |day: &str| load(&site).model_advice(day.parse().unwrap()).pop().map(|problem| problem.message);
    assert_eq!(advice("2026-09-30"), None);
    assert_has(advice("2026-10-01").unwrap(), "retires on 2026-11-30; its successor is anthropic/claude-sonnet-5-5");
    assert_has(site.ok(&["check"]).await, "claude-sonnet-4-5 was retired on 2026-11-30");
}

#[tokio::test]
async fn only_a_built_in_provider_at_its_own_address_streams_and_uses_responses_unasked() {
    let mock = Mock::script(vec![]).await;
    let site = Site::new(&mock);
    let cases = [
        ("", "", "responses", true),
        ("OPENAI_BASE_URL=https://api.openai.com/v1/", "", "responses", true),
        ("OPENAI_BASE_URL=http://127.0.0.1:1/v1", "", "openai", false),
        ("", "providers: {openai: {base_url: 'http://127.0.0.1:1/v1'}}", "openai", false),
        ("", "providers: {openai: {api: openai, stream: false}}", "openai", false),
    ];
    for (variables, settings, api, stream) in cases {
        let provider = &load(site.write(".env", variables).write("tickd.yaml", settings)).settings.providers["openai"];
        assert_eq!((provider.api.kind, provider.stream), (api, stream), "{variables}{settings}");
    }
}

#[tokio::test]
async fn models_that_take_tools_only_through_responses_get_them_there() {
    for (name, format) in
        [("gpt-6.2-sol", Format::Responses), ("gpt-5.5-pro", Format::Responses), ("gpt-5.4", Format::Chat)]
    {
        let mock = Mock::script(vec![]).await;
        let (_site, server) = solo(&mock, &format!("model: openai/{name}")).await;
        assert_ended(&server.tick("a").await, "succeeded");
        assert_eq!(request(&mock, 0).await.format(), Some(format), "{name}");
    }
}

#[tokio::test]
async fn a_temperature_that_a_model_would_refuse_is_left_out_with_a_note() {
    for (name, is_sent) in
        [("anthropic/claude-opus-4-7", false), ("openai/gpt-6-luna", false), ("anthropic/claude-sonnet-4-6", true)]
    {
        let mock = Mock::script(vec![]).await;
        let (site, server) = solo(&mock, &format!("model: {{provider: {name}, temperature: 0.7}}")).await;
        assert_ended(&server.tick("a").await, "succeeded");
        assert_eq!(request(&mock, 0).await.body.get("temperature").is_some(), is_sent, "{name}");
        assert_eq!(site.ok(&["check"]).await.contains("model.temperature: is left out"), !is_sent);
    }
}

#[tokio::test]
async fn the_window_and_what_a_model_sees_come_from_the_table_unless_the_file_says() {
    let mock = Mock::script(vec![]).await;
    let site = Site::new(&mock);
    site.agent("a", "model: anthropic/claude-sonnet-5-5").agent("b", "model: openrouter/anthropic/claude-haiku-4.5");
    site.agent("c", "model: {provider: anthropic/claude-sonnet-5-5, context_window: 9000, sees: [PDF]}").agent("d", "");
    let checked: Value = serde_json::from_str(&site.ok(&["check", "--json"]).await).unwrap();
    let found =
        checked["daemons"].as_array().unwrap().iter().map(|daemon| json!([daemon["contextWindow"], daemon["sees"]]));
    let both = ["image", "pdf"];
    assert_eq!(Value::from_iter(found), json!([[1_000_000, both], [200_000, both], [9000, ["pdf"]], [128_000, []]]));
}

#[tokio::test]
async fn a_dollar_budget_counts_what_each_call_really_costs_with_no_set_up() {
    let claude = replies::anthropic(json!([{"type": "text", "text": "done"}]), "end_turn");
    let cached = json!({"input_tokens": 0, "cache_read_input_tokens": 20_000_000, "output_tokens": 0});
    let chat = replies::chat(json!({"content": "done"}), "stop");
    let own_key =
        json!({"prompt_tokens": 1, "is_byok": true, "cost": 0.5, "cost_details": {"upstream_inference_cost": 10.0}});
    let cases = [
        ("anthropic/claude-sonnet-5-5", "", &claude, cached.clone(), 2.0),
        (
            "anthropic/claude-sonnet-5-5",
            "prices: {anthropic/claude-sonnet-5-5: {input: 4, output: 0}}",
            &claude,
            cached,
            4.0,
        ),
        ("openai/gpt-5.4", "", &chat, json!({"prompt_tokens": 200_000, "completion_tokens": 100_000}), 2.0),
        ("openai/gpt-5.4", "", &chat, json!({"prompt_tokens": 600_000}), 3.0),
        ("openrouter/maker/mock", "", &chat, own_key, 10.5),
    ];
    for (name, settings, reply, usage, dollars) in cases {
        let mock = in_order(vec![Answer::Reply(replies::with(reply, json!({"usage": usage})))]).await;
        let site = Site::new(&mock);
        site.write("tickd.yaml", settings)
            .agent("a", &format!("model: {name}\nbudget: {{usd_per_day: 1, tokens_per_day: off}}"));
        let server = site.start().await;
        let cost = server.tick("a").await["usage"]["costUsd"].as_f64().unwrap();
        assert!((cost - dollars).abs() < 1e-9, "{name}: {cost}");
        assert_ended(&server.tick("a").await, "budget");
    }
}

#[tokio::test]
async fn a_live_check_calls_each_model_once_and_posts_to_no_sink() {
    let mock = Mock::new(|request| match request.body["model"].as_str() {
        Some("spare") => error(401, "bad key sk-ANTHROPIC-made-up"),
        Some(_) => call("confirm", json!({})),
        None => say(""),
    })
    .await;
    let site = Site::new(&mock);
    let settings =
        format!("sinks: {{pager: {{url: '{}/pager'}}}}\nmcp: {{kit: {{command: [bash, kit.sh]}}}}", mock.url);
    site.write("tickd.yaml", settings).write("kit.sh", include_str!("../mcp/server.sh")).agent("a", "").agent("b", "");
    site.ok(&["check"]).await;
    assert!(mock.requests_to("/").is_empty());
    let said = site.ok(&["check", "--live"]).await;
    for part in ["ok: model openai/mock", "it called the tool", "ok: mcp kit", "ok: sink pager"] {
        assert_has(&said, part);
    }
    assert_eq!((mock.model_requests().len(), mock.requests_to("/pager").len()), (1, 0));
    site.write("kit.sh", "echo no config >&2").agent("b", &model("openai", "fallback: anthropic/spare"));
    let ran = site.run(&["check", "--live"]).await;
    for part in ["bad key [secret]; check the key in ANTHROPIC_API_KEY", "no config", "2 error(s)"] {
        assert_has(&ran.out, part);
    }
    assert!(ran.code == 1 && !site.root.join(".tickd").exists());
}
