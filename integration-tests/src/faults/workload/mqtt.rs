//! Two devices at QoS 2. Each resumes its session at whichever node it comes to.

use std::sync::Mutex;

use super::{BATCH, Client, IDLE_CHECK};
use crate::faults::history::MessageId;
use crate::mqtt::{Device, ExactReceiver, ExactSender, Hello, Packet, SUBACK};

pub const QUEUE: &str = "the MQTT subscriber's session";

pub struct Devices {
    /// Also starts their client ids, so that no round meets another's sessions.
    topic: String,
    sender: Mutex<ExactSender>,
    receiver: Mutex<ExactReceiver>,
}

impl Devices {
    pub fn new() -> Self {
        Self {
            topic: format!("{:x}", rand::random::<u64>()),
            sender: Mutex::default(),
            receiver: Mutex::default(),
        }
    }
}

fn connect(client: &Client) -> Option<Device> {
    let id = &format!("{} {}", client.shared.devices.topic, client.name);
    let device = Device::try_connect(
        &client.addresses(0).mqtt,
        Hello {
            id,
            is_lasting: true,
            ..Hello::default()
        },
    )?;
    device
        .stream
        .set_read_timeout(Some(IDLE_CHECK))
        .ok()
        .map(|()| device)
}

pub fn publish(client: &Client) -> Option<()> {
    let devices = &client.shared.devices;
    let (mut device, mut sender) = (connect(client)?, devices.sender.lock().unwrap());
    device.send_all(&sender.repeats());
    for first in client
        .batches()
        .filter(|_| devices.receiver.lock().unwrap().has_subscribed)
    {
        while !sender.is_idle() {
            if let Some((reply, number)) = sender.take(&client.patiently(|| device.read())?)? {
                client.confirmed(MessageId::from_body(number));
                device.send(&reply);
            }
        }
        for number in first..first + BATCH {
            device.send(&sender.send(&devices.topic, client.sending(number, &[QUEUE]).body()));
        }
    }
    Some(())
}

pub fn consume(client: &Client) -> Option<()> {
    let (devices, mut device) = (&client.shared.devices, connect(client)?);
    if devices.receiver.lock().unwrap().has_subscribed {
        assert!(device.has_session, "the session is lost");
    } else {
        device.send(&Packet::subscribe(&devices.topic, 2));
        client
            .patiently(|| device.read())
            .filter(|answer| answer.first_byte == SUBACK)?;
        devices.receiver.lock().unwrap().has_subscribed = true;
    }
    loop {
        let packet = client.patiently(|| device.read())?;
        let (reply, number) = devices.receiver.lock().unwrap().take(&packet)?;
        if let Some(number) = number {
            client.saw(QUEUE, number, Some(false), None);
            client
                .history()
                .worked_once
                .entry(QUEUE)
                .or_default()
                .push(MessageId::from_body(number));
        }
        device.send(&reply);
    }
}
