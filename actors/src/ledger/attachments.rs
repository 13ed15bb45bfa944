//! Storing attachments, and removing those that nothing holds any more.

use jiff::Timestamp;

use super::{Ledger, Tx};
use crate::{
    ports::store::{Change, Scan, StoreError},
    records::{Attachment, BlobUse, Counters, Holder, Kind, NewAttachment, keys},
};

const ONE_USE: Counters = Counters([1, 0, 0]);

impl Ledger {
    /// A blob that is there already is written over, which costs less than a race with its removal would.
    pub(crate) fn attach(&self, tx: &mut Tx, files: Vec<NewAttachment>, by: Holder) -> Vec<Attachment> {
        let mut attachments = Vec::new();
        for NewAttachment { mut about, blob } in files {
            self.workspace().mask.string(&mut about.name);
            tx.put(&blob);
            self.hold(tx, &about, by);
            attachments.push(about);
        }
        attachments
    }

    /// For one that something else holds already.
    pub(super) fn hold(&self, tx: &mut Tx, attachment: &Attachment, by: Holder) {
        tx.put(&BlobUse { id: self.new_id(), blob: attachment.id.clone(), by, at: self.now() });
        tx.add(keys::blob_uses(&attachment.id), ONE_USE);
    }

    /// After the events and sessions have been swept.
    pub(super) async fn sweep_blobs(&self, cutoff: Timestamp) -> Result<(), StoreError> {
        let mut scan = Scan::ids("", 200);
        loop {
            let page = self.page::<BlobUse>(scan.clone()).await?;
            for used in &page.records {
                if used.at >= cutoff {
                    return Ok(());
                }
                let (kind, id) = match used.by {
                    Holder::Event(id) => (Kind::Event, id),
                    Holder::Session(id) => (Kind::Session, id),
                };
                if self.read_text(kind, &id.to_string()).await?.is_none() {
                    self.release(used).await?;
                }
            }
            if page.next.is_none() {
                return Ok(());
            }
            scan = scan.after(page.next);
        }
    }

    /// If it crosses with a new use, the next sweep does it.
    async fn release(&self, used: &BlobUse) -> Result<(), StoreError> {
        let count = keys::blob_uses(&used.blob);
        let mut tx = Tx::default();
        tx.unchanged(used).delete(used);
        if self.counters::<Counters>(&count).await?.within(ONE_USE) {
            tx.at_most(count.clone(), ONE_USE);
            tx.change(Change::Delete(Kind::Blob, used.blob.clone())).change(Change::Delete(Kind::Counters, count));
        } else {
            tx.subtract(count, ONE_USE);
        }
        self.try_commit(tx).await.map(drop)
    }
}
