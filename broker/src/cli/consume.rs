//! `postern consume`: lines out.

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use postern_protocol::encoding::{Encoding, Raw};
use postern_protocol::native::{Verb, frame};
use tokio::time::timeout;

use super::CliError;
use super::client::{Client, ConnectArgs, Heard};

const PREFETCH: u16 = 256;

#[derive(clap::Args)]
pub struct ConsumeArgs {
    /// The queue to consume, declared if it is missing
    #[arg(long)]
    queue: String,
    /// Stop after this many messages, taking them one at a time
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Stop once no message has come for this long, such as 2s
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    idle_timeout: Option<Duration>,
    /// Print each body as it is, without unquoting a JSON string
    #[arg(long)]
    raw: bool,
    #[command(flatten)]
    connect: ConnectArgs,
}

pub async fn run(args: ConsumeArgs) -> Result<(), CliError> {
    let mut client = Client::open(&args.connect, Encoding::MessagePack, frame::LARGEST_MAX_SIZE).await?;
    client.declare_if_missing(&args.queue).await?;
    // A message that is fetched and not printed would use up one of its delivery attempts.
    let consumer = client.consume(&args.queue, if args.count.is_some() { 1 } else { PREFETCH }).await?;
    let mut output = BufWriter::new(io::stdout());
    let (mut printed, mut unanswered) = (0, 0);
    loop {
        while let Some(heard) = client.inbox.next()? {
            match heard {
                Heard::Response { result, .. } => unanswered -= result.map(|_| 1)?,
                Heard::Delivery { tag, body } => {
                    let text =
                        Raw::parse(Encoding::Json, body).ok().filter(|_| !args.raw).and_then(Raw::as_text);
                    output.write_all(text.as_ref().map_or(body, |text| text.as_bytes()))?;
                    output.write_all(b"\n")?;
                    printed += 1;
                    if args.count == Some(printed) {
                        client
                            .outbox
                            .send(Verb::Cancel, 0, |payload| _ = payload.field("consumerTag", &consumer));
                        unanswered += 1;
                    }
                    client.outbox.ack(tag);
                    unanswered += 1;
                }
            }
        }
        // The acks leave only after this, so a message that could not be printed stays in the queue.
        output.flush()?;
        match args.idle_timeout.filter(|_| unanswered == 0) {
            _ if unanswered == 0 && args.count == Some(printed) => return Ok(()),
            Some(limit) => match timeout(limit, client.transfer()).await {
                Ok(transferred) => transferred?,
                Err(_idle) => return Ok(()),
            },
            None => client.transfer().await?,
        }
    }
}
