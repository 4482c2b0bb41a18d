//! The checks that follow from what the server says of itself.

use super::finding::{Check, Finding};
use super::survey::Survey;
use crate::hazards::Hazards;
use crate::servers::Protection;

pub const SESSIONS: Check = Check("sessions");

pub fn privileges(survey: &Survey) -> Finding {
    let check = Check("privileges");
    let Survey { role, database, .. } = survey;
    match (&survey.other_owner, survey.may_create, survey.has_schema) {
        (Some(owner), ..) => check.problem(
            format!("The tables in the schema postern belong to {owner}, not to {role}."),
            format!("Log in as {owner}, or run: GRANT {owner} TO {role};"),
        ),
        (None, false, true) => check.problem(
            format!("The role {role} may not create tables in the schema postern."),
            format!("Run: ALTER SCHEMA postern OWNER TO {role};"),
        ),
        (None, false, false) => check.problem(
            format!("The role {role} may not create the schema postern."),
            format!(
                "Run: CREATE SCHEMA postern AUTHORIZATION {role}; or: GRANT CREATE ON DATABASE {database} TO {role};"
            ),
        ),
        _ if !survey.may_use_plpgsql => check.problem(
            format!("The role {role} may not create functions in PL/pgSQL."),
            format!("Run: GRANT USAGE ON LANGUAGE plpgsql TO {role};"),
        ),
        (None, true, true) => check.ok(format!("The role {role} may create tables in the schema postern.")),
        (None, true, false) => check.ok(format!("The role {role} may create the schema postern.")),
    }
}

pub fn free_sessions(survey: &Survey, needed: i64) -> Finding {
    let free = survey.free_sessions + survey.sessions_of_nodes;
    let limit = &survey.tightest_limit;
    let found = format!("Postern needs up to {needed} sessions, and {limit} leaves {free} for it.");
    if free >= needed {
        return SESSIONS.ok(found);
    }
    let missing = needed - free;
    let advice =
        format!("Raise {limit} by at least {missing}, or lower Postern's max_database_sessions.");
    SESSIONS.problem(found, advice)
}

/// An ordinary role cannot see which replication connection is synchronous, so only a commit shows that one is.
pub fn standby(survey: &Survey, has_committed: bool) -> Finding {
    let check = Check("standby");
    match (survey.wants_standby, survey.replication_connections) {
        (true, 0) => check.problem(
            "synchronous_standby_names is set, but no standby is connected, so no commit can finish.",
            "Start the standby, or clear synchronous_standby_names.",
        ),
        (true, _) if has_committed => check.ok("Commits wait for a synchronous standby, and it answers."),
        (true, _) => check.warning(
            "synchronous_standby_names is set, but no commit was seen to reach that standby.",
            "Check that pg_stat_replication lists a standby whose sync_state is sync or quorum.",
        ),
        (false, _) => check.warning(
            "There is no synchronous standby. If the database's machine is lost, confirmed messages can be lost with it.",
            "In production, set synchronous_standby_names, unless the server's storage is replicated synchronously.",
        ),
    }
}

pub fn fsync(hazards: &Hazards) -> Finding {
    let check = Check("fsync");
    match hazards.syncs {
        true => check.ok("Commits are flushed to disk."),
        false => check.warning(
            "fsync is off, so a crash of the database's machine can lose confirmed messages.",
            "Set fsync = on in postgresql.conf.",
        ),
    }
}

pub fn publications(hazards: &Hazards, is_allowed: bool) -> Finding {
    let check = Check("publications");
    let Some(names) = &hazards.publications else {
        return check.ok("No publication is FOR ALL TABLES.");
    };
    let found = format!(
        "The publication {names} is FOR ALL TABLES. It includes Postern's tables, which stops every subscriber that does not have them."
    );
    let advice = "Give Postern a database of its own, or replace the publication with one that lists its tables.";
    match hazards.refuse(is_allowed) {
        Ok(()) => check.warning(found, advice),
        Err(_) => check.problem(
            found,
            format!("{advice} To go on anyway, set allow_all_tables_publication = true."),
        ),
    }
}

pub fn logging(hazards: &Hazards) -> Finding {
    let check = Check("logging");
    match &hazards.logging_setting {
        None => check.ok("The server does not log message bodies."),
        Some(setting) => check.warning(
            format!("With {setting}, the server writes message bodies to its log."),
            format!(
                "As a superuser, run: ALTER ROLE {} SET log_parameter_max_length = 0;",
                hazards.role
            ),
        ),
    }
}

pub fn tls(protection: Protection, is_local: bool) -> Finding {
    const VERIFY: &str = "sslmode=verify-full and sslrootcert=FILE to database_url.";
    let check = Check("tls");
    match protection {
        Protection::Verified => check.ok("The connection uses TLS, and the server's certificate is verified."),
        Protection::Unverified if is_local => check.ok("The connection uses TLS, and stays on this machine."),
        Protection::Plain if is_local => check.ok("The connection does not use TLS, but stays on this machine."),
        Protection::Unverified => check.warning(
            "The connection uses TLS, but the server's name is not verified, so another host could pose as the server.",
            format!("Add {VERIFY}"),
        ),
        Protection::Plain => check.warning(
            "The connection does not use TLS, so messages cross the network unencrypted.",
            format!("Set ssl = on in postgresql.conf, and add {VERIFY}"),
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Severity;

    #[test]
    fn across_a_network_only_verified_tls_passes() {
        let all = [
            Protection::Plain,
            Protection::Unverified,
            Protection::Verified,
        ];
        assert_eq!(
            all.map(|protection| tls(protection, false).severity),
            [Severity::Warning, Severity::Warning, Severity::Ok]
        );
    }
}
