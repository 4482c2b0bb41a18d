//! `postern publish` sends each line of standard input as a message, and waits for the confirms.

use std::io::{self, BufRead, BufReader, IsTerminal, Read};

use postern_protocol::encoding::{Binary, Encode, Encoding, Raw};
use postern_protocol::native::{Verb, frame};

use super::CliError;
use super::client::{Client, ConnectArgs, Received, was_routed};
use crate::admin::counted;

const WINDOW: u64 = 1000;
const MAX_LINE_BYTES: usize = frame::DEFAULT_MAX_SIZE;
/// Covers the envelope and the longest names.
const ENVELOPE_BYTES: usize = 4096;

#[derive(clap::Args)]
#[group(skip)]
pub struct PublishArgs {
    /// Queue to publish to; it is declared if it does not exist
    #[arg(long, required_unless_present = "exchange", conflicts_with_all = ["exchange", "routing_key"])]
    queue: Option<String>,
    /// Exchange to publish to; it must already exist
    #[arg(long)]
    exchange: Option<String>,
    /// Routing key to use with --exchange
    #[arg(long, default_value = "")]
    routing_key: String,
    /// Parse each line as JSON and publish that value; by default, each line is published as a JSON string
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connect: ConnectArgs,
}

pub async fn run(args: PublishArgs) -> Result<(), CliError> {
    let mut client = Client::open(&args.connect, Encoding::Json, frame::DEFAULT_MAX_SIZE).await?;
    if let Some(queue) = &args.queue {
        client.declare_if_missing(queue).await?;
    }
    if io::stdin().is_terminal() {
        eprintln!("Type a message on each line; Ctrl-D ends.");
    }
    let mut progress = Progress::default();
    let outcome = publish_lines(&mut client, &args, &mut progress).await;
    eprintln!("Published {}.", counted(progress.published, "message"));
    outcome
}

#[derive(Default)]
struct Progress {
    unanswered: u64,
    published: u64,
}

async fn publish_lines(
    client: &mut Client,
    args: &PublishArgs,
    progress: &mut Progress,
) -> Result<(), CliError> {
    let mut input = BufReader::with_capacity(256 << 10, io::stdin());
    let mut line = Vec::new();
    for number in 1.. {
        line.clear();
        let mut bounded = input.by_ref().take(MAX_LINE_BYTES as u64 + 1);
        if bounded.read_until(b'\n', &mut line)? == 0 {
            break;
        }
        let body = line.strip_suffix(b"\n").unwrap_or(&line);
        if let Err(cause) = send(client, args, number, body) {
            await_confirms(client, progress).await?;
            return Err(CliError::Line { number, cause });
        }
        progress.unanswered += 1;
        // The next read may block for long, and what was typed should not wait for it.
        if !input.buffer().contains(&b'\n') || progress.unanswered >= WINDOW {
            await_confirms(client, progress).await?;
        }
    }
    await_confirms(client, progress).await
}

fn send(client: &mut Client, args: &PublishArgs, number: u64, line: &[u8]) -> Result<(), String> {
    let mut body = Vec::new();
    let text = str::from_utf8(line);
    match text {
        _ if args.json => body.extend(line),
        Ok(text) => text.encode(&mut body, Encoding::Json),
        Err(_) => Binary(line).encode(&mut body, Encoding::Json),
    }
    if body.len() + ENVELOPE_BYTES > MAX_LINE_BYTES {
        return Err(format!(
            "it does not fit in a frame of {MAX_LINE_BYTES} bytes"
        ));
    }
    let body =
        Raw::parse(Encoding::Json, &body).map_err(|error| format!("it is not JSON: {error}"))?;
    client.writer.send(Verb::Publish, number, |payload| {
        payload.field("exchangeName", args.exchange.as_deref().unwrap_or_default());
        let queue = args.queue.as_deref().map(str::trim);
        payload.field("routingKey", queue.unwrap_or(&args.routing_key));
        payload.field("message", body);
        if text.is_err() {
            payload.field("bodyEncoding", "base64");
        }
    });
    Ok(())
}

async fn await_confirms(client: &mut Client, progress: &mut Progress) -> Result<(), CliError> {
    let mut first_failure = None;
    while progress.unanswered > 0 {
        let Some(Received::Response { id: number, result }) = client.reader.next()? else {
            client.transfer().await?;
            continue;
        };
        progress.unanswered -= 1;
        let cause = match result.map(was_routed) {
            Ok(true) => {
                progress.published += 1;
                continue;
            }
            Ok(false) => "no queue takes it".to_owned(),
            Err(refusal) => refusal.to_string(),
        };
        first_failure.get_or_insert(CliError::Line { number, cause });
    }
    first_failure.map_or(Ok(()), Err)
}
