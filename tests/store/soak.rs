//! kill -9 and power cuts at random moments, under load. `TICKD_SOAK_KILLS=1000` makes them long ones.

use std::{sync::Arc, time::Duration};

use tickd::stores::Embedded;

use crate::support::{Site, load::Load, until};

async fn soak(mut load: Load, mut after_a_kill: impl FnMut(&Site, &mut fastrand::Rng)) {
    let kills: u32 = std::env::var("TICKD_SOAK_KILLS").map_or(20, |count| count.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(kills.into());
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
        after_a_kill(&load.site, &mut random);
    }
    let server = load.site.start().await;
    until("a command has run", async || (!load.site.read("effects").is_empty()).then_some(())).await;
    load.wait_for_the_sources(&server).await;
    server.stop().await;
    let store = Embedded::open(&load.site.root.join(".tickd/tickd.redb")).unwrap();
    println!("{kills} kills: {}", load.audit(Arc::new(store)).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn killing_the_server_again_and_again_breaks_no_promise() {
    soak(Load::new(6).await, |_, _| {}).await;
}

#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread")]
async fn cutting_the_power_again_and_again_breaks_no_promise() {
    let mut load = Load::new(6).await;
    super::power::watch_syncs(&mut load.site);
    let mut lost = 0;
    soak(load, |site, random| lost += super::power::cut(site, random)).await;
    println!("{lost} sectors lost");
    assert!(lost > 0);
}
