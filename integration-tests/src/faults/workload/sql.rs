use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use super::{Client, FAN_OUT};
use crate::Postgres;
use crate::faults::history::Outcome;

/// An application's transactions, of which every fifth is rolled back.
pub fn publish(client: &Client) -> Option<()> {
    let mut psql = Postgres::program("psql");
    psql.args([
        "-XqAt",
        "-v",
        "ON_ERROR_STOP=1",
        &client.shared.database_url,
    ]);
    let mut psql = psql
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut input, mut lines) = (
        psql.stdin.take().unwrap(),
        BufReader::new(psql.stdout.take().unwrap()).lines(),
    );
    // A commit whose wait for the standby is cut short only warns, and then the connection ends. So a later
    // statement has to show that it has not.
    let outcome = client.batches().try_for_each(|number| {
        let (id, commits) = (client.sending(number, FAN_OUT), number % 5 > 0);
        if !commits {
            client.set_outcome(id, Outcome::RolledBack);
        }
        let end = if commits { "COMMIT" } else { "ROLLBACK" };
        writeln!(
            input,
            "BEGIN; SELECT postern.publish('fan', '', '{}'::jsonb); {end}; SELECT 'ended';",
            id.body()
        )
        .ok()?;
        lines
            .by_ref()
            .map_while(Result::ok)
            .find(|line| line == "ended")?;
        if commits {
            client.confirmed(id);
        }
        Some(())
    });
    drop(input);
    psql.wait().ok().and(outcome)
}
