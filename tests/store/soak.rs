//! kill -9 at random moments, under load. `TICKD_SOAK_KILLS=1000` makes it a long one.

use std::{sync::Arc, time::Duration};

use tickd::stores::Embedded;

use crate::support::{load::Load, until};

#[tokio::test(flavor = "multi_thread")]
async fn killing_the_server_again_and_again_breaks_no_promise() {
    let kills: u32 = std::env::var("TICKD_SOAK_KILLS").map_or(20, |count| count.parse().unwrap());
    let (mut load, mut random) = (Load::new(6).await, fastrand::Rng::with_seed(kills.into()));
    for _ in 0..kills {
        let server = load.site.start().await;
        // The time is the moment of the kill, not a wait for anything.
        let _ = tokio::time::timeout(Duration::from_millis(random.u64(..600)), async {
            loop {
                load.poke(&server, &mut random).await;
                tokio::time::sleep(Duration::from_millis(30)).await;
            }
        })
        .await;
        server.kill().await;
    }
    let server = load.site.start().await;
    until("a command has run", async || (!load.site.read("effects").is_empty()).then_some(())).await;
    load.wait_for_the_sources(&server).await;
    server.stop().await;
    println!(
        "{kills} kills: {}",
        load.audit(Arc::new(Embedded::open(&load.site.root.join(".tickd/tickd.redb")).unwrap())).await
    );
}
