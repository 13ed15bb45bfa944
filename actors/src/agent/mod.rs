//! The agent loop for one session, of whatever mode. It only appends to its journal, and what it does next depends on
//! that journal alone.

mod act;
mod approve;
mod assignment;
mod begin;
mod carry_out;
mod command;
mod converse;
mod delegate;
mod guest;
pub mod intake;
mod journal;
mod model_call;
mod offer;
mod printing;
mod recall;
pub mod replay;
mod run;
mod showing;
mod stopwatch;
mod think;
pub mod tools;
mod topic;
mod workdir;

pub use assignment::{Assignment, Needs, Start, Supervisor, TextInFlight, profile};
pub use carry_out::{Ending, carry_out};
pub use model_call::call_model;
