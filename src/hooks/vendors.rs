//! Senders that need nothing but a row: a scheme, and where their fields are.

use std::borrow::Cow::Borrowed;

use serde_json::Value;
use tickd_config::Kind;

use self::Place::{Body, Header};
use super::{
    hook::{Description, Hook, Incoming, Rejection, first},
    schemes::{Encoding, Scheme, Signature, SignedTime},
};

#[derive(Clone)]
struct Vendor {
    name: &'static str,
    scheme: Scheme,
    kind: Place,
    /// Of what is the same in a redelivery. Without one, that is the body.
    id: Option<Place>,
    /// JSON pointers, best first.
    summary: &'static [&'static str],
}

#[derive(Clone, Copy)]
enum Place {
    Header(&'static str),
    Body(&'static str),
}

const fn hmac(header: &'static str, prefix: &'static str, encoding: Encoding, time: SignedTime) -> Scheme {
    Scheme::Hmac(Signature { header: Borrowed(header), prefix: Borrowed(prefix), encoding, time })
}

const VENDORS: [Vendor; 7] = [
    Vendor {
        name: "stripe",
        scheme: hmac("stripe-signature", "v1=", Encoding::Hex, SignedTime::Beside),
        kind: Body("/type"),
        id: Some(Body("/id")),
        summary: &[],
    },
    Vendor {
        name: "gitlab",
        scheme: Scheme::Token(Borrowed("x-gitlab-token")),
        kind: Body("/object_kind"),
        id: Some(Header("idempotency-key")),
        summary: &["/object_attributes/title", "/object_attributes/note", "/commits/0/title", "/commit/title"],
    },
    Vendor {
        name: "sentry",
        scheme: hmac("sentry-hook-signature", "", Encoding::Hex, SignedTime::None),
        kind: Header("sentry-hook-resource"),
        // Its Request-ID may change from one try to the next.
        id: None,
        summary: &["/data/issue/title", "/data/event/title", "/data/error/title", "/data/description_title"],
    },
    Vendor {
        name: "grafana",
        scheme: hmac(
            "x-grafana-alerting-signature",
            "",
            Encoding::Hex,
            SignedTime::Header(Borrowed("x-grafana-alerting-timestamp")),
        ),
        kind: Body("/status"),
        id: None,
        summary: &["/title", "/commonLabels/alertname"],
    },
    Vendor {
        name: "linear",
        scheme: hmac("linear-signature", "", Encoding::Hex, SignedTime::Field("webhookTimestamp")),
        kind: Body("/type"),
        id: Some(Header("linear-delivery")),
        summary: &["/data/title", "/data/body", "/data/name"],
    },
    Vendor {
        name: "pagerduty",
        scheme: hmac("x-pagerduty-signature", "v1=", Encoding::Hex, SignedTime::None),
        kind: Body("/event/event_type"),
        id: Some(Body("/event/id")),
        summary: &["/event/data/title", "/event/data/content"],
    },
    Vendor {
        name: "shopify",
        scheme: hmac("x-shopify-hmac-sha256", "", Encoding::Base64, SignedTime::None),
        kind: Header("x-shopify-topic"),
        id: Some(Header("x-shopify-event-id")),
        summary: &["/name", "/title"],
    },
];

pub fn kinds() -> impl Iterator<Item = Kind> {
    VENDORS.into_iter().map(|vendor| Kind::new(vendor.name, move |_| Some(Box::new(vendor.clone()) as Box<dyn Hook>)))
}

impl Hook for Vendor {
    fn verify(&self, secret: &str, request: &Incoming<'_>) -> Result<(), Rejection> {
        self.scheme.verify(secret, request)
    }

    fn describe<'a>(&self, request: &Incoming<'a>, payload: &'a Value) -> Description<'a> {
        let find = |place| match place {
            Header(name) => request.header(name),
            Body(pointer) => first(payload, &[pointer]),
        };
        Description {
            kind: find(self.kind),
            source: self.name,
            identity: request.id_or_body(self.id.and_then(find)),
            summary: first(payload, self.summary).map(String::from),
        }
    }
}
