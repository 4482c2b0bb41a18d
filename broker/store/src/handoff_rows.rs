//! The part of a statement that writes handoff rows, and the large bodies that they share.

use std::time::Duration;

use postern_protocol::BodyKey;
use postern_queue::{Handoff, HandoffContents};

use crate::bodies::{Bodies, RowContents};
use crate::parameters::Parameters;
use crate::rows::signed;

/// Each message is sent once; its queues are a slice of one long array. A condition on `number` may follow.
pub const INSERT_HANDOFFS: &str =
    "INSERT INTO postern.handoffs (queue_id, number, origin, due, bytes_in_parts, body_origin, body_number, properties, body)
     SELECT unnest(({destinations})[first_destination:last_destination]), number, origin,
            now() + make_interval(secs => {patience}), bytes_in_parts, body_origin, body_number, properties, body
     FROM {handoffs streamed}";

/// Likewise, for bodies that are under their handoffs' own keys.
pub const INSERT_PARTS: &str = "INSERT INTO postern.body_parts (body_origin, body_number, part, bytes)
     SELECT * FROM (SELECT body_origin, body_number AS number, part, bytes FROM {parts streamed}) numbered";

pub fn under_own_key(handoff: &Handoff) -> (&Handoff, BodyKey) {
    (handoff, handoff.id.body_key())
}

/// For a statement that stores no other bodies.
pub fn add_due_handoffs<'a>(
    parameters: &mut Parameters,
    handoffs: impl Iterator<Item = &'a Handoff>,
) {
    add_handoffs(parameters, handoffs.map(under_own_key), Duration::ZERO).add_parts(parameters);
}

/// Each comes with the key for a large body that is not stored yet. The rows are due after `patience`.
pub fn add_handoffs<'a>(
    parameters: &mut Parameters,
    handoffs: impl Iterator<Item = (&'a Handoff, BodyKey)>,
    patience: Duration,
) -> Bodies<'a> {
    let mut bodies = Bodies::default();
    let mut destinations = Vec::new();
    let mut rows = Vec::new();
    for (handoff, new_key) in handoffs.filter(|(each, _)| !each.queues.is_empty()) {
        let contents = match &handoff.contents {
            HandoffContents::Message(message) => {
                bodies.place(handoff.queues[0].0, message, || new_key)
            }
            HandoffContents::Settlements(encoded) => RowContents {
                properties: Some(&[]),
                body: Some(encoded),
                ..RowContents::default()
            },
        };
        let first = destinations.len() as i32 + 1;
        destinations.extend(handoff.destinations().map(|queue| queue.0));
        rows.push((handoff.id, (first, destinations.len() as i32), contents));
    }
    parameters.value("patience", patience.as_secs_f64());
    parameters.value("destinations", signed(destinations));
    parameters
        .set("handoffs", rows)
        .number("number", |(id, ..)| id.number)
        .number("origin", |(id, ..)| id.origin)
        .column("first_destination", |(_, (first, _), _)| *first)
        .column("last_destination", |(_, (_, last), _)| *last)
        .contents(|(.., contents)| *contents);
    bodies
}
