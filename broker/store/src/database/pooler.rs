//! Tells a pooler that shares sessions between its clients from anything that gives each its own.

use sqlx::{PgConnection, Row};

/// In this order, a pooler shows itself whether it hands out its newest session or its oldest.
const TURNS: [usize; 8] = [0, 1, 1, 0, 0, 1, 0, 1];

/// Whether each of two connections keeps a server process to itself. It prepares and sets nothing.
pub async fn keeps_sessions_apart(connections: [&mut PgConnection; 2]) -> sqlx::Result<bool> {
    let mut known = [None; 2];
    for turn in TURNS {
        let row = sqlx::raw_sql("SELECT pg_backend_pid()")
            .fetch_one(&mut *connections[turn])
            .await?;
        let process: i32 = row.try_get(0)?;
        if *known[turn].get_or_insert(process) != process || known[0] == known[1] {
            return Ok(false);
        }
    }
    Ok(true)
}
