"""Gives each test a client and a topic of its own."""

import uuid
from contextlib import ExitStack

import pulsar
import pytest

pytest.register_assert_rewrite("broker", "kafka_clients", "spans", "traffic", "web")

from broker import BrokerProcess, running_broker  # noqa: E402
from kafka_clients import Kafka  # noqa: E402
from web import Web  # noqa: E402


@pytest.fixture(scope="session")
def shared_broker(tmp_path_factory):
    if addresses := running_broker():
        yield addresses
        return
    process = BrokerProcess(tmp_path_factory.mktemp("broker"))
    yield process.addresses
    process.stop()


@pytest.fixture
def own_broker(tmp_path):
    """A broker that the test may restart. Its ledgers are small, so old indexes are on disk."""
    if running_broker():
        pytest.skip("cannot restart a broker that we did not start")
    process = BrokerProcess(tmp_path, "managedLedgerMaxSizePerLedgerMbytes=1")
    yield process
    process.stop()


@pytest.fixture
def start_broker(tmp_path):
    """Starts a broker with the test's own settings."""
    if running_broker():
        pytest.skip("cannot configure a broker that we did not start")
    with ExitStack() as stack:

        def start(*settings):
            process = BrokerProcess(tmp_path / "data", *settings)
            stack.callback(process.stop)
            return process

        yield start


@pytest.fixture
def broker(request):
    """The addresses of the test's own broker if it has one, else of the shared one."""
    if "own_broker" in request.fixturenames:
        return request.getfixturevalue("own_broker").addresses
    return request.getfixturevalue("shared_broker")


@pytest.fixture
def client(broker):
    if not broker.pulsar:
        pytest.skip("PULSAR_URL is not set")
    client = pulsar.Client(broker.pulsar, logger=pulsar.ConsoleLogger(pulsar.LoggerLevel.Warn))
    yield client
    client.close()


@pytest.fixture
def kafka(broker, topic):
    if not broker.kafka:
        pytest.skip("KAFKA_URL is not set")
    kafka = Kafka(broker.kafka, topic)
    yield kafka
    kafka.close()


@pytest.fixture
def web(broker, topic):
    if not broker.http:
        pytest.skip("PULSAR_ADMIN_URL is not set")
    return Web(broker.http, topic)


@pytest.fixture
def topic(request):
    return f"{request.node.originalname}-{uuid.uuid4().hex[:8]}"
