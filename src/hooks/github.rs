//! GitHub's webhooks.

use serde_json::Value;
use tickd_config::Section;

use super::hook::{Description, Hook, Incoming, Rejection, first};

struct GitHub;

pub fn read(_: &mut Section<'_>) -> Option<Box<dyn Hook>> {
    Some(Box::new(GitHub))
}

impl Hook for GitHub {
    fn verify(&self, secret: &str, request: &Incoming<'_>) -> Result<(), Rejection> {
        let signature = request.hex_header("x-hub-signature-256", "sha256=").ok_or(Rejection::BAD_SIGNATURE)?;
        request.check_signature(secret.as_bytes(), "", &signature)
    }

    fn describe<'a>(&self, request: &Incoming<'a>, payload: &'a Value) -> Description<'a> {
        let kind = request.header("x-github-event");
        let number = payload.pointer("/issue/number").or(payload.pointer("/pull_request/number"));
        let number = number.map(|number| format!("#{number}"));
        let titles =
            ["/issue/title", "/pull_request/title", "/head_commit/message", "/release/name", "/workflow_run/name"];
        let words = [
            first(payload, &["/repository/full_name"]),
            kind,
            first(payload, &["/action"]),
            number.as_deref(),
            first(payload, &titles),
        ];
        Description {
            kind,
            source: "github",
            identity: request.id_or_body(request.header("x-github-delivery")),
            summary: Some(Vec::from_iter(words.into_iter().flatten()).join(" ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{super::hook::headers, *};

    /// From GitHub's "Validating webhook deliveries".
    #[test]
    fn accepts_githubs_published_example() {
        let signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
        let headers = &headers(&[("x-hub-signature-256", signature)]);
        let check = |body: &str| {
            let request = Incoming { hook: "h", headers, body: body.as_bytes(), now: jiff::Timestamp::UNIX_EPOCH };
            GitHub.verify("It's a Secret to Everybody", &request)
        };
        assert_eq!(check("Hello, World!"), Ok(()));
        assert_eq!(check("Hello, World?"), Err(Rejection::BAD_SIGNATURE));
    }
}
