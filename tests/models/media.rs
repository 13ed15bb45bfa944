//! Images and PDFs: how they reach a model, and how they are kept.

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::Method;

use super::*;
use crate::{
    inbox::{MANUAL, events, send},
    store::embedded::backup,
    support::{
        assert_has,
        media::{PNG, pdf, png},
        mock::{bash, call, say},
    },
};

const TOTAL: &str = "Total 42 EUR";

/// One event for `a`, with an image and a PDF.
pub async fn send_both(site: &Site) {
    site.write("photo.png", png()).write("bill.pdf", pdf(TOTAL));
    site.ok(&["send", "a", "--attach", "photo.png", "--attach", "bill.pdf"]).await;
}

fn seeing(mock: &Mock, api: &str, sees: &str, more: &str) -> Site {
    let site = with_provider(mock, api, false, "");
    site.agent("a", &format!("{}{MANUAL}\n{more}", model("own", sees)));
    site
}

/// The parts of a request that are not text, a call or its result.
fn media_in(request: &Request) -> Vec<Value> {
    let parts = request.messages().iter().filter_map(|message| message["content"].as_array()).flatten();
    let is_media =
        |part: &&Value| ["image", "file", "document"].iter().any(|word| part["type"].to_string().contains(word));
    let mut media = Vec::from_iter(parts.filter(is_media).cloned());
    media.iter_mut().for_each(|part| drop(part.as_object_mut().unwrap().remove("cache_control")));
    media
}

#[tokio::test]
async fn an_events_image_and_pdf_reach_a_model_that_sees_them_in_each_format() {
    let bill = BASE64_STANDARD.encode(pdf(TOTAL));
    let image_url = format!("data:image/png;base64,{PNG}");
    let file_data = format!("data:application/pdf;base64,{bill}");
    for (api, format) in FORMATS {
        let mock = Mock::script(vec![]).await;
        let site = seeing(&mock, api, "sees: [image, pdf]", "");
        send_both(&site).await;
        let server = site.start().await;
        assert_ended(&server.tick("a").await, "succeeded");
        let filename = format!("{}.pdf", events(&server, "a", "").await[0]["attachments"][1]["id"].as_str().unwrap());
        let source = |media_type, data| json!({"type": "base64", "media_type": media_type, "data": data});
        let expected = match format {
            Format::Chat => [
                json!({"type": "image_url", "image_url": {"url": image_url}}),
                json!({"type": "file", "file": {"filename": filename, "file_data": file_data}}),
            ],
            Format::Responses => [
                json!({"type": "input_image", "image_url": image_url, "detail": "auto"}),
                json!({"type": "input_file", "filename": filename, "file_data": file_data}),
            ],
            Format::Anthropic => [
                json!({"type": "image", "source": source("image/png", PNG)}),
                json!({"type": "document", "source": source("application/pdf", &bill)}),
            ],
        };
        assert_eq!(media_in(&mock.model_requests()[0]), expected);
    }
}

#[tokio::test]
async fn read_file_web_fetch_and_mcp_show_what_they_bring_in_each_format() {
    let web = Mock::new(|_| Answer::File("application/octet-stream", pdf(TOTAL).into())).await;
    let picture = json!({"content": [{"type": "image", "mimeType": "image/png", "data": PNG}]});
    let kit = crate::mcp::over_http(move |_| Some(picture.clone())).await;
    let calls =
        [("read_file", json!({"path": "photo"})), ("web_fetch", json!({"url": web.url})), ("kit__greet", json!({}))];
    for (api, _) in FORMATS {
        let mock = Mock::script(calls.clone().map(|(tool, arguments)| call(tool, arguments)).into()).await;
        let keys = "tools: {allow: [files, web, kit]}\nsandbox: {private_hosts: [127.0.0.1]}";
        let site = seeing(&mock, api, "sees: [image, pdf]", keys);
        site.write("photo", png())
            .write("tickd.yaml", site.read("tickd.yaml") + &format!("\nmcp: {{kit: {{url: '{}'}}}}", kit.url));
        site.ok(&["send", "a", "look"]).await;
        assert_ended(&site.start().await.tick("a").await, "succeeded");
        assert_eq!(
            Vec::from_iter(mock.model_requests().iter().map(|request| media_in(request).len())),
            [0, 1, 2, 3],
            "{api}"
        );
    }
}

