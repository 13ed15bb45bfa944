//! The vendors' rows, and the generic schemes.

use super::*;
use crate::{models::makers::python, support::program::output_of};

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

/// A request as this sender makes it, at `time`. `attempt` goes in whatever changes from one try to the next.
fn request(sender: &str, secret: &str, time: i64, attempt: u8) -> (Headers, String) {
    let body = match sender {
        "stripe" => json!({"id": "evt_1", "type": "invoice.paid", "pending_webhooks": attempt}),
        "gitlab" => json!({"object_kind": "issue", "object_attributes": {"title": "Naïve crash"}}),
        "sentry" => json!({"action": "created", "data": {"issue": {"title": "Naïve crash"}}}),
        "grafana" => json!({"status": "firing", "title": "Naïve crash"}),
        "linear" => {
            json!({"type": "Issue", "data": {"title": "Naïve crash"}, "webhookTimestamp": time * 1000 + i64::from(attempt)})
        }
        "pagerduty" => {
            json!({"event": {"id": "1", "event_type": "incident.triggered", "data": {"title": "Naïve crash"}}})
        }
        _ => json!({"title": "Naïve crash"}),
    };
    let body = format!("{body:#}");
    let mac = |ahead: String| {
        Hmac::<Sha256>::new_from_slice(secret.as_bytes()).unwrap().chain_update(ahead + &body).finalize().into_bytes()
    };
    let hex = hex::encode(mac(String::new()));
    let base64 = BASE64_STANDARD.encode(mac(String::new()));
    let timed = |separator| hex::encode(mac(format!("{time}{separator}")));
    let id = || "d1".to_owned();
    let headers = match sender {
        "stripe" => vec![("stripe-signature", format!("t={time},v1={hex},v1={},v0=00", timed('.')))],
        "gitlab" => vec![("x-gitlab-token", secret.into()), ("idempotency-key", id())],
        "sentry" => vec![
            ("sentry-hook-signature", hex),
            ("sentry-hook-resource", "issue".into()),
            ("request-id", attempt.to_string()),
        ],
        "grafana" => {
            vec![("x-grafana-alerting-signature", timed(':')), ("x-grafana-alerting-timestamp", time.to_string())]
        }
        "linear" => vec![("linear-signature", hex), ("linear-delivery", id())],
        "pagerduty" => vec![("x-pagerduty-signature", format!("v1={}, v1={hex}", timed('x')))],
        "shopify" => vec![
            ("x-shopify-hmac-sha256", base64),
            ("x-shopify-topic", "orders/create".into()),
            ("x-shopify-event-id", id()),
            ("x-shopify-webhook-id", attempt.to_string()),
            ("x-shopify-shop-domain", "shop.example".into()),
            ("x-shopify-api-version", "2026-10".into()),
        ],
        "hmac" => vec![("x-sig", format!("sha256={base64}")), ("idempotency-key", id())],
        "timed" => vec![("x-sig", timed(':')), ("x-time", time.to_string()), ("idempotency-key", id())],
        _ => vec![("x-key", secret.into()), ("idempotency-key", id())],
    };
    (headers, body)
}

/// Each sender's name, its `verify`, its event's type, and whether it signs a time.
const SENDERS: [(&str, &str, &str, bool); 10] = [
    ("stripe", "stripe", "invoice.paid", true),
    ("gitlab", "gitlab", "issue", false),
    ("sentry", "sentry", "issue", false),
    ("grafana", "grafana", "firing", true),
    ("linear", "linear", "Issue", true),
    ("pagerduty", "pagerduty", "incident.triggered", false),
    ("shopify", "shopify", "orders/create", false),
    ("hmac", "{hmac: X-Sig, prefix: sha256=, encoding: base64}", "webhook", false),
    ("timed", "{hmac: X-Sig, timestamp: X-Time}", "webhook", true),
    ("token", "{token: X-Key}", "webhook", false),
];

fn with_all(mock: &Mock) -> Site {
    let mut site = Site::new(mock);
    let hooks =
        SENDERS.map(|(name, verify, ..)| format!("  {name}: {{agent: [a, b], verify: {verify}, secret_env: HOOK}}\n"));
    site.write("tickd.yaml", format!("hooks:\n{}", hooks.concat())).agent("a", MANUAL).agent("b", MANUAL);
    site.set("HOOK", SECRET);
    site
}

#[tokio::test]
async fn each_senders_request_is_one_event_for_each_agent_and_a_forged_or_stale_one_is_none() {
    let mock = Mock::script(vec![]).await;
    let site = with_all(&mock);
    let server = site.start().await;
    for (name, _, _, signs_a_time) in SENDERS {
        let post = async |(headers, body): (Headers, String)| deliver(&server, name, headers, &body).await;
        assert_eq!(post(request(name, "another secret", now(), 0)).await.0, 401, "{name}");
        assert_eq!(post((Vec::new(), "{}".into())).await.0, 401, "{name}");
        if signs_a_time {
            assert_eq!(post(request(name, SECRET, now() - 600, 0)).await.0, 401, "{name}");
        }
        let first = post(request(name, SECRET, now() - 9, 0)).await;
        assert_eq!(first.0, 202, "{name}");
        assert_eq!(post(request(name, SECRET, now(), 1)).await, first, "{name}");
    }
    for agent in ["a", "b"] {
        let all = events(&server, agent, "").await;
        assert_eq!(column(&all, "type"), SENDERS.map(|(_, _, kind, _)| kind));
        assert_eq!(column(&all, "summary")[1..], ["Naïve crash"; 9]);
    }
}

#[tokio::test]
async fn a_hook_can_know_a_redelivery_by_a_field_and_name_its_events() {
    let mock = Mock::script(vec![]).await;
    let site = site(&mock, "key: order.id, summary: 'Order {order.id}'");
    let server = site.start().await;
    for (delivery, order) in [("d1", 7), ("d2", 7), ("d3", 8)] {
        signed(&server, "bearer", delivery, &json!({"order": {"id": order}}).to_string()).await;
    }
    assert_eq!(column(&events(&server, "triage", "").await, "summary"), ["Order 7", "Order 8"]);
}

/// Stripe's package signs. Linear's and Shopify's only verify, so they judge the requests that the test above sends.
#[tokio::test]
#[ignore = "needs TICKD_TEST_PYTHON, and `npm ci` in tests/makers"]
async fn the_makers_packages_agree_on_the_signatures() {
    let mock = Mock::script(vec![]).await;
    let site = with_all(&mock);
    let (_, body) = request("stripe", SECRET, 0, 0);
    let signature = python(&site, &["stripe", &body, SECRET]).await.trim().into();
    assert_eq!(deliver(&site.start().await, "stripe", vec![("stripe-signature", signature)], &body).await.0, 202);
    for sender in ["linear", "shopify"] {
        for (secret, verdict) in [(SECRET, "true"), ("another secret", "false")] {
            let (headers, body) = request(sender, secret, now(), 0);
            let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/makers/verify.js");
            let arguments = [script, sender, SECRET, &Value::from_iter(headers).to_string(), &body];
            assert_eq!(output_of(std::process::Command::new("node").args(arguments)), verdict, "{sender}");
        }
    }
}
