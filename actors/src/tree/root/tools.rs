//! The service that keeps the tools' servers up.

use std::sync::Arc;

use async_trait::async_trait;

use crate::{
    ledger::Ledger,
    ports::{Service, Toolbox},
};

pub struct Tools {
    pub ledger: Ledger,
    pub toolbox: Arc<dyn Toolbox>,
}

#[async_trait]
impl Service for Tools {
    fn name(&self) -> &'static str {
        "tools"
    }

    async fn run(&self) -> std::io::Error {
        loop {
            self.toolbox.tend(self.ledger.workspace()).await;
        }
    }
}
