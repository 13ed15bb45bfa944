//! What the routes answer with. The commands read these too.

pub use super::{
    agents::{AgentView, Agents, DaemonView, Daemons, TriggerReply},
    alerts::{AlertView, Alerts, DeliveryView},
    approvals::Approvals,
    backfill::{BackfillPlan, BackfillView},
    costs::{CostRow, Costs, Rehearsal, Versions},
    digest::Digest,
    inbox::{EventId, EventView, Events, Purged},
    jobs::{ChatReply, TaskId},
    memory::{Import, Imported, ImportedNote, Notes},
    observe::{Overview, StreamEvent},
    sessions::{Recording, Sessions, Transcript},
    sources::{SourceView, Sources},
    transcript::{Message, Speaker, messages},
    views::{Paged, SessionView, Spend, Time},
};
