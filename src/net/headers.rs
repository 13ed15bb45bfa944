//! Reading the headers of a request that has come in.

use axum::http::HeaderMap;
use subtle::ConstantTimeEq;

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

pub fn bears(headers: &HeaderMap, secret: &str) -> bool {
    let given = header(headers, "authorization")
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    given.is_some_and(|(_, token)| token.trim().as_bytes().ct_eq(secret.as_bytes()).into())
}
