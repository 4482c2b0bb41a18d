//! What a release of Postern can read, and so in which clusters it can serve.

use std::ops::RangeInclusive;

use crate::{Command, Level, NodeRelease};

pub type AmendFrame = fn(&[u8]) -> Vec<u8>;

/// A node is handed this, so that a test can hand it that of a later release.
#[derive(Clone, Debug)]
pub struct Release {
    pub version: &'static str,
    /// Any change to a frame between nodes needs a new one.
    pub peer_versions: RangeInclusive<u8>,
    /// The levels of the clusters in which it can serve.
    pub levels: RangeInclusive<Level>,
    /// The level from which a command may be proposed. It is not asked about those that only wrap others.
    pub level_of: fn(&Command) -> Level,
    /// Lets a build that poses as a later release add fields to the frames that it sends.
    pub amend_frame: Option<AmendFrame>,
}

impl Release {
    pub const THIS: Self = Self {
        version: env!("CARGO_PKG_VERSION"),
        peer_versions: 9..=9,
        levels: Level::FIRST..=Level::FIRST,
        level_of: |_| Level::FIRST,
        amend_frame: None,
    };

    pub fn level_needed_by(&self, command: &Command) -> Level {
        match command {
            Command::Batch(commands) => {
                let levels = commands.iter().map(|each| self.level_needed_by(each));
                levels.max().unwrap_or_default()
            }
            Command::Once(_, command)
            | Command::AsOwner { command, .. }
            | Command::If(_, command)
            | Command::KeepingAdministrator(command) => self.level_needed_by(command),
            plain => (self.level_of)(plain),
        }
    }

    pub fn check(&self, level: Level) -> Result<(), UnsupportedLevel> {
        let (version, oldest, highest) = (self.version, *self.levels.start(), *self.levels.end());
        if level > highest {
            Err(UnsupportedLevel::TooHigh {
                level,
                version,
                highest,
            })
        } else if level < oldest {
            Err(UnsupportedLevel::TooLow {
                level,
                version,
                oldest,
            })
        } else {
            Ok(())
        }
    }

    pub fn reported(&self) -> NodeRelease {
        NodeRelease {
            version: self.version.to_owned(),
            highest_level: *self.levels.end(),
        }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum UnsupportedLevel {
    #[error(
        "the cluster is at level {level}, but Postern {version} supports only up to level {highest}. A newer version \
         of Postern has raised the level, which cannot be undone; install that version on this node"
    )]
    TooHigh {
        level: Level,
        version: &'static str,
        highest: Level,
    },
    #[error(
        "the cluster is at level {level}, but Postern {version} needs level {oldest} or higher. Run the previous \
         version on every node, run `postern cluster raise-level`, and then upgrade again"
    )]
    TooLow {
        level: Level,
        version: &'static str,
        oldest: Level,
    },
}

#[cfg(test)]
mod tests {
    use super::*;

    const LATER: Release = Release {
        levels: Level(2)..=Level(3),
        level_of: |command| match command {
            Command::Rebalance => Level(3),
            _ => Level::FIRST,
        },
        ..Release::THIS
    };

    #[test]
    fn a_wrapped_command_needs_its_own_level() {
        let batch = |last| Command::Batch(vec![Command::InviteNode(1), last]);
        let wrapped = |last| Command::If(None, Box::new(batch(last)));
        let needed = |last| LATER.level_needed_by(&wrapped(last));
        assert_eq!(needed(Command::Rebalance), Level(3));
        assert_eq!(needed(Command::InviteNode(2)), Level::FIRST);
    }

    #[test]
    fn a_release_serves_only_at_its_levels() {
        assert!(matches!(
            [1, 2, 3, 4].map(|level| LATER.check(Level(level))),
            [
                Err(UnsupportedLevel::TooLow { .. }),
                Ok(()),
                Ok(()),
                Err(UnsupportedLevel::TooHigh { .. })
            ]
        ));
    }
}
