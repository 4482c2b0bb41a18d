//! `postern send` publishes one message, and says what became of it.

use std::io::{self, Read};

use base64::prelude::{BASE64_STANDARD, Engine};
use postern_protocol::DEFAULT_EXCHANGE;
use serde_json::{Map, Value, json};

use super::api::{Api, ApiArgs};
use super::output::{note, print_json, text};
use crate::cli::CliError;

#[derive(clap::Args)]
pub struct SendArgs {
    /// Message body; by default, all of standard input
    body: Option<String>,
    /// Publish directly to this queue, bypassing exchanges and bindings
    #[arg(long, required_unless_present = "exchange", conflicts_with_all = ["exchange", "routing_key"])]
    queue: Option<String>,
    /// Publish to this exchange, which routes the message by its bindings
    #[arg(long)]
    exchange: Option<String>,
    /// Routing key to use with --exchange
    #[arg(long, default_value = "")]
    routing_key: String,
    /// Message header with a string value, such as tenant=acme. May be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    header: Vec<(String, Value)>,
    /// Message property, such as content_type=application/json or priority=5. May be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    property: Vec<(String, Value)>,
    /// Virtual host to publish in
    #[arg(long, default_value = "/")]
    vhost: String,
    #[command(flatten)]
    api: ApiArgs,
}

pub(super) fn pair(text: &str) -> Result<(String, Value), &'static str> {
    let (name, value) = text.split_once('=').ok_or("it must be NAME=VALUE")?;
    Ok((name.to_owned(), value.into()))
}

pub fn run(args: SendArgs) -> Result<(), CliError> {
    let api = Api::new(&args.api)?;
    let mut body = Vec::new();
    match args.body {
        Some(given) => body = given.into(),
        None => _ = io::stdin().read_to_end(&mut body)?,
    }
    let mut properties = Map::from_iter(args.property);
    if properties
        .insert("headers".into(), Map::from_iter(args.header).into())
        .is_some()
    {
        return Err(CliError::Check(
            "give each header with --header, and not as a property".into(),
        ));
    }
    let message = json!({
        "routing_key": args.queue.unwrap_or(args.routing_key), "properties": properties,
        "payload": BASE64_STANDARD.encode(body), "payload_encoding": "base64",
    });
    let exchange = args.exchange.as_deref().filter(|name| !name.is_empty());
    let exchange = exchange.unwrap_or(DEFAULT_EXCHANGE);
    let path = ["exchanges", &args.vhost, exchange, "publish"];
    let report = api.post_with(
        &path,
        &[("strict", Some("true".to_owned()))],
        message.to_string().as_bytes(),
    )?;
    if api.prints_json {
        print_json(&report)?;
    }
    let summary = text(&report["summary"]);
    match report["outcome"].as_str() {
        Some("confirmed") => {
            note(&format!(
                "Confirmed. {summary} This does not mean that a consumer has received it."
            ));
            Ok(())
        }
        Some("refused") => Err(CliError::Check(summary)),
        _ => Err(CliError::Check(format!(
            "returned with {} {}: the message was not routed to any queue",
            report["reply_code"],
            text(&report["reply_text"])
        ))),
    }
}
