"""Real agent events come back whole and in order, however they are sent and subscribed to."""

import json
import os
from collections import defaultdict
from pathlib import Path

import pytest
from pulsar import BatchingType, CompressionType, ConsumerType

from traffic import FENCE, Group, now_millis, send_all, send_numbers

FIRST_EVENT_TIME = 1_700_000_000_000

GROUPS = {
    "exclusive": (ConsumerType.Exclusive, 1),
    "failover": (ConsumerType.Failover, 3),
    "shared-alone": (ConsumerType.Shared, 1),
    "shared": (ConsumerType.Shared, 3),
    "key-shared": (ConsumerType.KeyShared, 3),
}


def load(file):
    with Path(os.environ["SWARMLOG_CORPUS"], file).open(encoding="utf-8") as lines:
        return [
            {
                "content": event["value"].encode(),
                "partition_key": event["key"],
                "properties": {"line": str(line), "file": file},
                "event_timestamp": FIRST_EVENT_TIME + line,
            }
            for line, event in enumerate(map(json.loads, lines))
        ]


def round_trip(client, topic, events, group_name, **producer_options):
    """Checks that each event arrives once, intact, and in order per key where that is promised.

    Returns the members of the group that got anything.
    """
    group = Group(client, topic, *GROUPS[group_name])
    producer = client.create_producer(
        topic, batching_enabled=True, block_if_queue_full=True, **producer_options
    )
    started = now_millis()
    send_all(producer, events)
    finished = now_millis()

    lines_by_key, members_by_key = defaultdict(list), defaultdict(set)
    for member, message in group.receive(len(events)):
        line = int(message.properties()["line"])
        assert events[line] == {
            "content": message.data(),
            "partition_key": message.partition_key(),
            "properties": message.properties(),
            "event_timestamp": message.event_timestamp(),
        }
        assert started <= message.publish_timestamp() <= finished
        lines_by_key[message.partition_key()].append(line)
        members_by_key[message.partition_key()].add(member)

    assert sorted(line for lines in lines_by_key.values() for line in lines) == [
        *range(len(events))
    ]
    send_numbers(client, topic, [FENCE])
    [(_, last)] = group.receive(1)
    assert last.data() == str(FENCE).encode(), "an event arrived twice"

    if group_name != "shared":
        for key, lines in lines_by_key.items():
            assert len(members_by_key[key]) == 1, f"key {key} went to several consumers"
            assert lines == sorted(lines), f"key {key} is out of order"
    return set().union(*members_by_key.values())


@pytest.mark.parametrize("group", GROUPS)
@pytest.mark.parametrize("file", ["messages.jsonl", "spans.jsonl"])
def test_corpus(client, topic, file, group):
    members = round_trip(client, topic, load(file), group)
    assert (len(members) > 1) == (group in ("shared", "key-shared"))


@pytest.mark.parametrize("group", ["exclusive", "key-shared"])
@pytest.mark.parametrize("codec", ["LZ4", "ZLib", "ZSTD", "SNAPPY"])
def test_codec(client, topic, codec, group):
    events = load("messages.jsonl")[:1000]
    round_trip(client, topic, events, group, compression_type=getattr(CompressionType, codec))


def test_batches_of_one_key_are_spread_by_key(client, topic):
    events = load("messages.jsonl")
    members = round_trip(client, topic, events, "key-shared", batching_type=BatchingType.KeyBased)
    assert len(members) == 3


@pytest.mark.parametrize("group", ["exclusive", "failover", "key-shared"])
def test_partitioned_topic(broker, client, topic, group):
    broker.create_partitioned_topic(topic, 4)
    assert len(client.get_topic_partitions(topic)) == 4
    members = round_trip(client, topic, load("messages.jsonl"), group)
    # Failover has one active consumer for each partition, not for the whole topic.
    assert len(members) == GROUPS[group][1]
