//! Against a model server that this project did not write.

use serde_json::Value;

use crate::support::{Site, mock::Mock};

/// A small model on a busy CPU needs far longer than the usual deadline.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(600);

/// `TICKD_TEST_MODEL_URL=http://127.0.0.1:8080 cargo test --test tickd models::real -- --ignored --nocapture`
#[tokio::test]
#[ignore = "needs a server that speaks all three formats, such as llama.cpp, at TICKD_TEST_MODEL_URL"]
async fn a_scheduled_tick_runs_through_a_real_server_in_every_format() {
    let url = std::env::var("TICKD_TEST_MODEL_URL").expect("TICKD_TEST_MODEL_URL is not set");
    let mock = Mock::script(vec![]).await;
    for (api, _) in super::FORMATS {
        let site = Site::new(&mock);
        site.ok(&["init"]).await;
        let provider = format!("providers: {{local: {{api: {api}, stream: true, base_url: '{url}/v1'}}}}");
        site.write("tickd.yaml", site.read("tickd.yaml") + &provider).agent(
            "monitor",
            "model: {provider: local/small, temperature: 0, max_tokens: 200}\n\
             schedule: {interval: 1d, prompt: \"Run `df -h /` and save a one-line summary to memory\"}\n\
             tools: {allow: [bash, memory_write], deny: [memory_read, memory_forget]}\n\
             limits: {max_iterations: 6}",
        );
        println!("{}", site.ok(&["check", "--live"]).await);
        let server = site.start().await;
        let ended = async {
            loop {
                match server.list("/sessions", "sessions").await.pop() {
                    Some(session) if !session["finishedAt"].is_null() => break session,
                    _ => tokio::time::sleep(std::time::Duration::from_millis(250)).await,
                }
            }
        };
        let listed = tokio::time::timeout(PATIENCE, ended).await.expect("the tick did not end");
        let session = server.ended(listed["id"].as_str().unwrap()).await;
        println!("{api}: {session}");
        assert_eq!([&session["trigger"], &session["status"]], ["schedule", "succeeded"], "{api}");
        let worked = |message: &Value| message["role"] == "tool" && message["isError"] != true;
        assert!(session["messages"].as_array().unwrap().iter().any(worked), "{api}: no tool ran");
        assert!(session["usage"]["inputTokens"].as_u64() > Some(0));
    }
}
