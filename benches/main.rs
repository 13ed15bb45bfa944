//! Measures the release executable from outside, against an instant mock model on loopback. Linux only.
//!
//! `cargo bench` prints the table. `cargo bench -- WORD...` runs only the groups named in `main`.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/support/dovecot.rs"]
mod dovecot;
mod machine;
mod peer;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/support/postgres.rs"]
mod postgres;
#[path = "../tests/support/program.rs"]
mod program;
mod rig;
mod shared;
mod sources;
mod stored;
mod ticking;

/// One line of the table.
fn row(measure: impl std::fmt::Display, figure: impl std::fmt::Display) {
    println!("| {measure} | {figure} |");
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let named = |group: &str| words.iter().any(|word| word == group);
    let usual = |group: &str| words.is_empty() || named(group);
    println!("| measure | figure |\n|---|---|");
    if usual("floor") {
        machine::floor().await?;
    }
    for daemons in [1, 1000, 10_000].into_iter().filter(|_| usual("idle")).chain(named("huge").then_some(100_000)) {
        ticking::idle(daemons).await?;
    }
    if usual("family") {
        ticking::family(10_000).await?;
    }
    for events in [0, 100_000].into_iter().filter(|_| usual("waiting")) {
        stored::waiting(events).await?;
    }
    if usual("cpu") {
        ticking::cpu().await?;
        peer::supyagent().await?;
    }
    if usual("shell") {
        ticking::shell().await?;
    }
    if usual("latency") {
        ticking::latency().await?;
    }
    for daemons in [100, 1000, 10_000].into_iter().filter(|_| usual("burst")).chain(named("huge").then_some(100_000)) {
        ticking::burst(daemons).await?;
    }
    // Each at a tenth of its size too, to show how it grows.
    for share in [10, 1] {
        if usual("flight") {
            ticking::in_flight(2000 / share).await?;
        }
        if usual("events") {
            stored::events(64_000 / share).await?;
        }
        if usual("sessions") {
            stored::sessions(1_000_000 / share).await?;
        }
        if usual("memory") {
            stored::memory(100_000 / share).await?;
        }
    }
    if usual("dashboard") {
        ticking::dashboard(10_000).await?;
    }
    if usual("bill") {
        stored::bill(1000).await?;
    }
    if usual("sources") {
        sources::files().await?;
        sources::idle_feeds().await?;
    }
    if named("mail") {
        sources::mail().await?;
    }
    if named("steady") {
        ticking::steady().await?;
    }
    if named("shared") {
        shared::rate().await?;
        shared::burst(10_000).await?;
    }
    if named("syncs") {
        ticking::syncs().await?;
    }
    Ok(())
}
