//! Spans as OTLP has them, in protobuf and in JSON.

use jiff::Timestamp;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SpanContext {
    pub trace: [u8; 16],
    pub span: [u8; 8],
}

#[derive(Clone, Copy)]
pub enum SpanKind {
    Internal = 1,
    Client = 3,
}

/// A value is text, a whole number, a number or a list of texts. One that is null is left out.
pub type Attributes = Vec<(String, Value)>;

pub struct Span {
    pub name: String,
    pub context: SpanContext,
    pub parent: Option<SpanContext>,
    pub links: Vec<SpanContext>,
    pub kind: SpanKind,
    pub start: Timestamp,
    pub end: Timestamp,
    pub attributes: Attributes,
    /// With the status's message.
    pub error: Option<String>,
}

impl SpanContext {
    /// `None` unless it is a valid W3C `traceparent`.
    pub fn parse(header: &str) -> Option<Self> {
        let [version, trace, span, _flags, ..] = Vec::from_iter(header.trim().split('-'))[..] else { return None };
        let context =
            Self { trace: hex::decode(trace).ok()?.try_into().ok()?, span: hex::decode(span).ok()?.try_into().ok()? };
        (version.len() == 2 && version != "ff" && context.trace != [0; 16] && context.span != [0; 8]).then_some(context)
    }
}

/// A message is a list of fields, each with its number for protobuf and its name for JSON.
pub struct Message(Vec<(u64, &'static str, Field)>);

enum Field {
    Text(String),
    Id(Vec<u8>),
    Enum(u64),
    Integer(i64),
    Double(f64),
    Time(Timestamp),
    One(Message),
    Many(Vec<Message>),
}

fn any_value(value: &Value) -> Message {
    Message(vec![match (value, value.as_i64()) {
        (Value::Array(items), _) => (
            5,
            "arrayValue",
            Field::One(Message(vec![(1, "values", Field::Many(items.iter().map(any_value).collect()))])),
        ),
        (_, Some(whole)) => (3, "intValue", Field::Integer(whole)),
        (Value::Number(number), _) => (4, "doubleValue", Field::Double(number.as_f64().unwrap_or_default())),
        _ => (1, "stringValue", Field::Text(value.as_str().map_or_else(|| value.to_string(), String::from))),
    }])
}

fn attributes(all: &Attributes) -> Field {
    let pair = |(key, value): &(String, Value)| {
        Message(vec![(1, "key", Field::Text(key.clone())), (2, "value", Field::One(any_value(value)))])
    };
    Field::Many(all.iter().filter(|(_, value)| !value.is_null()).map(pair).collect())
}

fn ids(context: SpanContext) -> Message {
    Message(vec![(1, "traceId", Field::Id(context.trace.into())), (2, "spanId", Field::Id(context.span.into()))])
}

fn span(span: &Span) -> Message {
    const STATUS_ERROR: u64 = 2;
    let Message(mut fields) = ids(span.context);
    fields.extend(span.parent.map(|parent| (4, "parentSpanId", Field::Id(parent.span.into()))));
    fields.extend([
        (5, "name", Field::Text(span.name.clone())),
        (6, "kind", Field::Enum(span.kind as u64)),
        (7, "startTimeUnixNano", Field::Time(span.start)),
        (8, "endTimeUnixNano", Field::Time(span.end.max(span.start))),
        (9, "attributes", attributes(&span.attributes)),
        (13, "links", Field::Many(span.links.iter().copied().map(ids).collect())),
    ]);
    if let Some(error) = &span.error {
        fields.push((
            15,
            "status",
            Field::One(Message(vec![
                (2, "message", Field::Text(error.clone())),
                (3, "code", Field::Enum(STATUS_ERROR)),
            ])),
        ));
    }
    Message(fields)
}

/// An `ExportTraceServiceRequest`.
pub fn request(resource: &Attributes, spans: &[Span]) -> Message {
    let scope = Message(vec![
        (1, "name", Field::Text("tickd".into())),
        (2, "version", Field::Text(env!("CARGO_PKG_VERSION").into())),
    ]);
    let of_scope =
        Message(vec![(1, "scope", Field::One(scope)), (2, "spans", Field::Many(spans.iter().map(span).collect()))]);
    let resource = Message(vec![(1, "attributes", attributes(resource))]);
    let of_resource =
        Message(vec![(1, "resource", Field::One(resource)), (2, "scopeSpans", Field::Many(vec![of_scope]))]);
    Message(vec![(1, "resourceSpans", Field::Many(vec![of_resource]))])
}

fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

impl Message {
    pub fn json(&self) -> Value {
        let value = |field: &Field| match field {
            Field::Text(text) => json!(text),
            Field::Id(bytes) => json!(hex::encode(bytes)),
            Field::Enum(number) => json!(number),
            Field::Integer(number) => json!(number.to_string()),
            Field::Double(number) => json!(number),
            Field::Time(at) => json!(at.as_nanosecond().to_string()),
            Field::One(message) => message.json(),
            Field::Many(messages) => messages.iter().map(Self::json).collect(),
        };
        self.0.iter().map(|(_, name, field)| (name.to_string(), value(field))).collect()
    }

    pub fn protobuf(&self) -> Vec<u8> {
        let of_field = |(number, _, field): &(u64, &str, Field)| {
            let variable = |value: u64| [varint(number << 3), varint(value)].concat();
            let fixed = |bytes: [u8; 8]| [&varint(number << 3 | 1), &bytes[..]].concat();
            let delimited = |bytes: &[u8]| [&varint(number << 3 | 2), &varint(bytes.len() as u64), bytes].concat();
            match field {
                Field::Text(text) => delimited(text.as_bytes()),
                Field::Id(bytes) => delimited(bytes),
                Field::Enum(value) => variable(*value),
                Field::Integer(value) => variable(*value as u64),
                Field::Double(value) => fixed(value.to_le_bytes()),
                Field::Time(at) => fixed((at.as_nanosecond() as u64).to_le_bytes()),
                Field::One(message) => delimited(&message.protobuf()),
                Field::Many(messages) => messages.iter().flat_map(|message| delimited(&message.protobuf())).collect(),
            }
        };
        self.0.iter().flat_map(of_field).collect()
    }
}
