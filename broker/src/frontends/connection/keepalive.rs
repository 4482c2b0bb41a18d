//! Has the kernel end a connection whose other side no longer answers.

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::net::sockopt;

const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(15);
const KEEPALIVE_PROBES: u32 = 3;

/// A client whose machine is gone would otherwise hold its queues, and fail their messages, for hours.
pub fn notice_if_vanished(stream: &impl AsFd, write_timeout: Duration) -> io::Result<()> {
    sockopt::set_socket_keepalive(stream, true)?;
    sockopt::set_tcp_keepidle(stream, KEEPALIVE_INTERVAL)?;
    sockopt::set_tcp_keepintvl(stream, KEEPALIVE_INTERVAL)?;
    sockopt::set_tcp_keepcnt(stream, KEEPALIVE_PROBES)?;
    limit_unacknowledged_time(
        stream,
        (2 * write_timeout).max(KEEPALIVE_INTERVAL * (KEEPALIVE_PROBES + 1)),
    )
}

/// Keepalive rests while sent data awaits its acknowledgement.
#[cfg(target_os = "linux")]
fn limit_unacknowledged_time(stream: &impl AsFd, limit: Duration) -> io::Result<()> {
    Ok(sockopt::set_tcp_user_timeout(
        stream,
        limit.as_millis().min(i32::MAX as u128) as u32,
    )?)
}

#[cfg(not(target_os = "linux"))]
fn limit_unacknowledged_time(_: &impl AsFd, _: Duration) -> io::Result<()> {
    Ok(())
}
