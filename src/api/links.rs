//! The page behind an approval's link. Chats fetch links to preview them, so only a POST decides.

use axum::{
    Router,
    body::Bytes,
    extract::State,
    http::{StatusCode, header},
    response::{Html, IntoResponse, Response},
    routing::get,
};
use tickd_actors::{
    Handle,
    records::{Approval, RequestError, Ruling},
    rules::{
        approvals::{self, Choice},
        links::{ROUTE, Token},
    },
    util::markdown::escaped,
};

use super::{ApiError, Shared, extract::Path};

const PAGE: &str = include_str!("link.html");
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'";

pub fn routes() -> Router<Handle> {
    Router::new().route(&format!("{ROUTE}{{token}}"), get(show).post(decide))
}

fn page(content: Result<String, RequestError>) -> Response {
    let (status, content) = match content {
        Ok(content) => (StatusCode::OK, content),
        Err(refusal) => {
            let ApiError(status, why) = refusal.into();
            (status, format!("<h1>Nothing was decided</h1>{}", paragraph(&crate::logging::masked(&why))))
        }
    };
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
        // ntfy's web app posts from its own origin. The link is all the proof there is, and no cookie adds to it.
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
    ];
    (status, headers, Html(PAGE.replace("<!-- content -->", &content))).into_response()
}

fn paragraph(text: &str) -> String {
    format!("<p>{}</p>", escaped(text))
}

/// With the name of the sink that got the link. A forged link looks like a used one.
async fn find(handle: &Handle, token: &str) -> Result<(Approval, String), RequestError> {
    let gone = || RequestError::NotFound("This link has been used, has run out, or is not whole.".into());
    let token = Token::parse(token).ok_or_else(gone)?;
    let approval = handle.ledger().waiting_approval(token.approval).await?.ok_or_else(gone)?;
    let sink = token.sink(&approval, &handle.workspace().settings).ok_or_else(gone)?.to_owned();
    Ok((approval, sink))
}

async fn show(State(handle): Shared, Path(token): Path<String>) -> Response {
    page(find(&handle, &token).await.map(|(approval, _)| form(&approval.masked(&handle.workspace().mask))))
}

fn form(approval: &Approval) -> String {
    let Approval { agent, tool, .. } = approval;
    let (heading, subject, field) = match &approval.question {
        Some(question) => (format!("{agent} asks"), approvals::visible(&question.text), "An answer of your own"),
        None => (
            format!("{agent} wants to run {tool}"),
            approvals::arguments_as_text(&approval.arguments),
            "Why not, if you deny it",
        ),
    };
    let mut html = format!("<h1>{}</h1><pre>{}</pre>", escaped(&heading), escaped(&subject));
    html.extend(approvals::background(approval).iter().map(|line| paragraph(line)));
    html += &format!(r#"<form method="post"><label>{field}<textarea name="words"></textarea></label>"#);
    for button in approvals::buttons(approval, true) {
        html += &format!(r#"<button name="button" value="{}">{}</button>"#, button.data, escaped(&button.label));
    }
    if approval.question.is_some() {
        html += "<button>Send my answer</button>";
    }
    html + "</form>" + &paragraph(&format!("It waits until {}.", approval.expires_at.strftime("%F %H:%M UTC")))
}

async fn decide(State(handle): Shared, Path(token): Path<String>, body: Bytes) -> Response {
    let field = |wanted: &str| form_urlencoded::parse(&body).find(|(name, _)| name == wanted).map(|(_, value)| value);
    let words = field("words").map(|words| words.replace("\r\n", "\n"));
    let choice = match field("button").and_then(|data| approvals::tapped(&data)) {
        Some((_, Choice::Deny { .. })) => Choice::Deny { reason: words },
        Some((_, choice)) => choice,
        None => Choice::Answer(words.unwrap_or_default()),
    };
    let decided = async {
        let (approval, sink) = find(&handle, &token).await?;
        let signed = Ruling { by: format!("a reader of {sink}"), via: "its link".into(), ..Ruling::default() };
        let decided = handle.ledger().decide(approval, choice, signed).await?;
        let said = decided.decision.zip(decided.ruling).map(|(verdict, ruling)| approvals::in_words(verdict, &ruling));
        Ok(format!("<h1>Done</h1>{}", paragraph(&said.unwrap_or_default())))
    };
    page(decided.await)
}
