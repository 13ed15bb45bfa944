//! An agent's own mail, and how much of it each address has had today.

use tickd_config::MailRules;

use super::{Ledger, Tx};
use crate::{
    ports::store::StoreError,
    records::{Counters, Envelope, Notification, NotificationKind, Session, Target, keys},
};

impl Ledger {
    fn mail_count(&self, agent: &str, address: &str) -> String {
        keys::mails_sent(self.today(), agent, address)
    }

    pub(crate) async fn may_mail_today(
        &self,
        agent: &str,
        address: &str,
        rules: &MailRules,
    ) -> Result<bool, StoreError> {
        Ok(self.counters::<Counters>(&self.mail_count(agent, address)).await?.within(room_for_one(rules)))
    }

    /// The commit holds only if the address may still get one.
    pub(crate) fn add_mail(&self, tx: &mut Tx, session: &Session, rules: &MailRules, envelope: Envelope, text: &str) {
        let count = self.mail_count(&session.agent, &envelope.to);
        tx.at_most(count.clone(), room_for_one(rules)).add(count, Counters([1, 0, 0]));
        let notification = Notification {
            // A recipient whose server is away holds up no other.
            key: Some(envelope.to.clone()),
            session: Some(session.id),
            envelope: Some(envelope.into()),
            ..Notification::new(&session.agent, NotificationKind::Mail, self.workspace().mask.text(text))
        };
        tx.put(&self.new_delivery(session.id, Target::Sink(rules.sink.clone()), notification));
    }
}

fn room_for_one(rules: &MailRules) -> Counters {
    Counters([i64::from(rules.max_per_day) - 1, 0, 0])
}
