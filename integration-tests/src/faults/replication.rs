//! What can happen between a primary and its standby.
//!
//! Every server has `synchronous_standby_names`, so one with no standby completes no commit.

use super::world::{APPLICATION_ROLE, World, hold_both_ways};
use crate::{Postgres, Proxy};

/// How the old primary of a switchover is made read-only.
#[derive(Clone, Copy, Debug)]
pub enum ReadOnlyBy {
    /// It counts for open sessions too.
    AlterSystem,
    /// Open sessions can still write, though none of their commits completes.
    AlterDatabase,
}

impl World {
    pub fn cut_off_standby(&self) {
        hold_both_ways(&self.replication_paths[&self.cluster.postgres.port]);
    }

    pub fn reconnect_standby(&self) {
        self.replication_paths.values().for_each(Proxy::release);
    }

    /// What a standby that is cut off has not received is lost.
    pub fn fail_over(&mut self) {
        self.cluster.postgres.crash();
        self.promote_standby();
        self.reconnect_standby();
        self.rebuild_standby();
    }

    /// The old primary stays up. A third server stands in as the standby, so that the new one can commit meanwhile.
    pub fn begin_switchover(&mut self, read_only_by: ReadOnlyBy) {
        self.cluster.postgres.sql(match read_only_by {
            ReadOnlyBy::AlterSystem => {
                "ALTER SYSTEM SET default_transaction_read_only = on; SELECT pg_reload_conf()"
            }
            ReadOnlyBy::AlterDatabase => {
                "ALTER DATABASE postgres SET default_transaction_read_only = on"
            }
        });
        self.promote_standby();
        // The application has no deadline, and would wait on the old primary for ever.
        self.standby.sql(&format!(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{APPLICATION_ROLE}'"
        ));
        self.stand_in
            .insert(Postgres::empty())
            .follow(&self.cluster.postgres);
        if let ReadOnlyBy::AlterDatabase = read_only_by {
            // The setting was replicated. And a pooler's spare sessions keep the one that they began with.
            self.cluster.postgres.sql(
                "SET default_transaction_read_only = off;
                 ALTER DATABASE postgres RESET default_transaction_read_only",
            );
            for pooler in &self.poolers {
                pooler.console("RECONNECT");
            }
        }
    }

    pub fn is_switching_over(&self) -> bool {
        self.stand_in.is_some()
    }

    pub fn finish_switchover(&mut self) {
        self.rebuild_standby();
        self.stand_in = None;
    }

    fn promote_standby(&mut self) {
        assert_eq!(
            self.standby.sql("SELECT pg_promote()"),
            "t",
            "the standby was not promoted"
        );
        std::mem::swap(&mut self.cluster.postgres, &mut self.standby);
        assert_eq!(
            self.cluster.postgres.sql("SHOW synchronous_standby_names"),
            "*"
        );
    }

    fn rebuild_standby(&mut self) {
        self.standby
            .follow_at(self.replication_paths[&self.cluster.postgres.port].port);
    }
}
