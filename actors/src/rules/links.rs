//! The link that decides one approval. Its key lives and dies with that approval.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use tickd_config::{Mask, Settings};
use uuid::Uuid;

use crate::records::Approval;

pub const ROUTE: &str = "/decide/";
const SIGNATURE_BYTES: usize = 16;

fn signer(approval: &Approval, sink: &str) -> Option<Hmac<Sha256>> {
    let signer = Hmac::<Sha256>::new_from_slice(approval.link_key?.as_bytes()).ok()?;
    Some(signer.chain_update(format!("{} {} {sink}", approval.id, approval.expires_at)))
}

/// `None` if that sink gets no links.
pub fn link(approval: &Approval, sink: &str, settings: &Settings) -> Option<String> {
    let base =
        settings.server.public_url.as_ref().filter(|_| settings.sinks.get(sink).is_some_and(|sink| sink.links))?;
    let signature = hex::encode(&signer(approval, sink)?.finalize().into_bytes()[..SIGNATURE_BYTES]);
    Some(format!("{base}{ROUTE}{}{}{signature}", Mask::LINK_PREFIX, approval.id.simple()))
}

/// The last part of a link.
pub struct Token {
    pub approval: Uuid,
    signature: [u8; SIGNATURE_BYTES],
}

impl Token {
    pub fn parse(text: &str) -> Option<Self> {
        let bytes = hex::decode(text.strip_prefix(Mask::LINK_PREFIX)?).ok()?;
        let (id, signature) = bytes.split_first_chunk()?;
        Some(Self { approval: Uuid::from_bytes(*id), signature: signature.try_into().ok()? })
    }

    /// The one that it was sent to, if it is genuine and that sink still gets links.
    pub fn sink<'a>(&self, approval: &Approval, settings: &'a Settings) -> Option<&'a str> {
        let mut linked = settings.sinks.iter().filter(|(_, sink)| sink.links).map(|(name, _)| name.as_str());
        linked.find(|sink| {
            signer(approval, sink).is_some_and(|signer| signer.verify_truncated_left(&self.signature).is_ok())
        })
    }
}
