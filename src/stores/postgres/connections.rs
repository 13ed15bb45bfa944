//! Pooled connections, and asking one a question.

use anyhow::Result;
use deadpool_postgres::{Hook, HookError, Manager, Pool};
use tickd_actors::ports::store::StoreError;
use tokio_postgres::{Client, Row, types::ToSql};

use super::address::{Address, TIMEOUT};

/// Every statement of ours goes by a key. A plan is made once, perhaps while the tables are empty, and must still be
/// right when they are large.
const PLANNING: &str = "SET plan_cache_mode = force_generic_plan; SET jit = off; SET enable_seqscan = off;
                        SET enable_bitmapscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off";

pub fn pool(address: &Address, size: usize) -> Result<Pool> {
    let prepare = Hook::async_fn(|client, _| {
        Box::pin(async { Client::batch_execute(client, PLANNING).await.map_err(HookError::Backend) })
    });
    let manager = Manager::new(address.config.clone(), address.tls.clone());
    Ok(Pool::builder(manager).max_size(size).post_create(prepare).build()?)
}

pub async fn query(pool: &Pool, sql: &str, parameters: &[&(dyn ToSql + Sync)]) -> Result<Vec<Row>, StoreError> {
    let ask = async {
        let client = pool.get().await?;
        anyhow::Ok(client.query(&client.prepare_cached(sql).await?, parameters).await?)
    };
    tokio::time::timeout(TIMEOUT, ask).await.unwrap_or_else(|late| Err(late.into())).map_err(unavailable)
}

pub fn unavailable(error: anyhow::Error) -> StoreError {
    StoreError::Unavailable(format!("PostgreSQL: {}", error.root_cause()))
}
