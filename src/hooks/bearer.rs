//! Any sender that can set an `Authorization` header.

use serde_json::Value;
use tickd_config::Section;

use super::hook::{Description, Hook, Incoming, Rejection, guess};
use crate::net;

struct Bearer;

pub fn read(_: &mut Section<'_>) -> Option<Box<dyn Hook>> {
    Some(Box::new(Bearer))
}

impl Hook for Bearer {
    fn verify(&self, secret: &str, request: &Incoming<'_>) -> Result<(), Rejection> {
        if net::bears(request.headers, secret) {
            return Ok(());
        }
        Err(Rejection::Unproven("send the hook's secret as `Authorization: Bearer SECRET`"))
    }

    /// Two equal bodies with no id may well be two events.
    fn describe<'a>(&self, request: &Incoming<'a>, payload: &'a Value) -> Description<'a> {
        guess(request, payload)
    }
}
