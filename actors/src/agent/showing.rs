//! Loading the attachments of a request, each in the form that its model takes.

use tickd_config::Sees;

use super::run::Run;
use crate::{
    ports::Shown,
    records::{Attachment, Blob, MediaType},
    rules::attachments::{self, Form},
    util::text,
};

impl Run<'_> {
    pub(super) async fn show(&self, all: &[&Attachment], sees: Sees) -> Vec<Shown> {
        let mut shown = Vec::new();
        for (attachment, form) in all.iter().zip(attachments::forms(all, sees)) {
            let label = attachments::label(attachment);
            let loaded = match form {
                Form::Whole => self
                    .blob(attachment)
                    .await
                    .map(|blob| Shown { text: format!("{label}:"), base64: Some(blob.base64) }),
                Form::Text => {
                    self.text_of(attachment).await.map(|text| Shown { text: format!("{label}:\n{text}"), base64: None })
                }
                Form::Note(why) => Err(why.into()),
            };
            shown.push(
                loaded.unwrap_or_else(|why| Shown { text: format!("{label} is not shown: {why}."), base64: None }),
            );
        }
        shown
    }

    async fn blob(&self, attachment: &Attachment) -> Result<Blob, String> {
        self.ledger().get(&attachment.id).await.ok().flatten().ok_or("it is no longer stored".into())
    }

    async fn text_of(&self, attachment: &Attachment) -> Result<String, String> {
        if let Some(known) = self.attached_texts.read(|all| all.get(&attachment.id).cloned()) {
            return known;
        }
        let bytes = self.blob(attachment).await?.bytes();
        let text = match attachment.media_type {
            MediaType::Pdf => self.needs().host.text_of_pdf(bytes).await.map_err(|error| error.to_string()),
            _ => Ok(String::from_utf8_lossy(&bytes).into()),
        };
        let text = text.map(|text| text::cut(&self.ledger().workspace().mask.text(&text), attachments::TEXT_BYTES));
        self.attached_texts.update(|all| all.insert(attachment.id.clone(), text.clone()));
        text
    }
}
