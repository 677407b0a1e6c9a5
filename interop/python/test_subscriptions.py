"""Who may attach, what an acknowledgement removes, and what comes back."""

import pulsar
import pytest
from pulsar import ConsumerType, InitialPosition

from traffic import numbers, receive, receive_to_fence, send_numbers, subscribe

SHARED_TYPES = pytest.mark.parametrize(
    "kind", [ConsumerType.Shared, ConsumerType.KeyShared], ids=str
)


def test_exclusive_refuses_a_second_consumer_until_the_first_leaves(client, topic):
    first = subscribe(client, topic)
    with pytest.raises(pulsar.ConsumerBusy):
        subscribe(client, topic)
    send_numbers(client, topic, range(3))
    assert numbers(receive(first, 3)) == [0, 1, 2]
    first.close()
    assert receive_to_fence(client, topic, subscribe(client, topic)) == [0, 1, 2]


def test_a_subscription_in_use_keeps_its_type(client, topic):
    shared = subscribe(client, topic, consumer_type=ConsumerType.Shared)
    with pytest.raises(pulsar.ConsumerBusy):
        subscribe(client, topic, consumer_type=ConsumerType.Failover)
    shared.close()
    assert subscribe(client, topic, consumer_type=ConsumerType.Failover).is_connected()


def test_a_producer_name_is_refused_while_it_is_in_use(client, topic):
    first = client.create_producer(topic, producer_name="agent")
    with pytest.raises(pulsar.ProducerBusy):
        client.create_producer(topic, producer_name="agent")
    first.close()
    client.create_producer(topic, producer_name="agent").send(b"0")
    [message] = receive(subscribe(client, topic), 1)
    assert message.producer_name() == "agent"


def test_generated_producer_names_differ_across_a_restart(own_broker, client, topic):
    before = client.create_producer(topic)
    name = before.producer_name()
    before.close()
    own_broker.restart()
    assert client.create_producer(topic).producer_name() != name


def test_a_new_subscription_at_latest_skips_the_backlog(client, topic):
    send_numbers(client, topic, range(5))
    consumer = subscribe(client, topic, initial_position=InitialPosition.Latest)
    send_numbers(client, topic, [5])
    assert receive_to_fence(client, topic, consumer) == [5]


def test_unsubscribe_forgets_the_cursor(client, topic):
    consumer = subscribe(client, topic)
    send_numbers(client, topic, range(5))
    consumer.unsubscribe()
    # Had the cursor survived, the initial position would be ignored.
    consumer = subscribe(client, topic, initial_position=InitialPosition.Latest)
    assert receive_to_fence(client, topic, consumer) == []


@pytest.mark.parametrize("batch", [0, 10])
def test_only_unacknowledged_messages_return(client, topic, batch):
    consumer = subscribe(client, topic, batch_index_ack_enabled=True)
    send_numbers(client, topic, range(30), batch)
    for message in receive(consumer, 30):
        if int(message.data()) % 3:
            consumer.acknowledge(message)
    consumer.close()
    consumer = subscribe(client, topic, batch_index_ack_enabled=True)
    assert receive_to_fence(client, topic, consumer) == [*range(0, 30, 3)]


def test_without_batch_index_acks_a_half_finished_batch_returns_whole(client, topic):
    consumer = subscribe(client, topic)
    send_numbers(client, topic, range(30), batch=10)
    # The client acknowledges "this entry minus one", an id that the broker never gave out.
    consumer.acknowledge_cumulative(receive(consumer, 15)[-1])
    consumer.close()
    assert receive_to_fence(client, topic, subscribe(client, topic)) == [*range(10, 30)]


@SHARED_TYPES
def test_negative_ack_returns_that_message_with_a_higher_count(client, topic, kind):
    consumer = subscribe(client, topic, consumer_type=kind, negative_ack_redelivery_delay_ms=100)
    send_numbers(client, topic, range(3))
    message = receive(consumer, 3)[1]
    assert message.redelivery_count() == 0
    for count in (1, 2):
        consumer.negative_acknowledge(message)
        [message] = receive(consumer, 1)
        assert (message.data(), message.redelivery_count()) == (b"1", count)
    assert receive_to_fence(client, topic, consumer) == []


@SHARED_TYPES
def test_redeliver_all_raises_the_count(client, topic, kind):
    consumer = subscribe(client, topic, consumer_type=kind)
    send_numbers(client, topic, range(5))
    for count in range(3):
        messages = receive(consumer, 5)
        assert numbers(messages) == [*range(5)]
        assert {message.redelivery_count() for message in messages} == {count}
        consumer.redeliver_unacknowledged_messages()


@SHARED_TYPES
def test_leaving_without_an_ack_raises_the_count(client, topic, kind):
    """Otherwise a message that crashes its consumer never reaches the dead-letter topic."""
    send_numbers(client, topic, [0])
    counts = []
    for _ in range(3):
        consumer = subscribe(client, topic, consumer_type=kind)
        counts.append(receive(consumer, 1)[0].redelivery_count())
        consumer.close()
    assert counts == [0, 1, 2]


def test_the_count_drives_the_clients_dead_letter_policy(client, topic):
    dead_letters = subscribe(client, f"{topic}-dead")
    consumer = subscribe(
        client,
        topic,
        consumer_type=ConsumerType.Shared,
        negative_ack_redelivery_delay_ms=100,
        dead_letter_policy=pulsar.ConsumerDeadLetterPolicy(2, f"{topic}-dead"),
    )
    send_numbers(client, topic, [7])
    for _ in range(3):
        consumer.negative_acknowledge(receive(consumer, 1)[0])
    assert numbers(receive(dead_letters, 1)) == [7]
    assert receive_to_fence(client, topic, consumer) == []
