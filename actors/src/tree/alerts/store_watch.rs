//! The outbox is in the store, so word of the store's own failure goes straight to every sink.

use std::{sync::Arc, time::Duration};

use super::{Needs, outbox};
use crate::records::{Delivery, Notification, NotificationKind, Target, WORKSPACE};

/// A store that is nearly full fails and works by turns. It has recovered once it has worked this long.
const STEADY: Duration = Duration::from_secs(30);

pub async fn watch(needs: Arc<Needs>) {
    let ledger = &needs.ledger;
    loop {
        let error = ledger.until_failing().await;
        tracing::error!("alert [store] {error}; nothing starts or is accepted until it works again");
        broadcast(&needs, NotificationKind::Alert, &format!("{error}; no tick starts until it works again")).await;
        ledger.until_working().await;
        while tokio::time::timeout(STEADY, ledger.until_failing()).await.is_ok() {
            ledger.until_working().await;
        }
        tracing::warn!("recovery [store] the store works again");
        broadcast(&needs, NotificationKind::Recovery, "the store works again").await;
    }
}

async fn broadcast(needs: &Needs, kind: NotificationKind, text: &str) {
    let ledger = &needs.ledger;
    let workspace = ledger.workspace();
    let notification =
        Notification { key: Some("store".into()), ..Notification::new(WORKSPACE, kind, workspace.mask.text(text)) };
    let to = |sink: &String| ledger.new_delivery(ledger.new_id(), Target::Sink(sink.clone()), notification.clone());
    futures_util::future::join_all(workspace.settings.sinks.keys().map(to).map(|delivery| insist(needs, delivery)))
        .await;
}

async fn insist(needs: &Needs, delivery: Delivery) {
    for wait in [1, 5, 30] {
        if outbox::send(needs, &delivery).await.is_ok() {
            return;
        }
        tokio::time::sleep(Duration::from_secs(wait)).await;
    }
}
