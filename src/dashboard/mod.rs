//! The dashboard's files. They hold no data: the page asks the API, with the token, like any client.

use axum::Router;
use axum::http::header;
use axum::routing::get;

/// No inline script or style, nothing from elsewhere, and one place that may parse markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; \
                      form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types markdown";

struct File {
    route: &'static str,
    kind: &'static str,
    content: &'static str,
}

/// Each is served under its own name.
macro_rules! assets {
    ($kind:literal: $($name:literal),+ $(,)?) => {
        [$(File { route: concat!("/assets/", $name), kind: $kind, content: include_str!($name) }),+]
    };
}

pub fn routes() -> Router {
    let page = File { route: "/", kind: "text/html; charset=utf-8", content: include_str!("index.html") };
    let scripts = assets!("text/javascript; charset=utf-8":
        "api.js",
        "app.js",
        "controls.js",
        "dom.js",
        "format.js",
        "markdown.js",
        "pages/agent.js",
        "pages/alerts.js",
        "pages/approvals.js",
        "pages/costs.js",
        "pages/daemon.js",
        "pages/inbox.js",
        "pages/notes.js",
        "pages/overview.js",
        "pages/session.js",
        "pages/sessions.js",
        "pages/sign-in.js",
        "pages/system.js",
        "parts.js",
        "place.js",
        "stream.js",
    );
    let others = [assets!("text/css; charset=utf-8": "style.css"), assets!("image/svg+xml": "icon.svg"), [page]];
    scripts.into_iter().chain(others.into_iter().flatten()).fold(
        Router::new(),
        |router, File { route, kind, content }| {
            let headers = [
                (header::CONTENT_TYPE, kind),
                (header::CONTENT_SECURITY_POLICY, POLICY),
                (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
                (header::REFERRER_POLICY, "no-referrer"),
                (header::CACHE_CONTROL, "no-cache"),
            ];
            router.route(route, get((headers, content)))
        },
    )
}
