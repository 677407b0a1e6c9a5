package interop

import (
	"slices"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
)

// noReconnect keeps a consumer from coming back by itself once its broker has been killed.
var noReconnect = new(uint)

// ackCase receives all that was sent, acknowledges some of it with receipts, and names the rest.
type ackCase struct {
	name        string
	kind        pulsar.SubscriptionType
	sent        int
	batch       uint
	acknowledge acknowledger
	remaining   []int
}

type acknowledger func(pulsar.Consumer, []pulsar.Message) error

var ackCases = []ackCase{
	// https://github.com/apache/pulsar/issues/4849
	{"everything", pulsar.Exclusive, 100, unbatched, oneByOne(span(0, 100)), nil},
	{"out-of-order", pulsar.Shared, 6, unbatched, oneByOne([]int{4, 1, 5}), []int{0, 2, 3}},
	{"whole-batch", pulsar.Shared, 9, 3, oneByOne([]int{3, 4, 5}), []int{0, 1, 2, 6, 7, 8}},
	// https://github.com/apache/pulsar/issues/14982
	{"half-a-batch", pulsar.Shared, 10, 10, oneByOne(span(0, 5)), span(5, 10)},
	{"batch-of-several-words", pulsar.Failover, 200, 200, atOnce(everySecond(0, 200)), everySecond(1, 200)},
	{"batch-of-mixed-keys", pulsar.KeyShared, 40, 20, atOnce(everySecond(1, 40)), everySecond(0, 40)},
	{"cumulative", pulsar.Exclusive, 30, unbatched, upTo(14), span(15, 30)},
	{"cumulative-to-a-batch-end", pulsar.Failover, 30, 10, upTo(19), span(20, 30)},
	{"cumulative-into-a-batch", pulsar.Exclusive, 30, 10, upTo(14), span(15, 30)},
	// https://github.com/apache/pulsar/issues/25540
	{"15000-holes", pulsar.Shared, 30_000, unbatched, atOnce(everySecond(0, 30_000)), everySecond(1, 30_000)},
}

func oneByOne(indexes []int) acknowledger {
	return func(consumer pulsar.Consumer, messages []pulsar.Message) error {
		for _, index := range indexes {
			if err := consumer.Ack(messages[index]); err != nil {
				return err
			}
		}
		return nil
	}
}

func atOnce(indexes []int) acknowledger {
	return func(consumer pulsar.Consumer, messages []pulsar.Message) error {
		var ids []pulsar.MessageID
		for _, index := range indexes {
			ids = append(ids, messages[index].ID())
		}
		return consumer.AckIDList(ids)
	}
}

func upTo(index int) acknowledger {
	return func(consumer pulsar.Consumer, messages []pulsar.Message) error {
		return consumer.AckCumulative(messages[index])
	}
}

func everySecond(first, end int) []int {
	return slices.DeleteFunc(span(first, end), func(value int) bool { return value%2 != first%2 })
}

func (c ackCase) prepare(tp topic) pulsar.Consumer {
	consumer := tp.subscribe(pulsar.ConsumerOptions{Type: c.kind, MaxReconnectToBroker: noReconnect})
	tp.send(span(0, c.sent), c.batch)
	messages := tp.receive(consumer, c.sent)
	expect(tp.t, tp.numbers(messages), span(0, c.sent))
	must(tp.t, c.acknowledge(consumer, messages))
	return consumer
}

func (c ackCase) verify(tp topic) {
	expect(tp.t, tp.receiveToFence(tp.subscribe(pulsar.ConsumerOptions{Type: c.kind})), c.remaining)
}

func TestAcksOutliveTheConsumer(t *testing.T) {
	for _, c := range ackCases {
		t.Run(c.name, func(t *testing.T) {
			tp := newTopic(t, shared)
			c.prepare(tp).Close()
			c.verify(tp)
		})
	}
}

// The consumer is still attached at the kill, so only the receipts can have made the acks durable.
func TestAcksOutliveTheBroker(t *testing.T) {
	for _, c := range ackCases {
		t.Run(c.name, func(t *testing.T) {
			b := ownBroker(t)
			tp := newTopic(t, b)
			c.prepare(tp)
			b.killAndRestart(t)
			c.verify(tp.withNewClient(b))
		})
	}
}

// Each consumer's set of acknowledged indexes knows nothing of the one before it.
func TestBatchIndexAcksOfSuccessiveConsumersAddUp(t *testing.T) {
	tp := newTopic(t, shared)
	tp.send(span(0, 10), 10)
	for _, first := range []int{0, 4} {
		consumer := tp.subscribe(pulsar.ConsumerOptions{Type: pulsar.Shared})
		messages := tp.receive(consumer, 10-first)
		expect(t, tp.numbers(messages), span(first, 10))
		must(t, oneByOne(span(0, 4))(consumer, messages))
		consumer.Close()
	}
	expect(t, tp.receiveToFence(tp.subscribe(pulsar.ConsumerOptions{Type: pulsar.Shared})), []int{8, 9})
}

// Unlike the other clients, this one names the ids even on an Exclusive subscription.
func TestNackReturnsOnlyWhatIsUnacknowledged(t *testing.T) {
	for _, g := range []group{exclusive, failover, sharedAlone, keyShared} {
		t.Run(g.name, func(t *testing.T) {
			tp := newTopic(t, shared)
			consumer := tp.subscribe(pulsar.ConsumerOptions{Type: g.kind, NackRedeliveryDelay: 100 * time.Millisecond})
			tp.send(span(0, 5), unbatched)
			messages := tp.receive(consumer, 5)
			must(t, oneByOne([]int{0, 1, 3, 4})(consumer, messages))
			consumer.Nack(messages[2])
			expect(t, tp.numbers(tp.receive(consumer, 1)), []int{2})
			expect(t, tp.receiveToFence(consumer), nil)
		})
	}
}

func TestUnsubscribeOutlivesTheBroker(t *testing.T) {
	b := ownBroker(t)
	tp := newTopic(t, b)
	tp.send(span(0, 5), unbatched)
	consumer := tp.subscribe(pulsar.ConsumerOptions{})
	must(t, upTo(4)(consumer, tp.receive(consumer, 5)))
	must(t, consumer.Unsubscribe())
	b.killAndRestart(t)
	tp = tp.withNewClient(b)
	expect(t, tp.receiveToFence(tp.subscribe(pulsar.ConsumerOptions{})), span(0, 5))
}
