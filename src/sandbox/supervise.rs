//! The server's side of a guard.

use std::io;
use std::time::Duration;

use tickd_actors::ports::{CommandExit, FarEnd, Line};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdout};
use tokio::sync::{mpsc, oneshot, watch};

use super::capture::Streams;
use super::guard;

/// Sees a guard through to its end. Closing its pipe is how it is told to kill.
pub async fn supervise(
    mut child: Child,
    orders: String,
    mut lease: watch::Receiver<Option<Duration>>,
    line: Option<FarEnd>,
    streams: &Streams,
    stop: impl Future<Output = ()>,
) -> io::Result<CommandExit> {
    let pipe = child.stdin.take();
    let mut stdout = child.stdout.take();
    let stderr = child.stderr.take();
    let (mut input, output) = line.map(|FarEnd { input, output }| (input, output)).unzip();
    let mut stopped = false;
    let mut has_orders = false;
    let mut known = *lease.borrow();
    let keep_informed = async {
        let mut pipe = pipe?;
        pipe.write_all(orders.as_bytes()).await.ok()?;
        has_orders = true;
        loop {
            let news = tokio::select! {
                said = next_line(input.as_mut()) => format!("{}{}", guard::MARK, said?),
                changed = lease.changed() => {
                    changed.ok()?;
                    let renewed = *lease.borrow_and_update();
                    // A renewal that comes after the end was too late for this command.
                    known = if known.is_some_and(|end| end <= guard::monotonic()) { known } else { renewed };
                    serde_json::to_string(&known).ok()?
                }
            };
            pipe.write_all((news + "\n").as_bytes()).await.ok()?;
        }
    };
    let (gone, reaped) = oneshot::channel();
    let wait = async {
        tokio::select! {
            biased;
            _ = child.wait() => {}
            () = stop => stopped = true,
            None::<()> = keep_informed => {}
        }
        let status = child.wait().await;
        let _ = gone.send(());
        status
    };
    let read_stdout = async {
        match output.zip(stdout.as_mut()) {
            Some((output, stdout)) => pass_lines(stdout, output).await,
            None => streams.stdout.read(stdout).await,
        }
    };
    let read = async {
        tokio::select! {
            _ = async { tokio::join!(read_stdout, streams.stderr.read(stderr)) } => {}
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

async fn next_line(input: Option<&mut mpsc::UnboundedReceiver<String>>) -> Option<String> {
    match input {
        Some(input) => input.recv().await,
        None => std::future::pending().await,
    }
}

/// A line that is too long arrives in pieces, none of which makes sense.
async fn pass_lines(pipe: &mut ChildStdout, to: mpsc::Sender<String>) {
    let mut pipe = BufReader::new(pipe);
    let mut line = Vec::new();
    while let Ok(1..) = (&mut pipe).take(Line::MAX_BYTES as u64).read_until(b'\n', &mut line).await {
        if to.send(String::from_utf8_lossy(line.trim_ascii_end()).into()).await.is_err() {
            return;
        }
        line.clear();
    }
}
