//! The bill, evals, traces and the digest.

mod bill;
mod digest;
mod evals;
mod traces;

use serde_json::Value;

use crate::support::Site;

/// 110 tokens, as in each reply of the mock, cost 11 cents.
const PRICES: &str = "prices: {openai/mock: {input: 1000, output: 1000}}\n";

/// With the exit status.
async fn json_of(site: &Site, arguments: &[&str]) -> (i32, Value) {
    let ran = site.run(&[arguments, &["--json"]].concat()).await;
    (ran.code, serde_json::from_str(&ran.out).unwrap_or_else(|_| panic!("{}{}", ran.out, ran.err)))
}
