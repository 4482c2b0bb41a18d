//! What is sent to the client once a request has its outcome.

use postern_protocol::amqp1::Failure;

pub enum Awaited {
    Nothing,
    Frames(Vec<u8>),
    /// A delivery's id, unless its client has settled it.
    Publish {
        handle: u32,
        id: Option<u32>,
    },
    Refusal {
        handle: u32,
        id: Option<u32>,
        failure: Box<Failure>,
    },
    /// The queue has taken the link's consumer, or has not. Until then, the client's attach stays in the input.
    Consumer,
    /// How many messages a link that drains could still get.
    Count {
        handle: u32,
    },
}
