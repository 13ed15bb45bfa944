//! What people already have: skills, coding agents, and rows.

mod acp;
mod families;
mod skills;

use crate::support::mock::Mock;
use crate::support::{Site, assert_has};

#[tokio::test]
async fn init_writes_any_example_and_lists_them_for_an_unknown_name() {
    let mock = Mock::script(Vec::new()).await;
    let site = Site::new(&mock);
    let unknown = site.run(&["-C", "new", "init", "mail"]).await;
    assert!(unknown.code == 1 && !site.root.join("new").exists());
    for (name, _) in tickd_config::examples::ALL {
        assert_has(&unknown.err, name);
        assert_has(site.ok(&["-C", name, "init", name]).await, "agents/");
        assert_has(site.run(&["-C", name, "check"]).await.out, "agent(s) loaded");
    }
    assert_has(site.read("release-notes/skills/release-notes/scripts/changes.sh"), "git log");
    assert_has(site.ok(&["-C", "starter", "init", "on-call"]).await, "Your own tickd.yaml stayed");
}
