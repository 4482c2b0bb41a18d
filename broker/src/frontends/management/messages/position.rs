//! The text by which a client names the place of a message in its queue.

use postern_protocol::Timestamp;
use postern_queue::Location;

pub fn position(location: Location) -> String {
    match location {
        Location::Queued(seq) => format!("queued-{seq}"),
        Location::Dead(seq) => format!("dead-{seq}"),
        Location::Delayed((time, number)) => format!("delayed-{}-{number}", time.0),
    }
}

pub fn location(position: &str) -> Option<Location> {
    let number = |text: &str| text.parse().ok().filter(|number| *number < i64::MAX as u64);
    match position.split_once('-')? {
        ("queued", seq) => number(seq).map(Location::Queued),
        ("dead", seq) => number(seq).map(Location::Dead),
        ("delayed", key) => key.split_once('-').and_then(|(time, rest)| {
            Some(Location::Delayed((Timestamp(number(time)?), number(rest)?)))
        }),
        _ => None,
    }
}
