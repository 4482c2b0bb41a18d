//! Starts the server again whenever it ends.

use std::convert::Infallible;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::PrivateDatabaseError;
use super::instance::Instance;
use super::server::Server;

const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(10);
/// A run this long shows that the next exit is a new problem.
const STEADY_RUN: Duration = Duration::from_secs(30);
const LINK_RENEWAL_INTERVAL: Duration = Duration::from_secs(60);

pub(super) async fn supervise(
    instance: Instance,
    mut server: Server,
    stop_requested: oneshot::Receiver<()>,
) {
    tokio::select! {
        _ = stop_requested => {}
        never = keep_running(&instance, &mut server) => match never {},
        never = keep_link(&instance) => match never {},
    }
    server.stop().await;
}

async fn keep_running(instance: &Instance, server: &mut Server) -> Infallible {
    let mut delay = Duration::ZERO;
    loop {
        let started = Instant::now();
        let exit = server.exited().await;
        tracing::error!(%exit, "the private PostgreSQL ended; starting it again");
        let mut uptime = started.elapsed();
        loop {
            delay = next_delay(delay, std::mem::take(&mut uptime));
            sleep(delay).await;
            match restart(instance, server).await {
                Ok(()) => break,
                Err(error) => {
                    tracing::error!(%error, "cannot restart the private PostgreSQL; trying again")
                }
            }
        }
        tracing::info!("the private PostgreSQL is ready again");
    }
}

/// Replaces `server` before waiting for it, so that a stop during recovery reaches the new process.
async fn restart(instance: &Instance, server: &mut Server) -> Result<(), PrivateDatabaseError> {
    *server = Server::spawn(instance).await?;
    server.wait_until_ready(instance).await
}

async fn keep_link(instance: &Instance) -> Infallible {
    loop {
        sleep(LINK_RENEWAL_INTERVAL).await;
        if let Err(error) = instance.socket.renew_link() {
            tracing::warn!(%error, "new connections to the private PostgreSQL may fail");
        }
    }
}

fn next_delay(previous: Duration, uptime: Duration) -> Duration {
    if uptime >= STEADY_RUN {
        FIRST_DELAY
    } else {
        (previous * 2).clamp(FIRST_DELAY, LONGEST_DELAY)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_doubles_to_a_limit_and_a_steady_run_resets_it() {
        assert_eq!(next_delay(Duration::ZERO, Duration::ZERO), FIRST_DELAY);
        assert_eq!(next_delay(FIRST_DELAY, Duration::ZERO), FIRST_DELAY * 2);
        assert_eq!(next_delay(LONGEST_DELAY, Duration::ZERO), LONGEST_DELAY);
        assert_eq!(next_delay(LONGEST_DELAY, STEADY_RUN), FIRST_DELAY);
    }
}
