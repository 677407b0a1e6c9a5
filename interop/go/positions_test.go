package interop

import (
	"fmt"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
)

func batchedOrNot(t *testing.T, test func(t *testing.T, tp topic, batch uint)) {
	for _, batch := range []uint{unbatched, 10} {
		t.Run(fmt.Sprint("batch-", batch), func(t *testing.T) { test(t, newTopic(t, shared), batch) })
	}
}

// nextMillisecond is later than every publish time so far, and no later than any to come.
func nextMillisecond() time.Time {
	time.Sleep(2 * time.Millisecond)
	return time.Now()
}

func (tp topic) readEverything() []pulsar.Message {
	tp.t.Helper()
	reader := tp.reader(pulsar.EarliestMessageID(), false)
	defer reader.Close()
	return tp.readToEnd(reader)
}

// This client's reader acknowledges as it reads, which must take nothing from anybody.
func TestReadingRemovesNothing(t *testing.T) {
	batchedOrNot(t, func(t *testing.T, tp topic, batch uint) {
		expect(t, tp.numbers(tp.readEverything()), nil)
		tp.send(span(0, 30), batch)
		expect(t, tp.numbers(tp.readEverything()), span(0, 30))
		expect(t, tp.numbers(tp.readEverything()), span(0, 30))
		expect(t, tp.receiveToFence(tp.subscribe(pulsar.ConsumerOptions{})), span(0, 30))
	})
}

func TestReaderFromLatest(t *testing.T) {
	batchedOrNot(t, func(t *testing.T, tp topic, batch uint) {
		tp.send(span(0, 30), batch)
		reader := tp.reader(pulsar.LatestMessageID(), false)
		tp.send([]int{30}, batch)
		message, err := reader.Next(deadline(t))
		must(t, err)
		expect(t, tp.numbers([]pulsar.Message{message}), []int{30})
	})
}

func TestReaderFromAnID(t *testing.T) {
	batchedOrNot(t, func(t *testing.T, tp topic, batch uint) {
		tp.send(span(0, 30), batch)
		messages := tp.readEverything()
		for _, start := range []int{0, 10, 14, 19, 29} {
			id, err := pulsar.DeserializeMessageID(messages[start].ID().Serialize())
			must(t, err)
			expect(t, tp.numbers(tp.readToEnd(tp.reader(id, true))), span(start, 30))
			expect(t, tp.numbers(tp.readToEnd(tp.reader(id, false))), span(start+1, 30))
		}
	})
}

func TestLastMessageID(t *testing.T) {
	batchedOrNot(t, func(t *testing.T, tp topic, batch uint) {
		tp.send(span(0, 30), batch)
		consumer := tp.subscribe(pulsar.ConsumerOptions{})
		last, err := consumer.GetLastMessageIDs()
		must(t, err)
		if want := positionOf(tp.receive(consumer, 30)[29].ID()); len(last) != 1 || positionOf(last[0]) != want {
			t.Fatalf("got %v, want %v", last, want)
		}
	})
}

func TestConsumerSeeksBackOverAcknowledgedMessages(t *testing.T) {
	batchedOrNot(t, func(t *testing.T, tp topic, batch uint) {
		tp.send(span(0, 20), batch)
		middle := nextMillisecond()
		tp.send(span(20, 40), batch)
		consumer := tp.subscribe(pulsar.ConsumerOptions{StartMessageIDInclusive: true})
		messages := tp.receive(consumer, 40)
		must(t, upTo(39)(consumer, messages))

		must(t, consumer.SeekByTime(middle))
		expect(t, tp.numbers(tp.receive(consumer, 20)), span(20, 40))
		must(t, consumer.Seek(messages[10].ID()))
		expect(t, tp.receiveToFence(consumer), span(10, 40))
	})
}

// Every consumer is closed by the seek, and this client gives up for good if its return is refused.
func TestSeekMovesEveryConsumerOfTheSubscription(t *testing.T) {
	tp := newTopic(t, shared)
	seeker := tp.subscribe(pulsar.ConsumerOptions{Type: pulsar.Shared})
	start := nextMillisecond()
	tp.send(span(0, 10), unbatched)
	must(t, atOnce(span(0, 10))(seeker, tp.receive(seeker, 10)))
	other := tp.subscribe(pulsar.ConsumerOptions{Type: pulsar.Shared})

	must(t, seeker.SeekByTime(start))
	seeker.Close()
	expect(t, tp.numbers(tp.receive(other, 10)), span(0, 10))
}

func TestSeekAfterARestartAndRestartAfterASeek(t *testing.T) {
	b := ownBroker(t)
	tp := newTopic(t, b)
	tp.sendPadded(span(0, 2000), 10, 1000)
	middle := nextMillisecond()
	tp.sendPadded(span(2000, 4000), 10, 1000)
	messages := tp.readEverything()
	b.killAndRestart(t)

	tp = tp.withNewClient(b)
	expect(t, tp.numbers(tp.readToEnd(tp.reader(messages[1234].ID(), true))), span(1234, 4000))
	consumer := tp.subscribe(pulsar.ConsumerOptions{MaxReconnectToBroker: noReconnect})
	must(t, upTo(3999)(consumer, tp.receive(consumer, 4000)))
	consumer.Close()
	consumer = tp.subscribe(pulsar.ConsumerOptions{})
	must(t, consumer.SeekByTime(middle))
	consumer.Close()
	b.killAndRestart(t)

	tp = tp.withNewClient(b)
	expect(t, tp.receiveToFence(tp.subscribe(pulsar.ConsumerOptions{})), span(2000, 4000))
}
