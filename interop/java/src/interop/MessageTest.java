package interop;

import static interop.Broker.PATIENCE_SECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.apache.pulsar.client.api.SubscriptionType.Exclusive;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;

import java.util.List;
import java.util.Random;
import org.apache.pulsar.client.api.Consumer;
import org.apache.pulsar.client.api.Message;
import org.apache.pulsar.client.api.Producer;
import org.apache.pulsar.client.api.SubscriptionType;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

/** Messages and batches at the edges of size and form, and flow control around them. */
class MessageTest extends TopicTest {
  /** Key_Shared rebuilds the messages of a batch of mixed keys, and must drop nothing of them. */
  @ParameterizedTest
  @CsvSource({"Exclusive, false", "Exclusive, true", "Key_Shared, true"})
  void everyFieldSurvives(SubscriptionType type, boolean batching) throws Exception {
    byte[] binary = {0, -1, -128};
    Consumer<byte[]> consumer = consumer(type).subscribe();
    Producer<byte[]> producer =
        producer()
            .producerName("agent")
            .enableBatching(batching)
            .batchingMaxPublishDelay(PATIENCE_SECONDS, SECONDS)
            .create();
    sendAll(
        producer,
        List.of(
            producer.newMessage().key("null").value(null).property("first", "only"),
            producer.newMessage().key("empty").value(new byte[0]).eventTime(7),
            producer.newMessage().keyBytes(binary).value(binary),
            producer.newMessage().orderingKey(binary).value(binary)));

    List<Message<byte[]>> messages = receive(consumer, 4);
    assertNull(messages.get(0).getValue());
    assertEquals("only", messages.get(0).getProperty("first"));
    assertArrayEquals(new byte[0], messages.get(1).getValue());
    assertNull(messages.get(1).getProperty("first"));
    assertEquals(7, messages.get(1).getEventTime());
    assertArrayEquals(binary, messages.get(2).getKeyBytes());
    assertEquals(0, messages.get(2).getEventTime());
    assertArrayEquals(binary, messages.get(3).getOrderingKey());
    assertFalse(messages.get(3).hasKey());
    for (int index = 0; index < messages.size(); index++) {
      assertEquals("agent", messages.get(index).getProducerName());
      assertEquals(index, messages.get(index).getSequenceId());
    }
  }

  @Test
  void messageJustUnderTheLimit() throws Exception {
    byte[] value = new byte[5 * 1024 * 1024 - 1024];
    new Random(1).nextBytes(value);
    Consumer<byte[]> consumer = consumer(Exclusive).subscribe();
    producer().create().send(value);
    assertArrayEquals(value, receive(consumer, 1).get(0).getValue());
  }

  @ParameterizedTest
  @EnumSource
  void batchLargerThanTheReceiverQueue(SubscriptionType type) throws Exception {
    Consumer<byte[]> consumer = consumer(type).receiverQueueSize(10).subscribe();
    send(span(0, 1500), 500);
    assertEquals(span(0, 1500), numbers(receive(consumer, 1500)));
  }

  @Test
  void zeroQueue() throws Exception {
    Consumer<byte[]> consumer = consumer(Exclusive).receiverQueueSize(0).subscribe();
    send(span(0, 20), UNBATCHED);
    for (int value : span(0, 20)) {
      assertEquals(value, number(consumer.receiveAsync().get(PATIENCE_SECONDS, SECONDS)));
    }
  }

  /** A broker that charged permits for the messages that the client skips would stall here. */
  @Test
  void aPartlyAcknowledgedBatchCostsOnlyWhatRemains() throws Exception {
    send(span(0, 300), 100);
    try (Consumer<byte[]> consumer = consumer(SubscriptionType.Shared).subscribe()) {
      List<Message<byte[]>> messages = receive(consumer, 300);
      messages.removeIf(message -> number(message) % 100 == 99);
      consumer.acknowledge(messages.stream().map(Message::getMessageId).toList());
    }
    Consumer<byte[]> consumer = consumer(SubscriptionType.Shared).receiverQueueSize(2).subscribe();
    assertEquals(List.of(99, 199, 299), receiveToFence(consumer));
  }
}
