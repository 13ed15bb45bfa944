//! A value that tasks can wait on. Unlike tokio's `watch` it wakes them in order, so a simulation repeats exactly.

use std::sync::{PoisonError, RwLock};

use tokio::sync::{Notify, futures::Notified};

#[derive(Default)]
pub struct Watched<T> {
    value: RwLock<T>,
    changes: Notify,
}

impl<T> Watched<T> {
    pub fn new(value: T) -> Self {
        Self { value: RwLock::new(value), changes: Notify::new() }
    }

    pub fn read<R>(&self, look: impl FnOnce(&T) -> R) -> R {
        look(&self.value.read().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn get(&self) -> T
    where
        T: Clone,
    {
        self.read(T::clone)
    }

    pub fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let result = change(&mut self.value.write().unwrap_or_else(PoisonError::into_inner));
        self.changes.notify_waiters();
        result
    }

    /// Returns the value that it had.
    pub fn set(&self, value: T) -> T {
        self.update(|current| std::mem::replace(current, value))
    }

    /// Ends at the first change after this call, even if it is polled only later.
    pub fn changed(&self) -> Notified<'_> {
        self.changes.notified()
    }

    pub async fn wait_for<R>(&self, find: impl Fn(&T) -> Option<R>) -> R {
        loop {
            let changed = self.changed();
            if let Some(found) = self.read(&find) {
                return found;
            }
            changed.await;
        }
    }
}
