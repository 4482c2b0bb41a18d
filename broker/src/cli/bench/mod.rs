//! `postern bench`: confirmed publishes and acknowledged deliveries through one queue or several.

mod amqp;
mod args;
mod connection;
mod native;
mod report;
mod run;
mod tally;
mod topology;

use std::io::{self, Write};

pub use args::BenchArgs;
use connection::Connection;
use topology::Topology;

use super::CliError;
use crate::server::signals::stop_signal;

pub async fn run(args: BenchArgs) -> Result<(), CliError> {
    if args.amqp.is_some() {
        run_over::<amqp::Amqp>(args).await
    } else {
        run_over::<native::Native>(args).await
    }
}

async fn run_over<C: Connection>(args: BenchArgs) -> Result<(), CliError> {
    let topology = Topology::new(&args);
    for queue in &topology.queues {
        C::open(&args, None).await?.declare(&args, queue).await?;
    }
    C::open(&args, None).await?.bind(&topology).await?;
    let measured = tokio::select! {
        measured = run::measure::<C>(&args, &topology) => measured,
        () = stop_signal()? => Err(CliError::Check("interrupted".into())),
    };
    // The consumers' node has lasted the run, even if the queue's owner was stopped on purpose.
    let delete = async {
        if args.named_queue().is_some() {
            return Ok(());
        }
        let connection = C::open(&args, args.consumer_address.as_deref()).await?;
        connection.delete(&topology).await
    };
    let deleted = delete.await;
    let report = measured?;
    if args.json {
        writeln!(io::stdout(), "{}", serde_json::json!(report))?;
    } else {
        writeln!(io::stdout(), "{report}")?;
    }
    report.verdict().and(deleted)
}
