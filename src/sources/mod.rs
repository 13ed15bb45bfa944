//! Sources: what tickd looks at for an agent, and makes events of.

pub mod supyagent;
