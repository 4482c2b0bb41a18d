//! What a client asks for in its first frame.

use std::time::Duration;

use super::failure::Failure;
use super::frame::{Command, Frame};
use super::version::Version;

const SHORTEST_HEARTBEAT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Heartbeats {
    pub from_client: Option<Duration>,
    pub to_client: Option<Duration>,
}

pub struct Connect {
    pub version: Version,
    pub heartbeats: Heartbeats,
    pub vhost: Option<String>,
    pub user: Option<String>,
    pub password: Option<String>,
}

impl Connect {
    pub fn parse(frame: &Frame<'_>) -> Result<Self, Failure> {
        if !matches!(frame.command, Command::Connect | Command::Stomp) {
            return Err(Failure::new(
                "Illegal command",
                "the first frame must be CONNECT",
            ));
        }
        let offered = frame.header("accept-version").unwrap_or("1.0");
        let is_offered =
            |version: &Version| offered.split(',').any(|name| name.trim() == version.name());
        let version = [Version::V1_2, Version::V1_1, Version::V1_0]
            .into_iter()
            .find(is_offered);
        let version = version.ok_or_else(|| {
            Failure::new(
                "Version mismatch",
                "the supported STOMP versions are 1.0, 1.1 and 1.2",
            )
        })?;
        // Only now is it known whether a space may follow the colon.
        let owned = |text: Option<&str>| {
            text.map(|text| {
                if version == Version::V1_0 {
                    text.trim_start_matches(' ')
                } else {
                    text
                }
                .to_owned()
            })
        };
        Ok(Self {
            version,
            heartbeats: frame
                .header("heart-beat")
                .map(heartbeats_in)
                .transpose()?
                .unwrap_or_default(),
            vhost: owned(frame.short("host")?),
            user: owned(frame.short("login")?),
            password: owned(frame.header("passcode")),
        })
    }
}

fn heartbeats_in(text: &str) -> Result<Heartbeats, Failure> {
    let interval = |text: &str| {
        let millis: u32 = text.trim().parse().ok()?;
        Some((millis > 0).then(|| Duration::from_millis(millis.into()).max(SHORTEST_HEARTBEAT)))
    };
    let both = text.split_once(',').and_then(|(from, to)| {
        Some(Heartbeats {
            from_client: interval(from)?,
            to_client: interval(to)?,
        })
    });
    both.ok_or_else(|| {
        Failure::invalid_header(
            "heart-beat",
            "two numbers of milliseconds, such as 10000,10000",
        )
    })
}
