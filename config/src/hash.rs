//! A hash that is the same in every build, for whatever servers must agree on or a restart must find again.

use std::hash::Hasher;

use siphasher::sip::SipHasher13;

#[derive(Default)]
pub struct StableHash(SipHasher13);

impl StableHash {
    pub fn text(mut self, text: &str) -> Self {
        self.0.write(text.as_bytes());
        // No text holds this byte, so two texts cannot run together.
        self.0.write(&[0xff]);
        self
    }

    pub fn bytes<const N: usize>(mut self, bytes: [u8; N]) -> Self {
        self.0.write(&bytes);
        self
    }

    pub fn finish(self) -> u64 {
        self.0.finish()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn its_values_never_change() {
        assert_eq!(
            super::StableHash::default().text("monitor").bytes(7i64.to_le_bytes()).finish(),
            9932626357499337687
        );
    }
}
