//! Two MQTT devices at QoS 2. Each resumes its session at whichever node it comes to.

use std::cell::RefCell;
use std::time::Duration;

use bytes::BytesMut;
use postern_checker::history::{MessageId, Outcome};
use postern_integration_tests::mqtt::{CONNACK, ExactReceiver, ExactSender, Hello, Packet, SUBACK};
use tokio::time::timeout;

use super::client::Client;
use super::wire::{Delivery, read_frame};
use crate::node::Input;
use crate::socket::{CLIENTS, Socket};

pub const SESSION: &str = "the MQTT subscriber's session";
const TOPIC: &str = "exact";
/// Shorter than many faults, so that a node often has a connection whose session another has taken.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Devices {
    sender: RefCell<ExactSender>,
    receiver: RefCell<ExactReceiver>,
}

struct Device {
    socket: Socket,
    input: BytesMut,
}

impl Device {
    /// Also returns whether it has a session.
    async fn connect(client: &Client) -> Option<(Self, bool)> {
        let machine = client.machine();
        let [socket, far] = client.world.network.open([CLIENTS, machine.id]);
        machine.send(Input::Mqtt(far))?;
        let mut device = Self {
            socket,
            input: BytesMut::new(),
        };
        device.send(&Packet::connect(Hello {
            id: client.name,
            is_lasting: true,
            ..Hello::default()
        }))?;
        let answer = device
            .next_within(3 * PATIENCE)
            .await
            .filter(|it| it.first_byte == CONNACK && it.body[1] == 0)?;
        Some((device, answer.body[0] == 1))
    }

    fn send(&self, packet: &Packet) -> Option<()> {
        self.socket.send(&packet.encoded()).ok()
    }

    async fn next_within(&mut self, patience: Duration) -> Option<Packet> {
        let frame = timeout(
            patience,
            read_frame(&mut self.socket, &mut self.input, Packet::length),
        );
        Some(Packet::decode(&frame.await.ok()??))
    }
}

pub async fn publish_exactly_once(client: &Client) -> Option<()> {
    let Devices { sender, receiver } = client.devices();
    let (mut device, _) = Device::connect(client).await?;
    sender
        .borrow()
        .repeats()
        .iter()
        .try_for_each(|packet| device.send(packet))?;
    loop {
        while !sender.borrow().is_idle() {
            let packet = device.next_within(PATIENCE).await?;
            if let Some((reply, number)) = sender.borrow_mut().take(&packet)? {
                client.answered(
                    MessageId::from_body(number),
                    Outcome::Confirmed(client.now()),
                );
                device.send(&reply)?;
            }
        }
        client.pause().await;
        for _ in (0..client.world.chance.among(1..4)).filter(|_| receiver.borrow().has_subscribed) {
            device.send(
                &sender
                    .borrow_mut()
                    .send(TOPIC, client.sending(&[SESSION]).body()),
            )?;
        }
    }
}

/// Now and then it drops its connection in the middle of an exchange.
pub async fn consume_exactly_once(client: &Client) -> Option<()> {
    let receiver = &client.devices().receiver;
    let (mut device, has_session) = Device::connect(client).await?;
    if receiver.borrow().has_subscribed {
        assert!(has_session, "the session is lost");
    } else {
        device.send(&Packet::subscribe(TOPIC, 2))?;
        device
            .next_within(PATIENCE)
            .await
            .filter(|answer| answer.first_byte == SUBACK)?;
        receiver.borrow_mut().has_subscribed = true;
    }
    loop {
        let packet = device.next_within(2 * PATIENCE).await?;
        let (reply, number) = receiver.borrow_mut().take(&packet)?;
        if let Some(number) = number {
            client.saw(
                SESSION,
                &Delivery::of(().into(), &format!("{number} 0"), false),
            );
            client
                .history()
                .worked_once
                .entry(SESSION)
                .or_default()
                .push(MessageId::from_body(number));
        }
        device
            .send(&reply)
            .filter(|()| !client.world.chance.one_in(40))?;
    }
}
