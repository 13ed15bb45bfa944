//! Hints between servers, by LISTEN and NOTIFY.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::Result;
use futures_util::StreamExt;
use serde_json::json;
use tickd_actors::{ports::store::Listen, records::Hint};
use tokio_postgres::AsyncMessage;
use uuid::Uuid;

use super::address::Address;

/// A notification holds under 8,000 bytes, and a hint under 350.
const HINTS_PER_NOTE: usize = 20;

pub struct Hints {
    /// Tells this store's own notifications from the others'.
    id: Uuid,
    pub channel: String,
    pub listener: OnceLock<Listen>,
}

impl Hints {
    pub fn new(channel: String) -> Self {
        Self { id: Uuid::now_v7(), channel, listener: OnceLock::new() }
    }

    pub fn pass_on(&self, hint: &Hint) {
        if let Some(listener) = self.listener.get() {
            listener(hint);
        }
    }

    /// What to notify the other servers of.
    pub fn notes(&self, hints: &[&Hint]) -> Vec<String> {
        hints.chunks(HINTS_PER_NOTE).map(|hints| json!([self.id, hints]).to_string()).collect()
    }

    pub async fn listen_forever(self: Arc<Self>, address: Address) {
        loop {
            let _ = self.listen_once(&address).await;
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    async fn listen_once(&self, address: &Address) -> Result<()> {
        let (client, mut connection) = address.config.connect(address.tls.clone()).await?;
        let subscribe = async {
            client.batch_execute(&format!("LISTEN {}", self.channel)).await?;
            self.pass_on(&Hint::Resync);
            anyhow::Ok(())
        };
        let receive = async {
            let mut messages = futures_util::stream::poll_fn(|context| connection.poll_message(context));
            while let Some(message) = messages.next().await {
                if let AsyncMessage::Notification(note) = message?
                    && let Ok((from, hints)) = serde_json::from_str::<(Uuid, Vec<Hint>)>(note.payload())
                    && from != self.id
                {
                    hints.iter().for_each(|hint| self.pass_on(hint));
                }
            }
            Ok(())
        };
        tokio::try_join!(subscribe, receive).map(drop)
    }
}
