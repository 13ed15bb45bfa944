//! The server's side of a guard.

use std::{io, time::Duration};

use tickd_actors::ports::CommandExit;
use tokio::{
    io::AsyncWriteExt,
    process::Child,
    sync::{oneshot, watch},
};

use super::{capture::Streams, guard};

/// Sees a guard through to its end. Closing its pipe is how it is told to kill.
pub async fn supervise(
    mut child: Child,
    orders: String,
    mut lease: watch::Receiver<Option<Duration>>,
    streams: &Streams,
    stop: impl Future<Output = ()>,
) -> io::Result<CommandExit> {
    let pipe = child.stdin.take();
    let stdout = child.stdout.take();
    let stderr = child.stderr.take();
    let mut stopped = false;
    let mut has_orders = false;
    let mut known = *lease.borrow();
    let keep_informed = async {
        let mut pipe = pipe?;
        pipe.write_all(orders.as_bytes()).await.ok()?;
        has_orders = true;
        while lease.changed().await.is_ok() {
            let renewed = *lease.borrow_and_update();
            // A renewal that comes after the end was too late for this command.
            known = if known.is_some_and(|end| end <= guard::monotonic()) { known } else { renewed };
            pipe.write_all((serde_json::to_string(&known).ok()? + "\n").as_bytes()).await.ok()?;
        }
        Some(())
    };
    let (gone, reaped) = oneshot::channel();
    let wait = async {
        tokio::select! {
            biased;
            _ = child.wait() => {}
            () = stop => stopped = true,
            _ = keep_informed => {}
        }
        let status = child.wait().await;
        let _ = gone.send(());
        status
    };
    let read = async {
        tokio::select! {
            _ = async { tokio::join!(streams.stdout.read(stdout), streams.stderr.read(stderr)) } => {}
            // Where descendants cannot all be found, one of them may hold a pipe open.
            () = async { let _ = reaped.await; tokio::time::sleep(Duration::from_millis(500)).await } => {}
        }
    };
    let code = tokio::join!(wait, read).0?.code().unwrap_or(guard::KILLED.into());
    let was_killed = code == i32::from(guard::KILLED);
    Ok(if stopped && (was_killed || !has_orders) {
        CommandExit::TimedOut
    } else if was_killed && known.is_some_and(|end| end <= guard::monotonic()) {
        CommandExit::CutOff
    } else {
        CommandExit::Code(code)
    })
}
