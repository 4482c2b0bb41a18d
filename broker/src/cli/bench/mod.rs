//! `postern bench`: confirmed publishes and acknowledged deliveries through one queue or several.

mod amqp;
mod link;
mod native;
mod report;
mod tally;
mod topology;
mod workers;

use std::cell::RefCell;
use std::io::{self, Write};
use std::time::Duration;

use clap::value_parser;
use futures_util::future::{join_all, try_join_all};
use indicatif::ProgressBar;
use postern_protocol::encoding::Encoding;
use tokio::time::{Instant, sleep, timeout};

use link::Link;
use report::Report;
use tally::{STAMP_BYTES, Tally};
use topology::Topology;

use super::CliError;
use super::client::ConnectArgs;
use crate::server::signals::stop_signal;

const WATCH_INTERVAL: Duration = Duration::from_millis(50);
/// With no progress for this long, what has not arrived counts as lost.
const STALL_LIMIT: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct BenchArgs {
    /// Queues, each with publishers and consumers of its own
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..=1000))]
    queues: u32,
    /// Connections that publish
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..=1000))]
    publishers: u32,
    /// Connections that consume
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..=1000))]
    consumers: u32,
    /// Bytes in each body
    #[arg(long, default_value_t = 256, value_parser = value_parser!(u32).range(STAMP_BYTES as i64..=8 << 20))]
    size: u32,
    /// Unconfirmed messages per publisher, and the prefetch of each consumer
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u16).range(1..))]
    window: u16,
    /// Messages a second over all publishers; without it, as fast as they are confirmed
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    rate: Option<u32>,
    /// How long to publish
    #[arg(long, default_value = "10s", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// Publish this many messages, however long that takes
    #[arg(long, conflicts_with = "duration")]
    messages: Option<u64>,
    /// Use this queue, which must have no ready messages, and keep it; without it, a temporary one
    #[arg(long, conflicts_with = "fill")]
    queue: Option<String>,
    /// Only publish, to this queue, and leave the messages there
    #[arg(long, value_name = "QUEUE", conflicts_with_all = ["consumers", "consumer_address"])]
    fill: Option<String>,
    /// Only consume: take from this queue the --messages that one --fill has left
    #[arg(long, value_name = "QUEUE", requires = "messages")]
    #[arg(conflicts_with_all = ["queue", "fill", "rate", "publisher_address", "fanout", "topic_bindings"])]
    drain: Option<String>,
    /// Publish through a fanout exchange, so that the queues share their publishers
    #[arg(long, requires = "amqp")]
    fanout: bool,
    /// Publish through a topic exchange with this many bindings, using each in turn
    #[arg(
        long,
        value_name = "COUNT",
        requires = "amqp",
        conflicts_with = "fanout"
    )]
    #[arg(value_parser = value_parser!(u32).range(1..=1_000_000))]
    topic_bindings: Option<u32>,
    /// The node that the publishers connect to, if it is not --address, which declares the queue
    #[arg(long, value_name = "HOST:PORT")]
    publisher_address: Option<String>,
    /// The node that the consumers connect to, if it is not --address
    #[arg(long, value_name = "HOST:PORT")]
    consumer_address: Option<String>,
    /// The encoding of the frames: msgpack or json
    #[arg(long, default_value = "msgpack")]
    #[arg(value_parser = |name: &str| Encoding::parse(name).ok_or("must be msgpack or json"))]
    encoding: Encoding,
    /// Speak AMQP 0-9-1 to Postern or RabbitMQ at this address, in place of --address
    #[arg(long, value_name = "HOST:PORT", num_args = 0..=1, default_missing_value = "127.0.0.1:5672")]
    #[arg(conflicts_with = "encoding")]
    amqp: Option<String>,
    /// The x-queue-type to declare over AMQP
    #[arg(long, default_value = "quorum", value_parser = ["classic", "quorum"], requires = "amqp")]
    queue_type: String,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connect: ConnectArgs,
}

/// What the publishers and consumers of one run share.
struct Run<'a> {
    args: &'a BenchArgs,
    topology: &'a Topology,
    tally: RefCell<Tally>,
}

pub async fn run(args: BenchArgs) -> Result<(), CliError> {
    if args.amqp.is_some() {
        run_over::<amqp::Amqp>(args).await
    } else {
        run_over::<native::Native>(args).await
    }
}

