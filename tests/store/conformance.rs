//! What every store must do.

use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use tickd::stores::{Embedded, Postgres};
use tickd_actors::{
    ports::store::{Change, Commit, Condition, Scan, Store, StoreError},
    records::{Counters, Hint, Kind, Row},
};

use crate::support::{disk::Disk, postgres, until};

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

fn random_commit(random: &mut fastrand::Rng) -> Commit {
    let id = |random: &mut fastrand::Rng| format!("r/{}/{}", random.u8(..2), random.u8(..3));
    let condition = |random: &mut fastrand::Rng| match random.u8(..3) {
        0 => Condition::AtMost(id(random), Counters([random.i64(-1..4), i64::MAX, 0])),
        _ => Condition::Version(KIND, id(random), random.bool().then(|| random.u64(..2))),
    };
    let change = |random: &mut fastrand::Rng| {
        let id = id(random);
        let index = format!("i/{}/{id}", random.u8(..2));
        match random.u8(..12) {
            0 => Change::DeleteUnder(if random.bool() { KIND } else { Kind::Counters }, id[..4].into()),
            1 | 2 => Change::Delete(KIND, id),
            3 => Change::Delete(Kind::Counters, id),
            4 => Change::Put(Kind::Counters, Counters([1, 1, 0]).row(&id)),
            5..8 => Change::Add(id, Counters([random.i64(-1..3), -1, 0])),
            _ => put(&id, random.u64(..2), &[&index], &random.u32(..).to_string()),
        }
    };
    let fence = (0..random.u8(..3)).map(|_| condition(random)).collect();
    Commit { fence, changes: (0..random.u8(1..4)).map(|_| change(random)).collect(), hints: Vec::new() }
}

async fn random_records(store: &dyn Store) -> Vec<(String, serde_json::Value)> {
    let mut all = Vec::new();
    for (kind, scan) in
        [(KIND, Scan::ids("r/", 9)), (KIND, Scan::index("i/", 99)), (Kind::Counters, Scan::ids("r/", 9))]
    {
        let page = store.scan(kind, &scan).await.unwrap();
        all.extend(page.into_iter().map(|(key, value)| (key, value.parse().unwrap())));
    }
    all
}

/// The simulated store takes one commit at a time, and has no batches.
async fn batches_do_what_their_commits_would_one_by_one(store: &dyn Store) {
    let one_by_one = Disk::default().connect();
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..150 {
        let commits = Vec::from_iter((0..20).map(|_| Arc::new(random_commit(&mut random))));
        let answers = join_all(commits.iter().map(|commit| store.commit(commit.clone()))).await;
        for (commit, answer) in commits.into_iter().zip(answers) {
            // Of several conditions that fail, any may be named.
            assert_eq!(one_by_one.commit(commit.clone()).await.is_ok(), answer.is_ok(), "round {round}: {commit:?}");
        }
        assert_eq!(random_records(store).await, random_records(&*one_by_one).await, "round {round}");
    }
}

#[tokio::test]
async fn the_embedded_store_conforms() {
    let folder = tempfile::tempdir().unwrap();
    let store = Embedded::open(&folder.path().join("store")).unwrap();
    conforms(&store).await;
    batches_do_what_their_commits_would_one_by_one(&store).await;
}

#[tokio::test]
async fn the_simulated_store_conforms() {
    conforms(&*Disk::default().connect()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL's programs"]
async fn postgres_conforms() {
    let server = postgres::Postgres::start();
    let store = Postgres::open(&server.url()).await.unwrap();
    conforms(&store).await;
    batches_do_what_their_commits_would_one_by_one(&store).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL's programs"]
async fn postgres_goes_by_keys_with_plans_that_were_made_for_empty_tables() {
    let server = postgres::Postgres::start();
    let store = Postgres::open(&server.url()).await.unwrap();
    let (client, connection) = tokio_postgres::connect(&server.url(), tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    client.batch_execute("ANALYZE").await.unwrap();
    let rows = 1000;
    for n in 0..rows {
        let id = n.to_string();
        let changes = vec![put(&id, 0, &[&format!("i/{id}")], "0"), Change::Delete(KIND, "none".into())];
        let fence = vec![Condition::Version(KIND, id.clone(), None)];
        store.commit(Arc::new(Commit { fence, changes, hints: Vec::new() })).await.unwrap();
        assert_eq!(store.scan(KIND, &Scan::index(format!("i/{id}"), 1)).await.unwrap().len(), 1);
    }
    // A connection reports its counts at the latest when it ends.
    drop(store);
    let others = "SELECT FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()";
    until("they have ended", async || client.query(others, &[]).await.unwrap().is_empty().then_some(())).await;
    let read = "SELECT ((SELECT sum(idx_tup_read) FROM pg_stat_user_indexes)
                + (SELECT sum(seq_tup_read) FROM pg_stat_user_tables))::bigint";
    let read: i64 = client.query_one(read, &[]).await.unwrap().get(0);
    assert!((rows..10 * rows).contains(&read), "{read}");
}
