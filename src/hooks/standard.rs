//! Senders that follow Standard Webhooks.

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD},
};
use serde_json::Value;
use tickd_config::Section;

use super::hook::{Description, Hook, Incoming, Rejection, guess};

struct Standard;

pub fn read(_: &mut Section<'_>) -> Option<Box<dyn Hook>> {
    Some(Box::new(Standard))
}

impl Hook for Standard {
    fn verify(&self, secret: &str, request: &Incoming<'_>) -> Result<(), Rejection> {
        let fix = "this hook's secret is not base64; copy it whole from the sender, `whsec_` and all";
        let key = key(secret).ok_or(Rejection::UnusableSecret(fix))?;
        let prefix = prefix(request);
        let id = request.header(&format!("{prefix}-id")).ok_or(Rejection::BAD_SIGNATURE)?;
        let time = request.fresh_time(&format!("{prefix}-timestamp")).ok_or(Rejection::BAD_SIGNATURE)?;
        // There are several while the sender rotates its key.
        let written = request.header(&format!("{prefix}-signature")).unwrap_or_default().split(' ');
        let mut signatures =
            written.filter_map(|signature| BASE64_STANDARD.decode(signature.strip_prefix("v1,")?).ok());
        if signatures.any(|signature| request.check_signature(&key, &format!("{id}.{time}."), &signature).is_ok()) {
            return Ok(());
        }
        Err(Rejection::BAD_SIGNATURE)
    }

    fn describe<'a>(&self, request: &Incoming<'a>, payload: &'a Value) -> Description<'a> {
        let id = request.header(&format!("{}-id", prefix(request)));
        Description { identity: request.id_or_body(id), ..guess(request, payload) }
    }
}

/// Of its headers' names. Svix, where the scheme comes from, still sends them under its own.
fn prefix(request: &Incoming<'_>) -> &'static str {
    if request.header("webhook-id").is_some() { "webhook" } else { "svix" }
}

/// Senders differ on whether they pad it.
fn key(secret: &str) -> Option<Vec<u8>> {
    let key = BASE64_STANDARD_NO_PAD.decode(secret.trim_start_matches("whsec_").trim_end_matches('='));
    key.ok().filter(|key| !key.is_empty())
}

#[cfg(test)]
mod tests {
    use super::{super::hook::headers, *};

    /// From the Standard Webhooks reference libraries' tests.
    #[test]
    fn accepts_the_standard_webhooks_example_for_five_minutes() {
        let headers = &headers(&[
            ("webhook-id", "msg_p5jXN8AQM9LWM0D4loKWxJek"),
            ("webhook-timestamp", "1614265330"),
            ("webhook-signature", "v1,AAAA v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="),
        ]);
        let is_taken = |late: i64| {
            let now = jiff::Timestamp::from_second(1_614_265_330 + late).unwrap();
            let request = Incoming { hook: "h", headers, body: br#"{"test": 2432232314}"#, now };
            Standard.verify("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", &request).is_ok()
        };
        assert_eq!([0, 300, 301, -301].map(is_taken), [true, true, false, false]);
    }
}
