//! Puts a group commit's statement together, from the sections of `commit.sql` that it needs.

use std::sync::OnceLock;

use super::columns::Columns;
use super::group::GroupCommit;

use crate::database::{Query, Targets};
use crate::error::Result;
use crate::handoff::Ids;
use crate::handoff_rows::INSERT_HANDOFFS;

const SECTION: &str = "-- Section: ";

/// Whether a fan-out's handoff rows have yet to be written. If they had been, the queue that takes it would have one.
const LACKS_ROWS: &str = "NOT EXISTS (SELECT FROM postern.handoffs
    WHERE queue_id = fan_outs.queue_id AND number = low AND origin = fan_outs.origin OFFSET 0)";

/// The contents that come with a row of `SET`, or else those of the stored message that it names.
const CONTENTS: &str = "LATERAL (
    SELECT SET.bytes_in_parts, SET.body_origin, SET.body_number, SET.properties, SET.body WHERE SET.body IS NOT NULL
    UNION ALL
    SELECT bytes_in_parts, CASE WHEN bytes_in_parts IS NOT NULL THEN coalesce(body_origin, queue_id) END,
           CASE WHEN bytes_in_parts IS NOT NULL THEN coalesce(body_number, seq) END,
           coalesce(SET.properties, properties), body
    FROM postern.messages WHERE queue_id = SET.queue_id AND seq = SET.seq OFFSET 0) contents";

/// How much a statement can do. Each has all the sections of the one before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Scope {
    Basics,
    Pruning,
    Extras,
    Features,
}

/// Where a statement looks for the messages that it deletes.
#[derive(Clone, Copy)]
enum Search {
    AllSegments,
    /// Passing messages are all in the target, so their commits need not wait while another segment is truncated.
    TargetFirst,
}

const SCOPES: [&str; 4] = ["basics", "pruning", "extras", "features"];
const SEARCHES: [&str; 2] = ["all segments", "target first"];

/// The shortest statement that does the work, since each section costs time even when it has no rows.
pub fn statement(group: &GroupCommit, ids: &Ids, targets: Targets) -> Result<Query<'static>> {
    let columns = Columns::new(group, ids);
    let scope = if columns.needs_features() {
        Scope::Features
    } else if columns.needs_extras() {
        Scope::Extras
    } else if columns.needs_pruning() {
        Scope::Pruning
    } else {
        Scope::Basics
    };
    // The extras name the whole table, and so lock every segment anyway.
    let search = match targets.has_message_segment() && scope < Scope::Extras {
        true => Search::TargetFirst,
        false => Search::AllSegments,
    };
    with_sections(scope, search, columns, targets)
}

fn with_sections(
    scope: Scope,
    search: Search,
    mut columns: Columns,
    targets: Targets,
) -> Result<Query<'static>> {
    static TEXTS: [[OnceLock<String>; SEARCHES.len()]; SCOPES.len()] =
        [const { [const { OnceLock::new() }; SEARCHES.len()] }; SCOPES.len()];
    columns.add_basics()?;
    if scope >= Scope::Pruning {
        columns.add_pruning();
    }
    if scope >= Scope::Features {
        columns.add_features()?;
    }
    if scope >= Scope::Extras {
        columns.add_extras()?;
    }
    let (scope, search) = (scope as usize, search as usize);
    let template = || template(&[&SCOPES[..=scope], &[SEARCHES[search]]].concat());
    columns
        .parameters
        .into_query(&TEXTS[scope][search], template, targets)
}

fn template(wanted: &[&str]) -> String {
    let sections = include_str!("commit.sql").split(SECTION);
    let named = sections.filter_map(|section| section.split_once('\n'));
    let kept = named.filter(|(name, _)| wanted.contains(name));
    let mut text: String = kept.map(|(_, text)| text).collect();
    for set in ["letters", "delays", "forwards"] {
        let contents = CONTENTS.replace("SET.", &format!("{set}."));
        text = text.replace(&format!("{{contents of {set}}}"), &contents);
    }
    text.replace("{insert handoffs}", INSERT_HANDOFFS)
        .replace("{lacks rows}", LACKS_ROWS)
        .replace("{passed}", "NOT EXISTS (SELECT FROM refused)")
}

#[cfg(test)]
mod tests {
    use postern_protocol::Timestamp;
    use sqlx::{Arguments, Execute};

    use super::*;

    #[test]
    fn each_statement_names_every_set_that_it_is_sent_and_no_other() {
        let (group, ids) = (GroupCommit::default(), Ids::new(1, Timestamp(0)));
        for (scope, search) in [
            (Scope::Basics, Search::AllSegments),
            (Scope::Basics, Search::TargetFirst),
            (Scope::Pruning, Search::AllSegments),
            (Scope::Pruning, Search::TargetFirst),
            (Scope::Extras, Search::AllSegments),
            (Scope::Features, Search::AllSegments),
        ] {
            let columns = Columns::new(&group, &ids);
            let mut query = with_sections(scope, search, columns, Targets::default()).unwrap();
            let count = query.take_arguments().unwrap().unwrap().len();
            let text = query.sql();
            let has = |number| text.as_str().contains(&format!("${number}::"));
            assert!((1..=count).all(has) && !has(count + 1));
            assert!(!text.as_str().contains('{'));
        }
    }
}
