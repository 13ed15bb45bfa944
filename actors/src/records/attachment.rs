//! Files that come with an event or a tool's result. Each is stored once, under the digest of its bytes.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use imagesize::ImageType;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Kind, Record, words};
use crate::util::{digest::digest, text};

words!(
    /// By a file's bytes, and never by its name or by what its sender says.
    MediaType {
        Png "image/png",
        Jpeg "image/jpeg",
        Gif "image/gif",
        Webp "image/webp",
        Pdf "application/pdf",
        Text "text/plain",
        Other "application/octet-stream",
    }
);

impl MediaType {
    pub fn of(bytes: &[u8]) -> Self {
        match imagesize::image_type(bytes) {
            Ok(ImageType::Png) => Self::Png,
            Ok(ImageType::Jpeg) => Self::Jpeg,
            Ok(ImageType::Gif) => Self::Gif,
            Ok(ImageType::Webp) => Self::Webp,
            _ if bytes.starts_with(b"%PDF-") => Self::Pdf,
            _ if !bytes.contains(&0) && str::from_utf8(bytes).is_ok() => Self::Text,
            _ => Self::Other,
        }
    }

    /// An image or a PDF.
    pub fn is_visual(self) -> bool {
        !matches!(self, Self::Text | Self::Other)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Attachment {
    /// The same for the same bytes.
    pub id: String,
    /// Only a label. It is never used as a path.
    pub name: String,
    pub media_type: MediaType,
    pub bytes: u64,
}

impl Attachment {
    pub const MAX_BYTES: usize = 10 << 20;
    /// Of those of one event or one result.
    pub const MAX_COUNT: usize = 20;
    pub const MAX_TOTAL_BYTES: usize = 25 << 20;
}

/// An attachment that is not stored yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewAttachment {
    pub about: Attachment,
    pub blob: Blob,
}

impl NewAttachment {
    /// It takes a while for a large file.
    pub fn new(name: &str, bytes: &[u8]) -> Result<Self, String> {
        let name = text::line(name.rsplit(['/', '\\']).next().unwrap_or_default(), 200);
        let name = if name.trim_matches('.').is_empty() { "unnamed".into() } else { name };
        if bytes.len() > Attachment::MAX_BYTES {
            return Err(format!("{name} is over 10 MiB, the most for an attachment"));
        }
        let id = digest(&[bytes]);
        let about = Attachment { id: id.clone(), name, media_type: MediaType::of(bytes), bytes: bytes.len() as u64 };
        Ok(Self { about, blob: Blob { id, base64: BASE64_STANDARD.encode(bytes).into() } })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Blob {
    pub id: String,
    pub base64: Arc<str>,
}

impl Blob {
    pub fn bytes(&self) -> Vec<u8> {
        BASE64_STANDARD.decode(&*self.base64).unwrap_or_default()
    }
}

impl Record for Blob {
    const KIND: Kind = Kind::Blob;

    fn id(&self) -> String {
        self.id.clone()
    }
}

/// A blob stays for as long as it has one of these.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BlobUse {
    pub id: Uuid,
    pub blob: String,
    pub by: Holder,
    pub at: Timestamp,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Holder {
    Event(Uuid),
    Session(Uuid),
}

impl Record for BlobUse {
    const KIND: Kind = Kind::BlobUse;

    fn id(&self) -> String {
        self.id.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_no_path_and_does_not_decide_the_type() {
        for (given, name) in
            [("../../.ssh/id.png", "id.png"), ("C:\\a\\b\n.pdf", "b .pdf"), ("..", "unnamed"), ("a/", "unnamed")]
        {
            let about = NewAttachment::new(given, b"plain").unwrap().about;
            assert_eq!((about.name.as_str(), about.media_type), (name, MediaType::Text));
        }
    }
}
