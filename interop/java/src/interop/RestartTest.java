package interop;

import static org.apache.pulsar.client.api.SubscriptionType.Exclusive;
import static org.apache.pulsar.client.api.SubscriptionType.Shared;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.List;
import org.apache.pulsar.client.api.Consumer;
import org.apache.pulsar.client.api.Message;
import org.apache.pulsar.client.api.MessageId;
import org.apache.pulsar.client.api.MessageIdAdv;
import org.apache.pulsar.client.api.Producer;
import org.apache.pulsar.client.api.Reader;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** What a client that stays up finds after the broker was killed under it. */
class RestartTest extends TopicTest {
  @Override
  Broker provideBroker() throws Exception {
    return Broker.restartable();
  }

  @AfterEach
  @Override
  void disconnect() throws Exception {
    try {
      super.disconnect();
    } finally {
      if (broker != null) {
        broker.stop();
      }
    }
  }

  /** https://github.com/apache/pulsar/issues/14982 */
  @Test
  void batchIndexAcksWithReceiptsHold() throws Exception {
    Consumer<byte[]> consumer = consumer(Shared).subscribe();
    send(span(0, 10), 10);
    for (Message<byte[]> message : receive(consumer, 10).subList(0, 5)) {
      consumer.acknowledge(message);
    }
    broker.killAndRestart();
    assertEquals(span(5, 10), receiveToFence(consumer));
  }

  /** The client drops every message that is stamped with less than the epoch it subscribed with. */
  @Test
  void aConsumerBringsItsEpochToTheNewBroker() throws Exception {
    Consumer<byte[]> consumer = consumer(Exclusive).subscribe();
    send(span(0, 10), UNBATCHED);
    consumer.acknowledgeCumulative(receive(consumer, 10).get(4));
    consumer.redeliverUnacknowledgedMessages();
    assertEquals(span(5, 10), numbers(receive(consumer, 5)));
    broker.killAndRestart();
    assertEquals(span(5, 10), receiveToFence(consumer));
  }

  @Test
  void aProducerCarriesOnWithHigherIds() throws Exception {
    Producer<byte[]> producer = producer().producerName("agent").create();
    MessageId before = producer.send(new byte[] {'0'});
    broker.killAndRestart();
    MessageId after = producer.send(new byte[] {'1'});
    assertTrue(before.compareTo(after) < 0, before + " is not before " + after);
    assertEquals(span(0, 2), readToEnd(reader(MessageId.earliest).create()));
  }

  @Test
  void aReaderCarriesOnFromTheMiddleOfABatch() throws Exception {
    send(span(0, 100), 10);
    Reader<byte[]> reader = reader(MessageId.earliest).receiverQueueSize(10).create();
    for (int value : span(0, 100)) {
      if (value == 35) {
        broker.killAndRestart();
      }
      assertEquals(value, readNext(reader));
    }
    assertEquals(List.of(), readToEnd(reader));
  }

  @Test
  void idsAndTimesFindTheirMessagesInSealedLedgers() throws Exception {
    List<MessageId> ids = sendPadded(span(0, 2000), 10, 1000);
    long middle = nextMillisecond();
    sendPadded(span(2000, 4000), 10, 1000);
    broker.killAndRestart();

    Reader<byte[]> reader = reader(ids.get(1234)).create();
    assertEquals(span(1235, 4000), readToEnd(reader));
    reader.seek(middle);
    assertEquals(span(2000, 4000), readToEnd(reader));

    Consumer<byte[]> consumer = consumer(Exclusive).startMessageIdInclusive().subscribe();
    consumer.seek(ids.get(1234));
    assertEquals(span(1234, 4000), receiveToFence(consumer));
  }

  @Test
  void readsAcksAndSeeksCrossTheGapThatARestoreLeaves() throws Exception {
    List<MessageId> before = send(span(0, 20), 10);
    broker.flushAndRestore();
    List<MessageId> after = send(span(20, 40), 10);
    assertEquals((1L << 40) + 20, ((MessageIdAdv) after.get(0)).getEntryId());
    assertEquals(span(0, 40), readToEnd(reader(MessageId.earliest).create()));
    assertEquals(span(20, 40), readToEnd(reader(before.get(19)).create()));

    try (Consumer<byte[]> consumer = consumer(Exclusive).subscribe()) {
      consumer.acknowledgeCumulative(receive(consumer, 40).get(29));
    }
    Consumer<byte[]> consumer = consumer(Exclusive).startMessageIdInclusive().subscribe();
    assertEquals(span(30, 40), numbers(receive(consumer, 10)));
    consumer.seek(before.get(14));
    assertEquals(span(14, 40), numbers(receive(consumer, 26)));
    consumer.seek(after.get(4));
    assertEquals(span(24, 40), receiveToFence(consumer));
  }
}
