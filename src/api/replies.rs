//! What the routes answer with. The commands read these too.

pub use super::{
    agents::{AgentView, Agents, DaemonView, Daemons, TriggerReply},
    alerts::{AlertView, Alerts, DeliveryView},
    backfill::{BackfillPlan, BackfillView},
    inbox::{EventId, EventView, Events, Purged},
    jobs::{Approvals, ChatReply, TaskId},
    memory::Notes,
    observe::{Overview, StreamEvent},
    sessions::{Recording, Sessions, Transcript},
    sources::{SourceView, Sources},
    transcript::{Message, Speaker, messages},
    views::{Paged, SessionView, Spend, Time},
};
