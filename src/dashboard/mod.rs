//! The dashboard's files. They hold no data: the page asks the API, with the token, like any client.

use axum::{Router, http::header, routing::get};

/// No inline script or style, nothing from elsewhere, and no way to turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; \
                      form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

const FILES: [(&str, &str, &str); 6] = [
    ("/", "text/html; charset=utf-8", include_str!("index.html")),
    ("/assets/style.css", "text/css; charset=utf-8", include_str!("style.css")),
    ("/assets/icon.svg", "image/svg+xml", include_str!("icon.svg")),
    ("/assets/app.js", "text/javascript; charset=utf-8", include_str!("app.js")),
    ("/assets/pages.js", "text/javascript; charset=utf-8", include_str!("pages.js")),
    ("/assets/parts.js", "text/javascript; charset=utf-8", include_str!("parts.js")),
];

pub fn routes() -> Router {
    FILES.into_iter().fold(Router::new(), |router, (path, kind, content)| {
        let headers = [
            (header::CONTENT_TYPE, kind),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "no-referrer"),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        router.route(path, get((headers, content)))
    })
}
