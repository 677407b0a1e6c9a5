package interop

import (
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
)

// This client drops, and acknowledges, an unbatched message that has no payload.
func TestEmptyValuesSurviveTheCutByKey(t *testing.T) {
	tp := newTopic(t, shared)
	consumer := tp.subscribe(pulsar.ConsumerOptions{Type: pulsar.KeyShared})
	sent := []*pulsar.ProducerMessage{
		{Key: "a", Payload: []byte{}}, {Key: "b", Payload: []byte{}}, {Key: "a", Payload: []byte("last")},
	}
	tp.sendAll(pulsar.ProducerOptions{BatchingMaxPublishDelay: patience}, sent)
	for index, message := range tp.receive(consumer, len(sent)) {
		if message.Key() != sent[index].Key || string(message.Payload()) != string(sent[index].Payload) {
			t.Errorf("message %d has key %q and value %q", index, message.Key(), message.Payload())
		}
	}
}

func TestDelayedDeliveryIsRefusedAndTheProducerGoesOn(t *testing.T) {
	tp := newTopic(t, shared)
	consumer, producer := tp.subscribe(pulsar.ConsumerOptions{}), tp.producer(pulsar.ProducerOptions{})
	_, err := producer.Send(deadline(t), &pulsar.ProducerMessage{Payload: []byte("late"), DeliverAfter: time.Hour})
	if err == nil || !strings.Contains(err.Error(), "does not support delayed delivery") {
		t.Fatalf("the send ended with %v", err)
	}
	_, err = producer.Send(deadline(t), &pulsar.ProducerMessage{Payload: []byte("now")})
	must(t, err)
	if value := string(tp.receive(consumer, 1)[0].Payload()); value != "now" {
		t.Errorf("received %q", value)
	}
}
