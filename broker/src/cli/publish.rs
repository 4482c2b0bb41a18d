//! `postern publish`: lines in.

use std::io::{self, BufRead, BufReader, IsTerminal, Read};

use postern_protocol::encoding::{Binary, Encode, Encoding, Raw};
use postern_protocol::native::{Verb, frame};

use super::CliError;
use super::client::{Client, ConnectArgs, Heard, was_routed};

const WINDOW: u64 = 1000;
const MAX_LINE_BYTES: usize = frame::DEFAULT_MAX_SIZE;
/// Covers the envelope and the longest names.
const ENVELOPE_BYTES: usize = 4096;

#[derive(clap::Args)]
#[group(skip)]
pub struct PublishArgs {
    /// The queue to publish to, declared if it is missing
    #[arg(long, required_unless_present = "exchange", conflicts_with_all = ["exchange", "routing_key"])]
    queue: Option<String>,
    /// The exchange to publish to
    #[arg(long)]
    exchange: Option<String>,
    /// The routing key for the exchange
    #[arg(long, default_value = "")]
    routing_key: String,
    /// Send each line as the JSON that it is, not as a string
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
    let is_typed = io::stdin().is_terminal();
    if is_typed {
        eprintln!("Type a message on each line; Ctrl-D ends.");
    }
    let mut input = BufReader::with_capacity(256 << 10, io::stdin());
    let (mut line, mut sent, mut confirmed) = (Vec::new(), 0, 0);
    let ended = loop {
        line.clear();
        if input.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            break Ok(());
        }
        if let Err(cause) = send(&mut client, &args, sent + 1, line.strip_suffix(b"\n").unwrap_or(&line)) {
            break Err(CliError::Line { number: sent + 1, cause });
        }
        sent += 1;
        // The next read may block for long, and what was typed should not wait for it.
        if !input.buffer().contains(&b'\n') || sent - confirmed >= WINDOW {
            await_confirms(&mut client, sent - confirmed).await?;
            confirmed = sent;
        }
    };
    await_confirms(&mut client, sent - confirmed).await?;
    eprintln!("Published {sent} message{}.", if sent == 1 { "" } else { "s" });
    ended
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
        return Err(format!("it does not fit in a frame of {MAX_LINE_BYTES} bytes"));
    }
    let body = Raw::parse(Encoding::Json, &body).map_err(|error| format!("it is not JSON: {error}"))?;
    client.outbox.send(Verb::Publish, number, |payload| {
        payload.field("exchangeName", args.exchange.as_deref().unwrap_or_default());
        payload.field("routingKey", args.queue.as_deref().map_or(args.routing_key.as_str(), str::trim));
        payload.field("message", body);
        if text.is_err() {
            payload.field("bodyEncoding", "base64");
        }
    });
    Ok(())
}

async fn await_confirms(client: &mut Client, mut count: u64) -> Result<(), CliError> {
    let mut first_failure = None;
    while count > 0 {
        let Some(Heard::Response { id: number, result }) = client.inbox.next()? else {
            client.transfer().await?;
            continue;
        };
        count -= 1;
        let cause = match result.map(was_routed) {
            Ok(true) => continue,
            Ok(false) => "no queue takes it".to_owned(),
            Err(refusal) => refusal.to_string(),
        };
        first_failure.get_or_insert(CliError::Line { number, cause });
    }
    first_failure.map_or(Ok(()), Err)
}
