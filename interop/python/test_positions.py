"""Readers, seeks and the last message id.

The client works out whether there is more to read by comparing ids, so these tests also show that
ids which are not consecutive do not confuse it.
"""

import pytest
from pulsar import MessageId

from traffic import (
    next_millisecond,
    numbers,
    read_to_end,
    receive,
    receive_to_fence,
    send_numbers,
    subscribe,
)

BATCHED_OR_NOT = pytest.mark.parametrize("batch", [0, 10])


def ids_of(client, topic, count):
    reader = client.create_reader(topic, MessageId.earliest)
    ids = [message.message_id() for message in receive(reader, count)]
    reader.close()
    return ids


def place(message_id):
    return message_id.ledger_id(), message_id.entry_id(), message_id.batch_index()


@pytest.mark.parametrize(
    "start", [MessageId.earliest, MessageId.latest], ids=["earliest", "latest"]
)
def test_an_empty_topic_has_nothing_available(client, topic, start):
    assert not client.create_reader(topic, start).has_message_available()


@BATCHED_OR_NOT
def test_reader_from_earliest_stops_at_the_end_and_then_follows(client, topic, batch):
    send_numbers(client, topic, range(30), batch)
    reader = client.create_reader(topic, MessageId.earliest)
    assert read_to_end(reader) == [*range(30)]
    send_numbers(client, topic, range(30, 40), batch)
    assert read_to_end(reader) == [*range(30, 40)]


@BATCHED_OR_NOT
def test_reader_from_latest_sees_only_new_messages(client, topic, batch):
    send_numbers(client, topic, range(30), batch)
    reader = client.create_reader(topic, MessageId.latest)
    assert not reader.has_message_available()
    send_numbers(client, topic, range(30, 40), batch)
    assert read_to_end(reader) == [*range(30, 40)]


def test_inclusive_reader_from_latest_starts_at_the_last_message(client, topic):
    send_numbers(client, topic, range(5))
    reader = client.create_reader(topic, MessageId.latest, start_message_id_inclusive=True)
    assert read_to_end(reader) == [4]


@BATCHED_OR_NOT
@pytest.mark.parametrize("inclusive", [False, True])
@pytest.mark.parametrize("start", [10, 14, 19])
def test_reader_from_an_id(client, topic, batch, inclusive, start):
    send_numbers(client, topic, range(30), batch)
    start_id = ids_of(client, topic, 30)[start]
    reader = client.create_reader(topic, start_id, start_message_id_inclusive=inclusive)
    assert read_to_end(reader) == [*range(start if inclusive else start + 1, 30)]


@BATCHED_OR_NOT
def test_last_message_id_is_that_of_the_last_message(client, topic, batch):
    consumer = subscribe(client, topic)
    assert consumer.get_last_message_id().entry_id() == -1
    send_numbers(client, topic, range(30), batch)
    ids = [place(message.message_id()) for message in receive(consumer, 30)]
    assert ids == sorted(set(ids))
    assert place(consumer.get_last_message_id()) == ids[-1]


@BATCHED_OR_NOT
def test_consumer_seeks_back_over_acknowledged_messages(client, topic, batch):
    consumer = subscribe(client, topic, start_message_id_inclusive=True)
    send_numbers(client, topic, range(30), batch)
    messages = receive(consumer, 30)
    consumer.acknowledge_cumulative(messages[-1])
    consumer.seek(messages[14].message_id())
    assert receive_to_fence(client, topic, consumer) == [*range(14, 30)]


def test_consumer_seeks_to_either_end(client, topic):
    consumer = subscribe(client, topic)
    send_numbers(client, topic, range(10))
    assert numbers(receive(consumer, 5)) == [*range(5)]
    consumer.seek(MessageId.earliest)
    assert numbers(receive(consumer, 5)) == [*range(5)]
    consumer.seek(MessageId.latest)
    assert receive_to_fence(client, topic, consumer) == []


@BATCHED_OR_NOT
def test_seek_by_time(client, topic, batch):
    send_numbers(client, topic, range(20), batch)
    middle = next_millisecond()
    send_numbers(client, topic, range(20, 40), batch)

    # The reader subscribes again with its old start id, and its cursor must survive that.
    reader = client.create_reader(topic, MessageId.earliest)
    reader.seek(middle)
    assert read_to_end(reader) == [*range(20, 40)]

    consumer = subscribe(client, topic)
    consumer.seek(middle)
    assert receive_to_fence(client, topic, consumer) == [*range(20, 40)]


@BATCHED_OR_NOT
def test_nothing_is_available_after_a_seek_past_the_end(client, topic, batch):
    """https://github.com/apache/pulsar/issues/7796"""
    send_numbers(client, topic, range(10), batch)
    reader = client.create_reader(topic, MessageId.earliest)
    reader.seek(next_millisecond())
    assert not reader.has_message_available()
    send_numbers(client, topic, [10])
    assert read_to_end(reader) == [10]


def test_ids_and_times_find_their_messages_after_a_restart(own_broker, client, topic):
    send_numbers(client, topic, range(2000), batch=10, size=1000)
    middle = next_millisecond()
    send_numbers(client, topic, range(2000, 4000), batch=10, size=1000)
    ids = ids_of(client, topic, 4000)
    own_broker.restart()

    assert [*map(place, ids_of(client, topic, 4000))] == [*map(place, ids)]
    reader = client.create_reader(topic, ids[1234])
    assert read_to_end(reader) == [*range(1235, 4000)]
    reader.seek(middle)
    assert read_to_end(reader) == [*range(2000, 4000)]


def test_a_live_reader_carries_on_across_a_restart(own_broker, client, topic):
    send_numbers(client, topic, range(100), batch=10)
    reader = client.create_reader(topic, MessageId.earliest, receiver_queue_size=10)
    assert numbers(receive(reader, 35)) == [*range(35)]
    own_broker.restart()
    assert receive_to_fence(client, topic, reader) == [*range(35, 100)]
