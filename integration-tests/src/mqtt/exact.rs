//! A client's two parts in QoS 2, which outlast its connections. Payloads are numbers.

use std::collections::BTreeMap;

use super::packet::{PUBCOMP, PUBREC, PUBREL, Packet, Publish};

/// It uses few packet identifiers, so that a broker which forgets a release would take a new message for a repeat.
#[derive(Default)]
pub struct ExactSender {
    /// In the order sent, each with whether the broker has received it.
    open: Vec<(Publish, bool)>,
}

impl ExactSender {
    pub fn is_idle(&self) -> bool {
        self.open.is_empty()
    }

    pub fn send(&mut self, topic: &str, number: u64) -> Packet {
        let id = (1..)
            .find(|id| self.open.iter().all(|(open, _)| open.id != *id))
            .unwrap();
        let publish = Publish {
            id,
            ..Publish::new(topic, number.to_string(), 2)
        };
        self.open.push((
            Publish {
                is_duplicate: true,
                ..publish.clone()
            },
            false,
        ));
        publish.packet()
    }

    /// What a new connection begins with.
    pub fn repeats(&self) -> Vec<Packet> {
        let repeat = |(publish, is_received): &(Publish, bool)| {
            if *is_received {
                Packet::about(PUBREL, publish.id)
            } else {
                publish.packet()
            }
        };
        self.open.iter().map(repeat).collect()
    }

    /// After a PUBREC, gives the reply and the number that is now confirmed. `None` if the packet ends the connection.
    pub fn take(&mut self, packet: &Packet) -> Option<Option<(Packet, u64)>> {
        [PUBREC, PUBCOMP]
            .contains(&packet.first_byte)
            .then_some(())?;
        let place = self
            .open
            .iter()
            .position(|(open, _)| open.id == packet.id())
            .expect("the identifier is in use");
        if packet.first_byte == PUBCOMP {
            self.open.remove(place);
            return Some(None);
        }
        assert_eq!(packet.body.get(2), None, "a publish is refused");
        let (publish, is_received) = &mut self.open[place];
        *is_received = true;
        Some(Some((
            Packet::about(PUBREL, publish.id),
            publish.text().parse().unwrap(),
        )))
    }
}

#[derive(Default)]
pub struct ExactReceiver {
    pub has_subscribed: bool,
    held: BTreeMap<u16, u64>,
}

impl ExactReceiver {
    /// Gives the reply, and the number if the message is new. `None` if the packet ends the connection.
    pub fn take(&mut self, packet: &Packet) -> Option<(Packet, Option<u64>)> {
        if packet.first_byte == PUBREL {
            self.held.remove(&packet.id());
            return Some((Packet::about(PUBCOMP, packet.id()), None));
        }
        let publish = packet.as_publish()?;
        let number = publish.text().parse().unwrap();
        let earlier = self.held.insert(publish.id, number);
        assert!(
            publish.qos == 2 && earlier.is_none_or(|earlier| earlier == number),
            "{publish:?} after {earlier:?}"
        );
        Some((
            Packet::about(PUBREC, publish.id),
            earlier.is_none().then_some(number),
        ))
    }
}
