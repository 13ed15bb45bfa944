//! `output.schema`.

use serde_json::{Value, json};

use crate::support::{
    Site, assert_has,
    mock::{Mock, raw, say},
    until,
};

const SCHEMA: &str = "output: {schema: {type: object, properties: {total: {type: integer}}, required: [total]}}";
const GOOD: &str = r#"{"total": 3}"#;

#[tokio::test]
async fn each_format_gets_the_schema_in_its_own_field() {
    let closed = json!({"type": "object", "properties": {"total": {"type": "integer"}}, "required": ["total"], "additionalProperties": false});
    for (api, model, place) in [
        ("openai", "gpt-4.1", "/response_format/json_schema/schema"),
        ("responses", "mock", "/text/format/schema"),
        ("anthropic", "mock", "/output_config/format/schema"),
    ] {
        let mock = Mock::script(vec![say(GOOD)]).await;
        let site = Site::new(&mock);
        site.write("tickd.yaml", format!("providers: {{own: {{api: {api}, base_url: '{}/v1'}}}}", mock.url));
        site.agent("a", &format!("model: own/{model}\n{SCHEMA}"));
        assert_eq!(site.start().await.tick("a").await["result"], GOOD);
        assert_eq!(mock.model_requests()[0].body.pointer(place), Some(&closed), "{api}");
    }
}

#[tokio::test]
async fn a_misfit_gets_one_corrective_turn_and_only_then_may_a_grammar_shut_out_the_tools() {
    for (second, ending) in
        [("```json\n{\"total\": 3}\n```", json!([GOOD, null])), ("Three.", json!([null, "bad_output"]))]
    {
        let mock = Mock::script(vec![say(r#"{"total": "3"}"#), say(second)]).await;
        let site = Site::new(&mock);
        site.agent("a", SCHEMA);
        let tick = site.start().await.tick("a").await;
        assert_eq!(json!([tick["result"], tick["reason"]]), ending);
        let requests = mock.model_requests();
        let constrained = Vec::from_iter(requests.iter().map(|request| request.body.get("response_format").is_some()));
        assert_eq!(constrained, [false, true]);
        assert_has(&requests[0].text, "fit this schema");
        assert_has(&requests[1].text, "at /total: want integer");
    }
}

#[tokio::test]
async fn a_provider_that_refuses_the_schema_is_asked_without_it_and_a_chat_has_none() {
    let refusal = json!({"error": {"message": "output_config.format.schema: 'minimum' is not supported"}});
    let mock = Mock::new(
        move |request| if request.text.contains("json_schema") { raw(400, refusal.clone()) } else { say(GOOD) },
    )
    .await;
    let site = Site::new(&mock);
    site.agent("a", &format!("model: anthropic/mock\n{SCHEMA}"));
    let server = site.start().await;
    site.ok(&["ask", "a", "Hello."]).await;
    assert!(!mock.model_requests()[0].text.contains("total"));
    assert_eq!(server.tick("a").await["result"], GOOD);
    assert_eq!(mock.model_requests().len(), 3);
}

#[tokio::test]
async fn a_result_that_fits_is_the_next_agents_payload_and_one_that_does_not_goes_nowhere() {
    let mock = Mock::script(vec![]).await;
    let site = Site::new(&mock);
    site.agent("first", &format!("command: 'echo working >&2; cat reply'\n{SCHEMA}\ndeliver: {{to: second}}"));
    site.agent("second", "command: cat >> seen");
    let server = site.start().await;
    site.write("reply", r#"{"sum": 3}"#);
    assert_has(&server.tick("first").await["error"], "missing properties 'total'");
    site.write("reply", GOOD);
    let tick = server.tick("first").await;
    assert_eq!(tick["result"], GOOD);
    assert_has(&tick["messages"], "working");
    let seen = until("it has arrived", async || site.read("seen").parse::<Value>().ok()).await;
    assert_eq!(seen["payload"], json!({"total": 3}));
}
