//! The console's logins that their users have ended. Each is known by the time at which it would have run out.

use std::collections::BTreeSet;

use postern_protocol::Timestamp;
use serde::{Deserialize, Serialize};

const MAX_LISTED: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Logouts {
    pub user: String,
    latest: BTreeSet<Timestamp>,
    /// Every login up to this one counts as ended, so that the list stays short and forgets none.
    through: Timestamp,
}

impl Logouts {
    pub(crate) fn of(user: String) -> Self {
        Self {
            user,
            ..Self::default()
        }
    }

    pub fn include(&self, login: Timestamp) -> bool {
        login <= self.through || self.latest.contains(&login)
    }

    pub(crate) fn add(&mut self, login: Timestamp) {
        self.latest.insert(login);
        if self.latest.len() > MAX_LISTED {
            self.through = self
                .latest
                .pop_first()
                .unwrap_or_default()
                .max(self.through);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_ended_login_comes_back_and_later_ones_go_on() {
        let mut logouts = Logouts::default();
        let ended = (1..500).map(|number| Timestamp(number * 7919 % 1000 + 1));
        ended.clone().for_each(|login| logouts.add(login));
        assert!(ended.clone().all(|login| logouts.include(login)));
        assert_eq!(logouts.latest.len(), MAX_LISTED);
        assert!(!logouts.include(Timestamp(1001)));
    }
}
