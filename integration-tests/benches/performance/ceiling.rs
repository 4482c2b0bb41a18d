//! What PostgreSQL stores and deletes with no broker and no clients: the most that any broker could get from it.

use postern_integration_tests::Postgres;

use crate::brokers::DATABASE_SETTINGS;
use crate::throughput::pgbench_rate;

/// The bytes of a body, the messages of a commit, and the writers.
pub type Load = (usize, usize, usize);

const PART_BYTES: usize = 8104;
const PROPERTIES_BYTES: usize = 64;
const VACUUM_BYTES: usize = 32 << 20;

/// In messages a second. A body is made in the server, and a large one is a row for each page.
pub fn measure((body_bytes, batch, writers): Load) -> f64 {
    let mut postgres = Postgres::start();
    postgres.restart_with(DATABASE_SETTINGS);
    let bytes = body_bytes + PROPERTIES_BYTES;
    let (rows, row_bytes) = (batch * (bytes / PART_BYTES).max(1), bytes.min(PART_BYTES));
    postgres.sql(&format!(
        "CREATE TABLE messages (queue_id bigint, seq bigint, body bytea, PRIMARY KEY (queue_id, seq))
         WITH (toast_tuple_target = 8160);
         CREATE TABLE sample WITH (toast_tuple_target = 8160) AS
         SELECT substr(string_agg(sha512(number::text::bytea), ''), 1, {row_bytes}) AS body FROM generate_series(1, 128) AS number;
         ALTER SYSTEM SET enable_seqscan = off; ALTER SYSTEM SET enable_bitmapscan = off; ALTER SYSTEM SET jit = off;
         SELECT pg_reload_conf()"
    ));
    let commits_per_vacuum = VACUUM_BYTES / (batch * bytes);
    let script = format!(
        "\\set first :commits * {rows}
         \\set commits :commits + 1
         WITH settled AS (DELETE FROM messages WHERE queue_id = :client_id AND seq BETWEEN :first - {rows} AND :first - 1)
         INSERT INTO messages SELECT :client_id, generate_series(:first, :first + {rows} - 1), body FROM sample;
         \\if (:commits * {writers}) % {commits_per_vacuum} < {writers} AND :client_id = 0
         VACUUM (TRUNCATE false) messages;
         \\endif"
    );
    let options = format!("--client={writers} --define=commits=0 --time=4");
    batch as f64 * pgbench_rate(&postgres, &options, script.as_bytes())
}
