//! `postern declare`, `delete`, `bind` and `unbind` change queues, exchanges and bindings.

use serde_json::{Map, Value, json};

use super::api::{Api, ApiArgs};
use super::consent::Consent;
use super::deletion;
use super::output::{items, note, text};
use crate::cli::CliError;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Kind {
    Queue,
    Exchange,
}

#[derive(clap::Args)]
struct Object {
    /// Whether the object is a queue or an exchange
    kind: Kind,
    /// Name of the queue or exchange
    name: String,
    /// Virtual host of the queue or exchange
    #[arg(long, default_value = "/")]
    vhost: String,
}

#[derive(clap::Args)]
struct Arguments {
    /// Optional argument, such as x-max-length=1000. The value is read as JSON if possible, and otherwise as a string. May be repeated
    #[arg(long = "argument", short, value_name = "NAME=VALUE", value_parser = argument)]
    arguments: Vec<(String, Value)>,
}

#[derive(clap::Args)]
pub struct DeclareArgs {
    #[command(flatten)]
    object: Object,
    /// Queue type, such as quorum or stream, or exchange type, such as topic or fanout; by default, the vhost's default queue type, or direct for an exchange
    #[arg(long = "type", value_name = "TYPE")]
    of_type: Option<String>,
    /// Declare the queue or exchange as non-durable
    #[arg(long)]
    transient: bool,
    /// Delete the queue when its last consumer is gone, or the exchange when its last binding is removed
    #[arg(long)]
    auto_delete: bool,
    /// Make the exchange internal: it receives messages only from other exchanges, not from clients
    #[arg(long)]
    internal: bool,
    #[command(flatten)]
    arguments: Arguments,
    #[command(flatten)]
    api: ApiArgs,
}

#[derive(clap::Args)]
pub struct DeleteArgs {
    #[command(flatten)]
    object: Object,
    /// Delete only if the queue has no consumers, or the exchange has no bindings
    #[arg(long)]
    if_unused: bool,
    /// Delete only if the queue has no messages
    #[arg(long)]
    if_empty: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    api: ApiArgs,
}

#[derive(clap::Args)]
pub struct BindArgs {
    /// Source exchange
    exchange: String,
    /// Destination queue, or destination exchange if --to-exchange is given
    destination: String,
    /// Routing key of the binding, or a pattern such as 'order.#' for a topic exchange
    #[arg(default_value = "")]
    routing_key: String,
    /// Treat the destination as an exchange instead of a queue
    #[arg(long)]
    to_exchange: bool,
    /// Virtual host of the binding
    #[arg(long, default_value = "/")]
    vhost: String,
    #[command(flatten)]
    arguments: Arguments,
    #[command(flatten)]
    api: ApiArgs,
}

fn argument(text: &str) -> Result<(String, Value), &'static str> {
    let (name, value) = text.split_once('=').ok_or("must be NAME=VALUE")?;
    Ok((
        name.trim().to_owned(),
        serde_json::from_str(value).unwrap_or_else(|_| value.into()),
    ))
}

impl Arguments {
    fn in_json(&self) -> Value {
        Map::from_iter(self.arguments.iter().cloned()).into()
    }
}

impl Object {
    fn path(&self) -> [&str; 3] {
        [
            ["queues", "exchanges"][self.kind as usize],
            &self.vhost,
            &self.name,
        ]
    }

    fn refuse_unless(&self, kind: Kind, is_given: bool, problem: &str) -> Result<(), CliError> {
        (self.kind == kind || !is_given)
            .then_some(())
            .ok_or_else(|| CliError::Check(problem.into()))
    }
}

impl BindArgs {
    fn path(&self) -> Vec<&str> {
        let kind = if self.to_exchange { "e" } else { "q" };
        vec![
            "bindings",
            &self.vhost,
            "e",
            &self.exchange,
            kind,
            &self.destination,
        ]
    }
}

pub fn declare(args: &DeclareArgs) -> Result<(), CliError> {
    let object = &args.object;
    object.refuse_unless(
        Kind::Exchange,
        args.internal,
        "--internal is only for an exchange",
    )?;
    let of_type = args
        .of_type
        .as_deref()
        .or((object.kind == Kind::Exchange).then_some("direct"));
    let settings = json!({
        "type": of_type, "durable": !args.transient, "auto_delete": args.auto_delete, "internal": args.internal,
        "arguments": args.arguments.in_json(),
    });
    let api = Api::new(&args.api)?;
    api.put(&object.path(), &settings)?;
    let declared = api.get(&object.path())?;
    for key in items(&declared["keys_without_effect"]) {
        note(&format!("{} has no effect.", text(key)));
    }
    for problem in
        items(&declared["problems"]).filter(|problem| problem["code"] == "dead_letters_dropped")
    {
        note(&text(&problem["text"]));
    }
    Ok(())
}

pub fn delete(args: &DeleteArgs) -> Result<(), CliError> {
    args.object
        .refuse_unless(Kind::Queue, args.if_empty, "--if-empty is only for a queue")?;
    let conditions = [
        args.if_unused.then_some("if-unused"),
        args.if_empty.then_some("if-empty"),
    ];
    let conditions = Vec::from_iter(conditions.into_iter().flatten());
    deletion::delete(
        &Api::new(&args.api)?,
        &args.object.path(),
        &conditions,
        &args.consent,
    )
}

pub fn bind(args: &BindArgs) -> Result<(), CliError> {
    let binding = json!({ "routing_key": args.routing_key, "arguments": args.arguments.in_json() });
    Api::new(&args.api)?.post(&args.path(), &binding).map(drop)
}

pub fn unbind(args: &BindArgs) -> Result<(), CliError> {
    let api = Api::new(&args.api)?;
    let (all, arguments) = (api.get(&args.path())?, args.arguments.in_json());
    let found = items(&all)
        .find(|each| each["routing_key"] == args.routing_key && each["arguments"] == arguments);
    let missing =
        || CliError::Check("there is no binding with that routing key and those arguments".into());
    let key = text(&found.ok_or_else(missing)?["properties_key"]);
    api.delete(&[args.path(), vec![&key]].concat())
}
