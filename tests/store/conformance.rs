//! What every store must do.

use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use tickd::stores::{Embedded, Postgres};
use tickd_actors::{
    ports::store::{Change, Commit, Condition, Scan, Store, StoreError},
    records::{Counters, Hint, Kind, Row},
};

use crate::support::{disk::Disk, postgres};

const KIND: Kind = Kind::Note;

fn put(id: &str, version: u64, indexes: &[&str], value: &str) -> Change {
    Change::Put(
        KIND,
        Row {
            id: id.into(),
            version,
            indexes: indexes.iter().map(|key| key.to_string()).collect(),
            value: value.into(),
        },
    )
}

async fn conforms(store: &dyn Store) {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let record = heard.clone();
    store.listen(Box::new(move |hint| {
        record.lock().unwrap().extend(Some(hint.clone()).filter(|hint| *hint != Hint::Resync))
    }));
    let hint = Hint::Event { agent: "a".into() };
    let commit =
        async |fence, changes| store.commit(Arc::new(Commit { fence, changes, hints: vec![hint.clone()] })).await;
    let version = |id: &str, version| Condition::Version(KIND, id.into(), version);
    let keys = async |scan| store.scan(KIND, &scan).await.unwrap().into_iter().map(|(key, _)| key).collect::<Vec<_>>();

    // A value comes back to the byte, whatever it holds.
    let odd = r#"{"z":"'; DROP TABLE x; \u0000 語\n","a":1.50}"#;
    commit(vec![version("a/1", None)], vec![put("a/1", 7, &["x/1"], odd)]).await.unwrap();
    assert_eq!(store.get(KIND, "a/1").await.unwrap().as_deref(), Some(odd));
    assert_eq!(store.get(Kind::Event, "a/1").await.unwrap(), None);

    // A fence that fails names its condition, applies nothing and hints nothing.
    for wrong in [version("a/1", None), version("a/1", Some(6)), version("none", Some(0))] {
        assert_eq!(
            commit(vec![version("a/1", Some(7)), wrong], vec![put("a/2", 0, &[], "2")]).await,
            Err(StoreError::Stale(1))
        );
    }
    assert_eq!((store.get(KIND, "a/2").await.unwrap(), heard.lock().unwrap().clone()), (None, vec![hint.clone()]));

    // Of writers that race, one wins; and a tally's ceiling is exact.
    let racers =
        join_all((0..20).map(|_| commit(vec![version("a/1", Some(7))], vec![put("a/1", 8, &["y/1"], "1")]))).await;
    assert_eq!(racers.iter().filter(|result| result.is_ok()).count(), 1);
    join_all((0..20).map(|_| {
        commit(
            vec![Condition::AtMost("t".into(), Counters([4, 0, 0]))],
            vec![Change::Add("t".into(), Counters([1, -2, 0]))],
        )
    }))
    .await;
    assert_eq!(
        serde_json::from_str::<Counters>(&store.get(Kind::Counters, "t").await.unwrap().unwrap()).unwrap(),
        Counters([5, -10, 0])
    );

    // Scans go by bytes, keep to their prefix, and page both ways. Indexes follow their records.
    commit(vec![], ["a/B", "a/a", "a/é", "a/a0", "a0", "a"].map(|id| put(id, 0, &[&format!("y/{id}")], "0")).into())
        .await
        .unwrap();
    assert_eq!(keys(Scan::ids("a/", 9)).await, ["a/1", "a/B", "a/a", "a/a0", "a/é"]);
    assert_eq!(keys(Scan::ids("a/", 1).after(Some("a"))).await, ["a/a0"]);
    assert_eq!(keys(Scan::ids("a/", 2).reversed().after(Some("a"))).await, ["a/B", "a/1"]);
    assert_eq!(keys(Scan::index("x/", 9)).await, [""; 0]);
    assert_eq!(store.scan(KIND, &Scan::index("y/", 1)).await.unwrap(), [("y/1".into(), "1".into())]);
    commit(vec![], vec![Change::Delete(KIND, "a".into()), Change::DeleteUnder(KIND, "a/".into())]).await.unwrap();
    assert_eq!(
        (keys(Scan::ids("", 9)).await, keys(Scan::index("", 9)).await),
        (vec!["a0".into()], vec!["y/a0".into()])
    );

    // A page stops once it is large.
    let large = format!("\"{}\"", "x".repeat(3 << 20));
    commit(vec![], (0..4).map(|n| put(&format!("big/{n}"), 0, &[], &large)).collect()).await.unwrap();
    assert_eq!(keys(Scan::ids("big/", 9)).await.len(), 3);

    let (to, mut exported) = tokio::sync::mpsc::channel(16);
    store.export(to).await.unwrap();
    let ids: Vec<_> = std::iter::from_fn(|| exported.try_recv().ok()).map(|record| record.id).collect();
    assert_eq!(ids, ["a0", "big/0", "big/1", "big/2", "big/3", "t"]);
}

#[tokio::test]
async fn the_embedded_store_conforms() {
    let folder = tempfile::tempdir().unwrap();
    conforms(&Embedded::open(&folder.path().join("store")).unwrap()).await;
}

#[tokio::test]
async fn the_simulated_store_conforms() {
    conforms(&*Disk::default().connect()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL's programs"]
async fn postgres_conforms() {
    let server = postgres::Postgres::start();
    conforms(&Postgres::open(&server.url()).await.unwrap()).await;
}