#[tokio::test]
async fn a_model_that_cannot_see_gets_a_pdfs_text_and_a_note_for_the_rest() {
    let mock = Mock::script(vec![]).await;
    let site = seeing(&mock, "openai", "sees: []", "");
    send_both(&site).await;
    site.write("torn.pdf", &pdf(TOTAL)[..200]).ok(&["send", "a", "--attach", "torn.pdf"]).await;
    assert_ended(&site.start().await.tick("a").await, "succeeded");
    let request = &mock.model_requests()[0];
    for words in [TOTAL, "you cannot see images", "its text cannot be read"] {
        assert_has(crate::inbox::prompt(request), words);
    }
}

#[tokio::test]
async fn a_file_that_the_provider_refuses_costs_the_tick_only_that_file() {
    let mock = Mock::new(
        |request| if request.text.contains(PNG) { error(400, "Could not process image") } else { say("done") },
    )
    .await;
    let site = seeing(&mock, "anthropic", "sees: [image]", "");
    send_both(&site).await;
    assert_ended(&site.start().await.tick("a").await, "succeeded");
    assert_has(&mock.model_requests()[1].text, "your provider refused it");
}

#[tokio::test]
async fn attachments_are_the_first_thing_that_compaction_drops() {
    let mock = Mock::script(vec![bash("seq 1000 3000")]).await;
    let site = seeing(&mock, "openai", "sees: [image, pdf], context_window: 8000", "tools: {allow: [bash]}");
    send_both(&site).await;
    assert_ended(&site.start().await.tick("a").await, "succeeded");
    let [first, second] = &mock.model_requests()[..] else { panic!("not two calls") };
    assert_eq!([media_in(first).len(), media_in(second).len()], [2, 0]);
    assert!(second.text.contains("dropped to save room") && second.text.contains("2500"));
}

#[tokio::test]
async fn an_attachment_is_stored_once_is_in_backups_and_goes_with_the_last_that_holds_it() {
    let mock = Mock::script(vec![]).await;
    let site = seeing(&mock, "openai", "sees: [image]", "");
    site.agent("b", MANUAL).write("same.png", png());
    send_both(&site).await;
    site.ok(&["send", "b", "--attach", "same.png"]).await;
    assert_eq!(backup(&site, "all.jsonl").await.concat().matches(PNG).count(), 1);
    std::fs::remove_dir_all(site.root.join(".tickd")).unwrap();
    site.ok(&["restore", "all.jsonl"]).await;

    site.write("tickd.yaml", site.read("tickd.yaml") + "\nretention: {days: 0.00002, min_sessions_per_agent: 0}");
    let server = site.start().await;
    let attached = events(&server, "a", "").await[0]["attachments"].take();
    let status = async |place: usize| {
        Server::send(server.request(Method::GET, &format!("/attachments/{}", attached[place]["id"].as_str().unwrap())))
            .await
            .0
    };
    server.trigger("a").await;
    assert_has(&request(&mock, 0).await.text, PNG);
    until("the PDF is gone", async || (status(1).await == 404).then_some(())).await;
    assert_eq!(status(0).await, 200);
    server.trigger("b").await;
    until("the image is gone", async || (status(0).await == 404).then_some(())).await;
}

#[tokio::test]
async fn attachments_beyond_the_limits_are_refused_whole() {
    let mock = Mock::script(vec![]).await;
    let (_site, server) = solo(&mock, MANUAL).await;
    let file = |data: &str| json!({"name": "x", "data": data});
    for (attachments, status, words) in [
        (vec![file("not base64!")], 400, "base64"),
        (vec![file(PNG); 21], 413, "at most 20"),
        (vec![file(&"A".repeat(14 << 20))], 413, "10 MiB"),
    ] {
        let (got, body) = server.post("/agents/a/inbox", json!({"attachments": attachments})).await;
        assert_eq!(got, status);
        assert_has(body, words);
    }
    send(&server, "a", json!({"attachments": vec![file(PNG); 20]})).await;
    assert_eq!(events(&server, "a", "").await.len(), 1);
}
