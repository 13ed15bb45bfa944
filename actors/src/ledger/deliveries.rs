//! The outbox.

use uuid::Uuid;

use super::{Ledger, Tx};
use crate::{
    ports::{
        Sink, sink_named,
        store::{Scan, StoreError},
    },
    records::{Delivery, DeliveryStatus, Notification, Part, Target, keys, short_id},
    rules::events::MAX_HOPS,
    util::{markdown, text},
};

const MAX_PARTS: usize = 20;

fn parts(notification: &Notification, sink: &dyn Sink) -> Vec<String> {
    let mut parts = if sink.renders_markdown() && notification.is_markdown() {
        markdown::split(&notification.text, sink.text_limit())
    } else {
        text::split(&notification.text, sink.text_limit()).into_iter().map(String::from).collect()
    };
    if parts.len() > MAX_PARTS {
        let rest: usize = parts.drain(MAX_PARTS - 1..).map(|part| part.len()).sum();
        let session = notification.session.map_or(notification.agent.clone(), short_id);
        parts.push(format!("[{rest} more bytes were not sent; `tickd show {session}` has them]"));
    }
    parts
}

impl Ledger {
    pub fn new_delivery(&self, about: Uuid, to: Target, notification: Notification) -> Delivery {
        Delivery::new(self.new_id(), about, to, notification, self.now())
    }

    /// Puts a notification in the outbox for each sink or agent. Returns whether the hop limit kept it from an agent.
    pub(crate) fn enqueue(&self, tx: &mut Tx, names: &[String], about: Uuid, notification: &Notification) -> bool {
        let workspace = self.workspace();
        let mut chain_ended = false;
        for name in names {
            if let Some(sink) = sink_named(&workspace, name) {
                let texts = parts(notification, sink);
                for (text, number) in texts.iter().zip(1..) {
                    let piece = Notification { text: text.to_string(), ..notification.clone() };
                    let part = Part { number, of: texts.len() };
                    tx.put(&Delivery { part, ..self.new_delivery(about, Target::Sink(name.clone()), piece) });
                }
                continue;
            }
            let mut delivery = self.new_delivery(about, Target::Agent(name.clone()), notification.clone());
            if notification.hops >= MAX_HOPS {
                delivery.status = DeliveryStatus::Failed;
                delivery.error = Some(format!("the chain ends here, after {MAX_HOPS} hops"));
                chain_ended = true;
            }
            tx.put(&delivery);
        }
        chain_ended
    }

    /// Of an alert, or of a session's result.
    pub async fn deliveries_about(&self, id: Uuid) -> Result<Vec<Delivery>, StoreError> {
        self.list(Scan::index(keys::deliveries_about(id), 1000)).await
    }

    /// The first waiting delivery of each lane.
    pub(crate) async fn lane_heads(&self) -> Result<Vec<Delivery>, StoreError> {
        let mut heads: Vec<Delivery> = Vec::new();
        loop {
            let past_lane = heads.last().map(|head| keys::past(&head.lane()));
            match self.list(Scan::index(keys::PENDING_DELIVERIES, 1).after(past_lane)).await?.pop() {
                Some(head) => heads.push(head),
                None => return Ok(heads),
            }
        }
    }

    /// Oldest first.
    pub(crate) async fn waiting_in(&self, lane: &str, most: usize) -> Result<Vec<Delivery>, StoreError> {
        self.list(Scan::index(keys::deliveries_in(lane), most)).await
    }
}
