//! The commands that change the catalog.

use postern_protocol::encoding::Encoding;
use postern_protocol::native::{Answer, Binding, Change, Failure, Verb, write_response};

use super::Finished;
use super::answers::failure;
use crate::session::{Client, NamedBinding, SessionError};

pub(super) async fn change(
    mut client: Client,
    verb: Verb,
    change: Change,
    request_id: String,
    encoding: Encoding,
) -> Finished {
    let answer = carry_out(&mut client, &change).await;
    Finished::responding(encoding, &request_id, answer.map_err(|error| failure(verb, error)))
}

async fn carry_out<'a>(client: &mut Client, change: &'a Change) -> Result<Answer<'a>, SessionError> {
    Ok(match change {
        Change::QueueDeclare { name, options } => {
            Answer::Queue { id: client.declare_queue(name, options).await?.0, name, options }
        }
        Change::QueueDelete { queue } => {
            client.delete_queue(queue).await.map(|()| Answer::QueueDeleted { queue })?
        }
        &Change::ExchangeDeclare { ref name, kind, durable } => Answer::Exchange {
            id: client.declare_exchange(name, kind, durable).await?.0,
            name,
            kind,
            durable,
        },
        Change::ExchangeDelete { exchange } => {
            Answer::ExchangeDeleted { exchange, deleted: client.delete_exchange(exchange).await? }
        }
        Change::Bind(binding) => Answer::Bound { id: client.bind(named(binding)).await?.0, binding },
        Change::Unbind(binding) => Answer::Unbound { binding, removed: client.unbind(named(binding)).await? },
    })
}

fn named(Binding { exchange, queue, routing_key, arguments }: &Binding) -> NamedBinding<'_> {
    NamedBinding { exchange, queue, routing_key, arguments }
}

impl Finished {
    pub(super) fn responding(
        encoding: Encoding,
        request_id: &str,
        answer: Result<Answer<'_>, Failure>,
    ) -> Self {
        let mut response = Vec::new();
        write_response(&mut response, encoding, request_id, answer);
        Self { response, logged_in: None }
    }
}
