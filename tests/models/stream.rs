//! Replies that come as streams.

use std::time::Duration;

use reqwest::Method;

use super::*;
use crate::support::{
    assert_has,
    mock::{Ending, replies::Said, say},
};

const KEY: &str = "mk-Zq81xVb7Lm3Np0Rt5Wy9";

fn events(format: Format, text: &str) -> Vec<String> {
    replies::events(format, &replies::whole(format, Said::Text(text.into())))
}

#[tokio::test]
async fn what_is_stored_and_sent_back_is_the_same_as_without_streaming() {
    for (api, format) in FORMATS {
        let mut runs = Vec::new();
        for stream in [false, true] {
            let mock = Mock::script(vec![reasoned(format).0, say("Tout va très bien, 日本.")]).await;
            let site = with_provider(&mock, api, stream, "");
            let server = site.start().await;
            let session = server.tick("a").await;
            assert_eq!(session["result"], "Tout va très bien, 日本.", "{api}: {}", session["error"]);
            let steps = server.list(&format!("/sessions/{}/recording", session["id"].as_str().unwrap()), "steps").await;
            let stored: Vec<_> = steps.iter().map(|step| step["entry"]["reply"].clone()).collect();
            let sent = request(&mock, 1).await;
            assert_eq!(sent.body["stream"] == true, stream);
            let after_the_prompt = sent.messages().iter().skip_while(|message| message["role"] != "user").skip(1);
            runs.push((stored, Vec::from_iter(after_the_prompt.cloned()), session["usage"].clone()));
        }
        assert_eq!(runs[0], runs[1], "{api}");
    }
}

#[tokio::test]
async fn a_stream_that_is_cut_stalls_or_reports_an_error_has_failed_and_is_tried_again() {
    for (api, format) in FORMATS {
        let mut cut = events(format, "Half a sentence");
        cut.pop();
        let error = match format {
            Format::Chat => json!({"error": {"type": "server_error", "message": "Overloaded"}}),
            Format::Responses => json!({"type": "error", "code": "server_error", "message": "Overloaded"}),
            Format::Anthropic => {
                json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})
            }
        };
        let broken = [cut.clone(), vec![format!("event: error\ndata: {error}\n\n")]].concat();
        let answers = vec![
            Answer::Stream(cut.clone(), Duration::ZERO, Ending::Close),
            Answer::Stream(cut, Duration::ZERO, Ending::Stall),
            Answer::Stream(broken, Duration::ZERO, Ending::Close),
            say("Whole."),
        ];
        let mock = in_order(answers).await;
        let site = with_provider(&mock, api, true, "timeout: 2s");
        let session = site.start().await.tick("a").await;
        assert_eq!(session["result"], "Whole.", "{api}");
        let notes = said(&session, "note");
        for (note, why) in notes.iter().zip(["stopped before its end", "stalled for 2s", "Overloaded"]) {
            assert_has(note, why);
        }
        assert_eq!(notes.len(), 3);
    }
}

#[tokio::test]
async fn a_reply_may_take_longer_than_the_timeout_while_it_keeps_coming() {
    let text = "word ".repeat(60);
    let mock =
        in_order(vec![Answer::Stream(events(Format::Chat, &text), Duration::from_millis(50), Ending::Close)]).await;
    let site = with_provider(&mock, "openai", true, "timeout: 2s, max_retries: 0");
    assert_eq!(site.start().await.tick("a").await["result"], text.trim());
}

#[tokio::test]
async fn text_in_flight_is_shown_masked_and_is_not_stored() {
    for (api, format) in FORMATS {
        let mut unfinished = events(format, &format!("The key is {KEY}, in flight."));
        unfinished.pop();
        let mock = in_order(vec![Answer::Stream(unfinished, Duration::ZERO, Ending::Stall)]).await;
        let site = with_provider(&mock, api, true, "");
        let server = site.write(".env", format!("MADE_UP={KEY}")).start().await;
        let mut feed = server.request(Method::GET, "/stream").send().await.unwrap();
        let id = server.trigger("a").await;
        let mut seen = String::new();
        let shown = until("the text has come", async || {
            seen += &String::from_utf8_lossy(&feed.chunk().await.unwrap().unwrap());
            let events =
                seen.lines().filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok());
            let texts = events.filter(|event| event["type"] == "text" && event["session"] == id);
            Some(String::from_iter(texts.map(|event| event["text"].as_str().unwrap().to_owned())))
                .filter(|text| text.ends_with('.'))
        })
        .await;
        assert_eq!(shown, "The key is [secret], in flight.");
        assert!(!server.get(&format!("/sessions/{id}/recording")).await.to_string().contains("in flight"));
    }
}

#[tokio::test]
async fn trigger_wait_prints_the_text_as_it_comes() {
    let mock = Mock::script(vec![say(&format!("It is {KEY}."))]).await;
    let site = with_provider(&mock, "anthropic", true, "");
    let _server = site.write(".env", format!("MADE_UP={KEY}")).start().await;
    let ran = site.run(&["trigger", "a", "--wait"]).await;
    assert_has(&ran.err, "It is [secret].\n");
    assert_eq!(ran.out, "It is [secret].\n");
}
