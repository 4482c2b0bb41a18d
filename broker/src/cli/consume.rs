//! `postern consume` prints a queue's messages, one to a line, and acknowledges what it has printed.

use std::io::{self, Write};
use std::time::Duration;

use postern_protocol::encoding::{Encoding, Raw};
use postern_protocol::native::{Code, Verb, frame};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::CliError;
use super::client::{Client, ConnectArgs, Received};

const PREFETCH: u16 = 256;
/// Behind a blocked output, messages would time out and come back until they died. So the consumer pauses.
const BLOCKED_LIMIT: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct ConsumeArgs {
    /// Queue to consume from; it is declared if it does not exist
    #[arg(long)]
    queue: String,
    /// Exit after this many messages. They are fetched one at a time, so no other message is delivered
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Exit when no message has arrived for this long, such as 2s
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    idle_timeout: Option<Duration>,
    /// Print each body unchanged; by default, a body that is a JSON string is printed without its quotes
    #[arg(long)]
    raw: bool,
    #[command(flatten)]
    connect: ConnectArgs,
}

pub async fn run(args: ConsumeArgs) -> Result<(), CliError> {
    let encoding = Encoding::MessagePack;
    let mut client = Client::open(&args.connect, encoding, frame::LARGEST_MAX_SIZE).await?;
    client.declare_if_missing(&args.queue).await?;
    // A message that is fetched and not printed would use up one of its delivery attempts.
    let prefetch = if args.count.is_some() { 1 } else { PREFETCH };
    let tag = Some(client.consume(&args.queue, prefetch).await?);
    let mut printer = Printer {
        client,
        tag,
        wanted: args.count.unwrap_or(u64::MAX),
        unanswered: 0,
        args,
    };
    printer.run().await
}

struct Printer {
    args: ConsumeArgs,
    client: Client,
    /// The consumer's tag, or `None` once it is cancelled.
    tag: Option<String>,
    wanted: u64,
    unanswered: usize,
}

impl Printer {
    async fn run(&mut self) -> Result<(), CliError> {
        loop {
            self.print_arrivals().await?;
            match self.args.idle_timeout {
                _ if self.unanswered > 0 => self.client.transfer().await?,
                _ if self.wanted == 0 => return Ok(()),
                _ if self.tag.is_none() => {
                    self.tag = Some(self.client.consume(&self.args.queue, 1).await?)
                }
                Some(limit) => match timeout(limit, self.client.transfer()).await {
                    Ok(transferred) => transferred?,
                    Err(_idle) => return Ok(()),
                },
                None => self.client.transfer().await?,
            }
        }
    }

    /// Acknowledges only what has been written.
    async fn print_arrivals(&mut self) -> Result<(), CliError> {
        let (lines, delivery_tags) = self.take_arrivals()?;
        if delivery_tags.is_empty() {
            return Ok(());
        }
        let mut printing = spawn_blocking(move || io::stdout().write_all(&lines));
        let printed = match timeout(BLOCKED_LIMIT, &mut printing).await {
            Ok(printed) => printed,
            Err(_blocked) => {
                self.cancel();
                self.client.flush().await?;
                printing.await
            }
        };
        printed.map_err(io::Error::from)??;
        if self.wanted == 0 {
            self.cancel();
        }
        self.unanswered += delivery_tags.len();
        for tag in delivery_tags {
            self.client.writer.ack(tag);
        }
        Ok(())
    }

    /// Returns the lines to print, and their delivery tags.
    fn take_arrivals(&mut self) -> Result<(Vec<u8>, Vec<String>), CliError> {
        let mut lines = Vec::new();
        let mut delivery_tags = Vec::new();
        let mut late_acks = 0;
        while let Some(received) = self.client.reader.next()? {
            match received {
                Received::Response { result, .. } => {
                    self.unanswered = self.unanswered.saturating_sub(1);
                    match result {
                        Err(refusal) if refusal.code == Code::InvalidDeliveryTag.to_string() => {
                            late_acks += 1
                        }
                        result => _ = result?,
                    }
                }
                Received::Delivery { .. } if self.wanted == 0 => {}
                Received::Delivery { tag, body } => {
                    let json = Raw::parse(Encoding::Json, body).ok();
                    let text = json.filter(|_| !self.args.raw).and_then(Raw::as_text);
                    lines.extend(text.as_ref().map_or(body, |text| text.as_bytes()));
                    lines.push(b'\n');
                    delivery_tags.push(tag.as_text().ok_or(CliError::NotPostern)?.into_owned());
                    self.wanted -= 1;
                }
            }
        }
        if late_acks > 0 {
            eprintln!(
                "postern: {late_acks} messages timed out while the output was blocked, and will come again"
            );
        }
        Ok((lines, delivery_tags))
    }

    fn cancel(&mut self) {
        if let Some(tag) = self.tag.take() {
            self.client.writer.send(Verb::Cancel, 0, |payload| {
                _ = payload.field("consumerTag", tag)
            });
            self.unanswered += 1;
        }
    }
}
