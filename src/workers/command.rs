//! A shell line, which gets the tick's events on its standard input.

use async_trait::async_trait;
use tickd_actors::{
    ports::{Interrupt, Workbench, Worker},
    records::Outcome,
};
use tickd_config::Section;

struct ShellLine(String);

pub fn read(s: &mut Section<'_>) -> Option<Box<dyn Worker>> {
    Some(Box::new(ShellLine(s.text("command")?)))
}

#[async_trait]
impl Worker for ShellLine {
    async fn work(&self, bench: &mut dyn Workbench) -> Result<Outcome, Interrupt> {
        let events = bench.events();
        bench.run_command(&self.0, events).await
    }
}
