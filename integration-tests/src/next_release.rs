//! A release that does not exist yet, with one of each thing that an upgrade has to cope with.

use postern_catalog::{Command, Level, Release};
use postern_store::{OnlineMigration, ReleaseManifest, SchemaChange};
use rmpv::Value;

pub const VERSION: &str = "next";
pub const LEVEL: Level = Level(Release::THIS.levels.end().0 + 1);
/// Setting the global parameter of this name stands for a command that today's release cannot read.
pub const NEW_FEATURE: &str = "new_feature";

pub const RELEASE: Release = Release {
    version: VERSION,
    peer_versions: *Release::THIS.peer_versions.end()..=*Release::THIS.peer_versions.end() + 1,
    levels: *Release::THIS.levels.end()..=LEVEL,
    level_of: |command| match command {
        Command::PutGlobalParameter(parameter) if parameter.name == NEW_FEATURE => LEVEL,
        other => (Release::THIS.level_of)(other),
    },
    amend_frame: Some(with_new_fields),
};

pub const MANIFEST: ReleaseManifest = ReleaseManifest {
    release: RELEASE,
    migrations: &[
        OnlineMigration {
            name: "new_columns",
            change: SchemaChange::Expand(
                "DO $$ DECLARE found_table regclass; BEGIN
                     FOR found_table IN SELECT oid FROM pg_class WHERE relnamespace = 'postern'::regnamespace AND relkind = 'r'
                                 AND oid NOT IN (SELECT inhrelid FROM pg_inherits)
                     LOOP EXECUTE format('ALTER TABLE %s ADD new_column bigint', found_table); END LOOP;
                 END $$;
                 CREATE TABLE postern.scaffolding ()",
            ),
        },
        OnlineMigration {
            name: "new_index",
            change: SchemaChange::Index {
                table: "messages",
                definition: "(new_column) WHERE new_column IS NOT NULL",
            },
        },
        OnlineMigration {
            name: "no_scaffolding",
            change: SchemaChange::Contract(LEVEL, "DROP TABLE postern.scaffolding"),
        },
    ],
};

/// Adds a field to each struct of some MessagePack that is written by name.
pub fn with_new_fields(mut encoded: &[u8]) -> Vec<u8> {
    let mut value = rmpv::decode::read_value(&mut encoded).unwrap();
    add_fields(&mut value);
    let mut amended = Vec::new();
    rmpv::encode::write_value(&mut amended, &value).unwrap();
    amended
}

fn add_fields(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(add_fields),
        Value::Map(entries) => {
            entries.iter_mut().for_each(|(_, item)| add_fields(item));
            if is_own_struct(entries) {
                let new = Value::Array(vec![7.into(), "from the next release".into()]);
                entries.insert(1, ("new_field".into(), new));
            }
        }
        _ => {}
    }
}

/// A variant is a map with one key. The standard library's `Duration` and `Range` get no new fields.
fn is_own_struct(entries: &[(Value, Value)]) -> bool {
    let is_field = |name: &str| name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'_'));
    let names = Vec::from_iter(entries.iter().map(|(key, _)| key.as_str().unwrap_or("?")));
    names.len() > 1
        && names.iter().copied().all(is_field)
        && names != ["secs", "nanos"]
        && names != ["start", "end"]
}
