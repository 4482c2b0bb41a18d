"""tx.select, tx.commit and tx.rollback."""

import pytest
from pika.spec import Basic, Confirm, Tx

from support import frames
from support.client import dead_letter_to, texts
from support.closes import channel_closed
from support.differences import differs


@pytest.fixture
def transaction(connect):
    client = connect(2)
    client.tx_select()
    return client


def test_publishes_wait_for_the_commit(owner, transaction, consumer):
    queues = [owner.queue(), transaction.queue(), consumer.queue(queue_type="quorum")]
    for queue in queues:
        transaction.send(queue, "a", "b")
    transaction.tx_select()
    assert [transaction.poll(queue) for queue in queues] == [None] * 3
    transaction.tx_commit()
    assert [consumer.drain(queue) for queue in queues] == [["a", "b"]] * 3


def test_a_rollback_discards_publishes_and_starts_anew(queue, transaction, consumer):
    transaction.send(queue, "discarded")
    transaction.tx_rollback()
    transaction.tx_commit()
    transaction.send(queue, "kept")
    transaction.tx_commit()
    assert consumer.drain(queue) == ["kept"]


def test_closing_rolls_back(queue, publisher, transaction, consumer):
    publisher.send(queue, "acked")
    transaction.basic_ack(transaction.get(queue).tag)
    transaction.send(queue, "published")
    transaction.close()
    assert consumer.get(queue).text == "acked"
    assert consumer.drain(queue) == []


def test_a_commit_acks_and_publishes_together(owner, queue, publisher, transaction, consumer):
    results = consumer.queue()
    publisher.send(queue, "job")
    transaction.basic_ack(transaction.get(queue).tag)
    transaction.send(results, "result")
    transaction.tx_commit()
    transaction.close()
    assert (owner.drain(queue), owner.drain(results)) == ([], ["result"])


def test_a_rollback_leaves_deliveries_unacked(owner, queue, publisher, transaction):
    publisher.send(queue, "a", "b")
    first, second = transaction.get(queue), transaction.get(queue)
    transaction.basic_ack(first.tag)
    transaction.basic_reject(second.tag)
    transaction.tx_rollback()
    assert transaction.poll(queue) is None
    transaction.basic_reject(first.tag)
    transaction.basic_ack(second.tag)
    transaction.tx_commit()
    assert owner.get(queue).text == "a"
    transaction.close()
    assert owner.drain(queue) == []


def test_rejects_wait_for_the_commit(owner, queue, publisher, transaction, consumer):
    source = owner.queue(**dead_letter_to(queue))
    publisher.send(source, "requeued", "dead")
    transaction.basic_nack(transaction.get(source).tag)
    assert transaction.get(source).text == "dead"
    transaction.basic_reject(2, requeue=False)
    assert (transaction.poll(source), transaction.poll(queue)) == (None, None)
    transaction.tx_commit()
    assert texts([consumer.get(source), consumer.get(queue)]) == ["requeued", "dead"]


def test_an_ack_frees_prefetch_only_on_commit(queue, publisher, transaction):
    publisher.send(queue, "a", "b")
    inbox = transaction.subscribe(queue, prefetch=1)
    transaction.basic_ack(inbox.next().tag)
    assert (transaction.ready(queue), inbox.waiting()) == (1, 0)
    transaction.tx_commit()
    assert inbox.next().text == "b"


def test_when_a_message_is_routed(owner, transaction, consumer):
    exchange = owner.exchange("fanout")
    early = owner.bound_queue(exchange)
    transaction.publish(exchange, "", "body")
    transaction.queue_unbind(early, exchange, "")
    late = owner.bound_queue(exchange)
    transaction.tx_commit()
    expected = differs("tx-routes-at-commit", postern=([], ["body"]), rabbitmq=(["body"], []))
    assert (consumer.drain(early), consumer.drain(late)) == expected


def test_a_return_comes_with_the_commit(wire):
    wire.call(Tx.Select())
    wire.write(frames.publish("nowhere", b"body", mandatory=True))
    wire.call(Basic.Qos())
    wire.send(Tx.Commit())
    assert wire.expect(Basic.Return).reply_code == 312
    wire.content()
    wire.expect(Tx.CommitOk)


def test_errors_do_not_wait_for_the_commit(transaction):
    transaction.publish("missing", "", "body")
    with channel_closed(404, Basic.Publish):
        transaction.round_trip()


def test_a_full_queue_fails_the_commit_but_the_others_keep_their_copy(owner, queue, transaction, consumer):
    transaction.send(owner.queue(max_length=0, overflow="reject-publish"), "refused")
    transaction.send(queue, "kept")
    with channel_closed(406, Tx.Commit):
        transaction.tx_commit()
    assert consumer.drain(queue) == ["kept"]


@pytest.mark.parametrize("method", [Tx.Commit, Tx.Rollback])
def test_a_channel_must_select_first(wire, method):
    wire.send(method())
    wire.expect_channel_close(406, method)


@pytest.mark.parametrize(
    ("first", "second"), [(Tx.Select, Confirm.Select), (Confirm.Select, Tx.Select)], ids=["tx", "confirm"]
)
def test_transactions_and_confirms_exclude_each_other(wire, first, second):
    wire.call(first())
    wire.send(second())
    wire.expect_channel_close(406, second)
