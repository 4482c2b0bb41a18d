"""A paho-mqtt client whose calls wait for their answers."""

import queue
from dataclasses import dataclass, field
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.subscribeoptions import SubscribeOptions

from support.cluster import Login, Node, unique
from support.waiting import PATIENCE

V3_1 = MQTTProtocolVersion.MQTTv31
V3_1_1 = MQTTProtocolVersion.MQTTv311
V5 = MQTTProtocolVersion.MQTTv5


def properties(packet: int, values: dict[str, Any]) -> Properties:
    made = Properties(packet)  # type: ignore[no-untyped-call]
    for name, value in values.items():
        setattr(made, name, value)
    return made


@dataclass
class Options:
    id: str = field(default_factory=lambda: unique("device"))
    version: MQTTProtocolVersion = V5
    # With this, it resumes its session, and keeps it for an hour.
    lasting: bool = False
    connect: dict[str, Any] = field(default_factory=dict)
    # The topic, the payload, the QoS and whether it is retained.
    will: tuple[str, str, int, bool] | None = None
    will_delay: int = 0
    manual_ack: bool = False
    websocket: bool = False


class Device:
    def __init__(self, node: Node, login: Login, options: Options) -> None:
        self.id = options.id
        self.is_v5 = options.version == V5
        self.client = Client(
            CallbackAPIVersion.VERSION2,
            options.id,
            None if self.is_v5 else not options.lasting,
            protocol=options.version,
            transport="websockets" if options.websocket else "tcp",
            reconnect_on_failure=False,
            manual_ack=options.manual_ack,
        )
        self.messages: queue.Queue[MQTTMessage] = queue.Queue()
        self._answers: queue.Queue[Any] = queue.Queue()
        self._endings: queue.Queue[str] = queue.Queue()
        self._listen()
        self.client.ws_set_options("/ws")
        self.client.username_pw_set(f"{login.vhost}:{login.user}", login.password)
        if options.will:
            delay = properties(PacketTypes.WILLMESSAGE, {"WillDelayInterval": options.will_delay})
            self.client.will_set(*options.will, delay if self.is_v5 else None)
        if self.is_v5:
            asked = ({"SessionExpiryInterval": 3600} if options.lasting else {}) | options.connect
            given = properties(PacketTypes.CONNECT, asked)
            self.client.connect(node.host, node.port, clean_start=not options.lasting, properties=given)
        else:
            self.client.connect(node.host, node.port)
        self.client.loop_start()
        self.outcome, self.has_session, self.granted = self._answer()

    def _listen(self) -> None:
        answer = self._answers.put
        self.client.on_connect = lambda _, __, flags, reason, given: answer(
            (str(reason), flags.session_present, given)
        )
        self.client.on_subscribe = lambda _, __, ___, reasons, ____: answer([str(each) for each in reasons])
        self.client.on_unsubscribe = self.client.on_subscribe
        self.client.on_publish = lambda _, __, ___, reason, ____: answer(str(reason))
        self.client.on_message = lambda _, __, message: self.messages.put(message)
        self.client.on_disconnect = lambda _, __, ___, reason, ____: self._endings.put(str(reason))

    def _answer(self) -> Any:
        return self._answers.get(timeout=PATIENCE)

    def subscribe(self, text: str, qos: int = 1, id: int = 0, **options: Any) -> str:
        if self.is_v5:
            given = properties(PacketTypes.SUBSCRIBE, {"SubscriptionIdentifier": id} if id else {})
            self.client.subscribe(text, options=SubscribeOptions(qos, **options), properties=given)
        else:
            self.client.subscribe(text, qos)
        return str(self._answer()[0])

    def unsubscribe(self, text: str) -> list[str]:
        self.client.unsubscribe(text)
        return list(self._answer())

    def send(
        self, topic: str, payload: str | bytes, qos: int = 1, retain: bool = False, **given: Any
    ) -> None:
        extra = properties(PacketTypes.PUBLISH, given) if self.is_v5 else None
        self.client.publish(topic, payload, qos, retain, extra)

    def publish(
        self, topic: str, payload: str | bytes, qos: int = 1, retain: bool = False, **given: Any
    ) -> str:
        self.send(topic, payload, qos, retain, **given)
        return str(self._answer())

    def receive(self) -> MQTTMessage:
        return self.messages.get(timeout=PATIENCE)

    def texts(self, count: int) -> list[str]:
        return [self.receive().payload.decode() for _ in range(count)]

    def ending(self) -> str:
        return self._endings.get(timeout=PATIENCE)

    def disconnect(self) -> None:
        self.client.disconnect()
        self.client.loop_stop()

    def vanish(self) -> None:
        """Closes the socket with no DISCONNECT."""
        self.client.loop_stop()
        if connection := self.client.socket():
            connection.close()
