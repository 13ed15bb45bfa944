//! Where a message is in Slack.

/// A message, as its post names it.
pub struct Place<'a> {
    pub channel: &'a str,
    pub ts: &'a str,
}

impl<'a> Place<'a> {
    pub fn name(&self) -> String {
        format!("slack:{}:{}", self.channel, self.ts)
    }

    pub fn parse(name: &'a str) -> Option<Self> {
        let (channel, ts) = name.strip_prefix("slack:")?.split_once(':')?;
        Some(Self { channel, ts })
    }
}
