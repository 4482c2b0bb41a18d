//! The ERROR frame that ends a connection.

use postern_protocol::stomp::Failure;

use crate::frontends::amqp::errors;
use crate::session::SessionError;

/// With the receipt that the refused frame has asked for.
pub type Refusal = (Failure, Option<String>);

/// As in RabbitMQ, its summary is the name of AMQP's reply code.
pub fn failure(error: SessionError) -> Failure {
    let cause = error.to_string();
    Failure::new(
        &errors::failure(error, "").code.name().to_lowercase(),
        cause,
    )
}
