//! The commands that change the catalog.

use postern_protocol::encoding::Encoding;
use postern_protocol::native::{Answer, Binding, Change, Verb};
use postern_protocol::{Dialect, QueueOptions};

use super::answers::{encoded_response, failure};
use crate::session::{Bound, Client, NamedBinding, SessionError};

pub(super) async fn change(
    mut client: Client,
    verb: Verb,
    change: Change,
    request_id: String,
    encoding: Encoding,
) -> Vec<u8> {
    let mut options = None;
    let answer = carry_out(&mut client, &change, &mut options).await;
    let answer = answer.map_err(|error| failure(verb, error));
    encoded_response(encoding, &request_id, answer)
}

/// `stored` keeps a queue's options for the answer to borrow.
async fn carry_out<'a>(
    client: &mut Client,
    change: &'a Change,
    stored: &'a mut Option<QueueOptions>,
) -> Result<Answer<'a>, SessionError> {
    let auditor = client.auditor("the native protocol");
    Ok(match change {
        Change::QueueDeclare { name, options } => {
            let declared = client.declare_queue(name, options).await?;
            // A declaration puts off the queue's expiry.
            if !declared.is_new && declared.expires {
                client.count_queue(name).await?;
            }
            Answer::Queue {
                id: declared.id.0,
                name,
                options: stored.insert(declared.options),
            }
        }
        Change::QueueDelete { queue } => client
            .delete_queue(queue, &auditor)
            .await
            .map(|_| Answer::QueueDeleted { queue })?,
        Change::ExchangeDeclare { name, options } => {
            let id = client.declare_exchange(name, options.clone()).await?.0;
            let durable = client
                .exchange_options(name)
                .map_or(options.durable, |stored| stored.durable);
            Answer::Exchange {
                id,
                name,
                kind: options.kind,
                durable,
            }
        }
        Change::ExchangeDelete { exchange } => Answer::ExchangeDeleted {
            exchange,
            deleted: client.delete_exchange(exchange, false, &auditor).await?,
        },
        Change::Bind(binding) => Answer::Bound {
            id: client.bind(named(binding)).await?.0,
            binding,
        },
        Change::Unbind(binding) => Answer::Unbound {
            binding,
            removed: client.unbind(named(binding)).await?,
        },
    })
}

fn named(binding: &Binding) -> NamedBinding<'_> {
    NamedBinding {
        exchange: &binding.exchange,
        destination: Bound::Queue(&binding.queue),
        routing_key: &binding.routing_key,
        arguments: &binding.arguments,
        dialect: Dialect::Native,
    }
}
