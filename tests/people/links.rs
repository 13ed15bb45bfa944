//! The link that decides one approval.

use super::*;
use crate::{
    alerts::letters,
    support::program::{self, Running},
};

const PUBLIC: &str = "https://tickd.example.com";

async fn open(request: reqwest::RequestBuilder) -> (u16, String) {
    let request =
        request.header("host", "tickd.example.com").header("origin", "null").header("x-forwarded-for", "203.0.113.9");
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

#[tokio::test]
async fn a_link_shows_one_call_decides_it_once_by_post_and_is_kept_nowhere() {
    let mock = Mock::script(vec![bash("echo '<script>' >> log"), bash("echo second >> log")]).await;
    let site = Site::new(&mock);
    let sinks = format!("{{phone: {{url: '{0}/phone', links: true}}, team: {{url: '{0}/team'}}}}", mock.url);
    site.write("tickd.yaml", format!("server: {{public_url: '{PUBLIC}/'}}\nsinks: {sinks}"));
    site.agent("a", "tools: {ask: [bash]}\napprovals: {to: [phone, team, b]}")
        .agent("b", "model: openai/deaf\ntools: {allow: [git]}");
    let server = site.start().await;
    let id = server.trigger("a").await;
    let path = letters(&mock, "/phone", 1).await[0]["url"].as_str().unwrap().replace(PUBLIC, "");
    assert!(letters(&mock, "/team", 1).await[0].get("url").is_none());
    server.stop().await;

    let server = site.start().await;
    let link = format!("{}{path}", server.url);
    let (status, page) = open(server.http.get(format!("{link}?button=approve"))).await;
    assert!(status == 200 && page.contains("echo '&lt;script&gt;' &gt;&gt; log"), "{page}");
    let approve = format!("button={}", page.split_once("value=\"").unwrap().1.split_once('"').unwrap().0);
    let forged = format!("{}{}", &link[..link.len() - 1], if link.ends_with('0') { 1 } else { 0 });
    assert_eq!(open(server.http.post(forged).body(approve.clone())).await.0, 404);
    assert_eq!(open(server.http.post(&link)).await.0, 400);
    assert_eq!(site.read("log"), "");
    assert_eq!(open(server.http.post(&link).body(format!("{approve}&arguments=x"))).await.0, 200);
    assert_eq!(open(server.http.post(&link).body(approve.clone())).await.0, 404);

    let second = until("it asks again", async || {
        mock.requests_to("/phone").into_iter().find(|sent| sent.text.contains("echo second"))?.body["url"]
            .as_str()
            .map(String::from)
    });
    let second = second.await.replace(PUBLIC, &server.url);
    open(server.http.post(second).body(approve.replace("approve", "deny&words=Not+now"))).await;
    let session = server.ended(&id).await;
    assert_eq!(rulings(&session)[1], json!({"by": "a reader of phone", "via": "its link", "reason": "Not now"}));
    assert_eq!(site.read("log"), "<script>\n");
    site.ok(&["backup", "backup"]).await;
    assert!(!(site.read("backup") + &server.log()).contains(&path[path.len() - 32..]));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs ntfy"]
async fn with_real_servers_the_buttons_of_ntfy_decide_and_its_message_is_replaced() {
    let folder = program::folder();
    let port = program::free_port();
    let mut ntfy = std::process::Command::new("ntfy");
    ntfy.current_dir(folder.path()).args(["serve", "--listen-http", &format!("127.0.0.1:{port}")]);
    let _ntfy = Running::start(&mut ntfy, port);
    let topic = format!("http://127.0.0.1:{port}/agents");
    let asked = json!({"question": "Where?", "choices": ["Köln; or, \"else\"", "東京"]});
    let mock = Mock::script(vec![call("ask_person", asked)]).await;
    let site = Site::new(&mock);
    site.write(
        "tickd.yaml",
        format!("server: {{public_url: '{PUBLIC}'}}\nsinks: {{phone: {{url: '{topic}', format: ntfy, links: true}}}}"),
    );
    let server = site.agent("a", "tools: {allow: [ask_person]}\nalerts: {to: [phone]}").start().await;
    let id = server.trigger("a").await;
    let message = async |number: usize| {
        until("ntfy has it", async || {
            let all = server.http.get(format!("{topic}/json?poll=1")).send().await.unwrap().text().await.unwrap();
            serde_json::from_str::<Value>(all.lines().nth(number)?).ok()
        })
        .await
    };
    let first = message(0).await;
    assert_eq!(first["actions"][0]["label"], "Köln; or, \"else\"");
    let action = &first["actions"][1];
    let url = action["url"].as_str().unwrap().replace(PUBLIC, &server.url);
    assert_eq!(open(server.http.post(url).body(action["body"].as_str().unwrap().to_owned())).await.0, 200);
    assert_eq!(outputs(&server.ended(&id).await), ["They answered: 東京"]);
    let second = message(1).await;
    assert_has(&second["message"], "Answered by a reader of phone");
    assert!(second["sequence_id"].is_string() && second["sequence_id"] == first["sequence_id"]);
}
