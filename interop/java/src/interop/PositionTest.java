package interop;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.apache.pulsar.client.api.SubscriptionType.Exclusive;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;

import java.time.Clock;
import java.time.Instant;
import java.time.ZoneOffset;
import java.util.List;
import org.apache.pulsar.client.api.Consumer;
import org.apache.pulsar.client.api.Message;
import org.apache.pulsar.client.api.MessageId;
import org.apache.pulsar.client.api.MessageIdAdv;
import org.apache.pulsar.client.api.PulsarClient;
import org.apache.pulsar.client.api.Reader;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Readers, seeks and the last message id. The client works out whether there is more to read by
 * comparing ids, so these tests also show that ids which are not consecutive do not confuse it.
 */
class PositionTest extends TopicTest {
  @Test
  void anEmptyTopicHasNothingAvailable() throws Exception {
    assertFalse(reader(MessageId.earliest).create().hasMessageAvailable());
    assertFalse(reader(MessageId.latest).create().hasMessageAvailable());
    assertFalse(reader(MessageId.latest).startMessageIdInclusive().create().hasMessageAvailable());
  }

  @ParameterizedTest
  @ValueSource(ints = {UNBATCHED, 10})
  void readersFromEitherEndStopAtTheEndAndThenFollow(int batch) throws Exception {
    send(span(0, 30), batch);
    Reader<byte[]> earliest = reader(MessageId.earliest).create();
    Reader<byte[]> latest = reader(MessageId.latest).create();
    assertEquals(span(0, 30), readToEnd(earliest));
    assertEquals(List.of(), readToEnd(latest));
    send(span(30, 40), batch);
    assertEquals(span(30, 40), readToEnd(earliest));
    assertEquals(span(30, 40), readToEnd(latest));
  }

  @ParameterizedTest
  @ValueSource(ints = {UNBATCHED, 10})
  void inclusiveReaderFromLatestStartsAtTheLastMessage(int batch) throws Exception {
    send(span(0, 30), batch);
    Reader<byte[]> reader = reader(MessageId.latest).startMessageIdInclusive().create();
    assertEquals(List.of(29), readToEnd(reader));
  }

  @ParameterizedTest
  @ValueSource(ints = {UNBATCHED, 10})
  void readerFromAnId(int batch) throws Exception {
    List<MessageId> ids = send(span(0, 30), batch);
    for (int start : List.of(0, 10, 14, 19, 29)) {
      MessageId id = MessageId.fromByteArray(ids.get(start).toByteArray());
      assertEquals(span(start, 30), readToEnd(reader(id).startMessageIdInclusive().create()));
      assertEquals(span(start + 1, 30), readToEnd(reader(id).create()));
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {UNBATCHED, 10})
  void receiptsDeliveriesAndTheLastMessageIdAgree(int batch) throws Exception {
    Consumer<byte[]> consumer = consumer(Exclusive).subscribe();
    assertEquals(-1, ((MessageIdAdv) consumer.getLastMessageIds().get(0)).getEntryId());
    List<MessageId> ids = send(span(0, 30), batch);
    assertEquals(ids.stream().distinct().sorted().toList(), ids);
    assertEquals(ids, receive(consumer, 30).stream().map(Message::getMessageId).toList());
    assertEquals(ids.get(29), consumer.getLastMessageIds().get(0));
  }

  @ParameterizedTest
  @ValueSource(ints = {UNBATCHED, 10})
  void consumerSeeksBackOverAcknowledgedMessages(int batch) throws Exception {
    List<MessageId> ids = send(span(0, 20), batch);
    long middle = nextMillisecond();
    send(span(20, 40), batch);
    Consumer<byte[]> consumer = consumer(Exclusive).startMessageIdInclusive().subscribe();
    consumer.acknowledgeCumulative(receive(consumer, 40).get(39));

    consumer.seek(middle);
    assertEquals(span(20, 40), numbers(receive(consumer, 20)));
    consumer.seek(ids.get(14));
    assertEquals(span(14, 40), receiveToFence(consumer));
  }

  @ParameterizedTest
  @ValueSource(ints = {UNBATCHED, 10})
  void readerSeeks(int batch) throws Exception {
    List<MessageId> ids = send(span(0, 20), batch);
    long middle = nextMillisecond();
    send(span(20, 40), batch);
    Reader<byte[]> reader = reader(MessageId.earliest).startMessageIdInclusive().create();

    // The reader subscribes again with its old start id, and its cursor must survive that.
    reader.seek(middle);
    assertEquals(span(20, 40), readToEnd(reader));
    reader.seek(ids.get(14));
    assertEquals(span(14, 40), readToEnd(reader));
    reader.seek(0);
    assertEquals(span(0, 40), readToEnd(reader));
  }

  /** https://github.com/apache/pulsar/issues/23501 */
  @ParameterizedTest
  @ValueSource(ints = {UNBATCHED, 10})
  void nothingIsAvailableAfterASeekPastTheEnd(int batch) throws Exception {
    send(span(0, 10), batch);
    Reader<byte[]> reader = reader(MessageId.earliest).create();
    reader.seek(nextMillisecond());
    assertFalse(reader.hasMessageAvailable());
    send(List.of(10), UNBATCHED);
    assertEquals(List.of(10), readToEnd(reader));
  }

  /** https://github.com/apache/pulsar/pull/23919 */
  @Test
  void seekByTimeWhenProducersClocksDisagree() throws Exception {
    Instant base = Instant.now().minusSeconds(60);
    for (int second : List.of(2, 1, 3, 5, 4)) {
      Clock clock = Clock.fixed(base.plusSeconds(second), ZoneOffset.UTC);
      try (PulsarClient skewed = newClient().clock(clock).build()) {
        skewed.newProducer().topic(topic).create().send(Integer.toString(second).getBytes(UTF_8));
      }
    }
    Consumer<byte[]> consumer = consumer(Exclusive).subscribe();
    consumer.seek(base.plusSeconds(4).toEpochMilli());
    assertEquals(List.of(5, 4), receiveToFence(consumer));
  }
}
