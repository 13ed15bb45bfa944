//! What the tree needs from the world outside. The executable implements these.

pub mod branches;
mod channel;
mod clock;
mod guest;
mod host;
mod model;
mod service;
mod sink;
mod source;
pub mod store;
mod tool;
mod worker;

pub use channel::{Act, Channel, Heard, Listener, Room, Written};
pub use clock::Clock;
pub use guest::{Guest, GuestCall, GuestFault, News, Visit};
pub use host::{Code, Command, CommandExit, FarEnd, Host, Line, Output, Publication};
pub use model::{Message, Model, ModelError, Progress, ReplySchema, Request, Shown};
pub use service::Service;
pub use sink::{Button, Outgoing, Revision, Sink, SinkError, rooms, sink_named};
pub use source::{AgentSource, Batch, Intake, Item, Reject, Source, sources_of};
pub use tool::{
    CallContext, Definition, Effect, Expected, Occasion, Outage, Tool, ToolOutput, ToolSpec, Toolbox, lenient,
};
pub use worker::{Interrupt, TickExit, Workbench, Worker};