async fn run_over<L: Link>(args: BenchArgs) -> Result<(), CliError> {
    let topology = Topology::new(&args);
    for queue in &topology.queues {
        L::open(&args, None).await?.declare(&args, queue).await?;
    }
    L::open(&args, None).await?.bind(&topology).await?;
    let measured = tokio::select! {
        measured = measure::<L>(&args, &topology) => measured,
        () = stop_signal()? => Err(CliError::Check("interrupted".into())),
    };
    // The consumers' node has lasted the run, even if the queue's owner was stopped on purpose.
    let delete = async || {
        L::open(&args, args.consumer_address.as_deref())
            .await?
            .delete(&topology)
            .await
    };
    let deleted = if args.named_queue().is_none() {
        delete().await
    } else {
        Ok(())
    };
    let report = measured?;
    writeln!(
        io::stdout(),
        "{}",
        if args.json {
            serde_json::json!(report).to_string()
        } else {
            report.to_string()
        }
    )?;
    report.verdict().and(deleted)
}

impl BenchArgs {
    fn named_queue(&self) -> Option<&str> {
        [&self.fill, &self.drain, &self.queue]
            .into_iter()
            .flatten()
            .next()
            .map(|name| name.trim())
    }

    fn publisher_count(&self) -> u32 {
        if self.fanout {
            self.publishers
        } else {
            self.publishers * self.queues
        }
    }

    fn consumer_count(&self) -> u32 {
        if self.fill.is_some() {
            0
        } else {
            self.consumers * self.queues
        }
    }
}

async fn measure<L: Link>(args: &BenchArgs, topology: &Topology) -> Result<Report, CliError> {
    let open = |count, address| try_join_all((0..count).map(move |_| L::open(args, address)));
    let publishers = if args.drain.is_some() {
        0
    } else {
        args.publisher_count()
    };
    let publishers = open(publishers, args.publisher_address.as_deref()).await?;
    let mut consumers = open(args.consumer_count(), args.consumer_address.as_deref()).await?;
    let queues = topology.queues.iter().cycle();
    try_join_all(
        consumers
            .iter_mut()
            .zip(queues)
            .map(|(link, queue)| link.consume(queue, args.window)),
    )
    .await?;

    let mut tally = Tally::new(args.publisher_count(), topology.copies)?;
    if let Some(messages) = args.messages.filter(|_| args.drain.is_some()) {
        tally.expect_from_another_run(messages);
    }
    let run = Run {
        args,
        topology,
        tally: tally.into(),
    };
    let publishing = try_join_all(
        (0..)
            .zip(publishers)
            .map(|(number, link)| run.publish(number, link)),
    );
    let copies = (0..topology.copies).cycle();
    let consuming = try_join_all(
        copies
            .zip(&mut consumers)
            .map(|(copy, link)| run.consume(copy, link)),
    );
    tokio::select! {
        Err(error) = publishing => return Err(error),
        Err(error) = consuming => return Err(error),
        () = run.watch() => {}
    }
    let report = Report::new(args, &run.tally.borrow());
    // An ack that is lost with its socket would leave its messages to the next run. The figures hold either way.
    _ = timeout(
        STALL_LIMIT,
        join_all(consumers.into_iter().map(Link::finish)),
    )
    .await;
    Ok(report)
}

impl Run<'_> {
    /// Shows progress until the run is complete or has stalled.
    async fn watch(&self) {
        let progress = ProgressBar::new_spinner();
        loop {
            sleep(WATCH_INTERVAL).await;
            let tally = self.tally.borrow();
            let is_consumed = self.args.consumer_count() == 0
                || (tally.missing() == 0 && tally.unanswered_acks == 0);
            if (tally.active_publishers == 0 && is_consumed)
                || Instant::now() > tally.last_progress + self.stall_limit()
            {
                return progress.finish_and_clear();
            }
            let rate = tally.confirmed as f64 / tally.started.elapsed().as_secs_f64();
            progress.set_message(format!(
                "{} confirmed, {} received, {rate:.0} a second",
                tally.confirmed, tally.received
            ));
            progress.tick();
        }
    }

    fn stall_limit(&self) -> Duration {
        STALL_LIMIT + self.interval().unwrap_or_default()
    }

    /// The time between two messages of one publisher.
    fn interval(&self) -> Option<Duration> {
        self.args
            .rate
            .map(|rate| Duration::from_secs(self.args.publisher_count().into()) / rate)
    }
}
