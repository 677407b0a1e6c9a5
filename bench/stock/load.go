package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/log"
)

const (
	payloadBytes = 256
	keyCount     = 10_000
	// In flight over all topics. Batches need room to fill while earlier ones await receipts.
	singlesInFlight = 4_000
	batchedInFlight = 32_000
	// This client sends faster than it consumes, so at full speed the producers wait at this lead.
	leadMax = 2 * batchedInFlight
)

// load is a producer and a consumer on each topic, and the counts of what they have done.
type load struct {
	settings
	text  []byte
	keys  []string
	epoch time.Time
	// fail ends the run with a cause.
	fail context.CancelCauseFunc

	confirmed, consumed atomic.Int64

	mutex sync.Mutex
	// One for each message of a paced run, in the order of their arrival at each consumer.
	deliveries []delivery
}

// delivery is counted from when the send was due, so that a stall counts in full.
type delivery struct {
	due, latency time.Duration
}

func newLoad(s settings, fail context.CancelCauseFunc) (*load, error) {
	text, err := os.ReadFile(s.corpus)
	if err != nil {
		return nil, err
	}
	if len(text) < payloadBytes {
		return nil, fmt.Errorf("%s is shorter than one payload", s.corpus)
	}
	l := &load{settings: s, text: text, fail: fail}
	for key := range keyCount {
		l.keys = append(l.keys, fmt.Sprint("agent-", key))
	}
	return l, nil
}

// start connects everything, and then begins to send. It all runs until the process ends.
func (l *load) start(ctx context.Context) error {
	// With one client, messages and receipts would queue behind each other on one connection.
	options := pulsar.ClientOptions{URL: l.url, Logger: log.DefaultNopLogger()}
	sending, err := pulsar.NewClient(options)
	if err != nil {
		return err
	}
	receiving, err := pulsar.NewClient(options)
	if err != nil {
		return err
	}

	producers, consumers := make([]pulsar.Producer, l.topics), make([]pulsar.Consumer, l.topics)
	for i := range l.topics {
		topic := fmt.Sprintf("stock-%s-%d-%d", l.workload, os.Getpid(), i)
		consumers[i], err = receiving.Subscribe(pulsar.ConsumerOptions{
			Topic: topic, SubscriptionName: "bench", ReceiverQueueSize: 10_000,
			MessageChannel: make(chan pulsar.ConsumerMessage, 1000),
		})
		if err != nil {
			return err
		}
		if producers[i], err = sending.CreateProducer(l.producerOptions(topic)); err != nil {
			return err
		}
	}

	l.epoch = time.Now()
	for i := range l.topics {
		go l.consume(consumers[i])
		go l.produce(ctx, producers[i], int64(i))
	}
	return nil
}

func (l *load) producerOptions(topic string) pulsar.ProducerOptions {
	if l.workload != "batched" {
		return pulsar.ProducerOptions{
			Topic: topic, DisableBatching: true, MaxPendingMessages: max(singlesInFlight/l.topics, 1),
		}
	}
	return pulsar.ProducerOptions{
		Topic:                   topic,
		CompressionType:         pulsar.LZ4,
		BatchingMaxPublishDelay: 10 * time.Millisecond,
		BatchingMaxMessages:     1000,
		BatchingMaxSize:         1 << 20,
		MaxPendingMessages:      max(batchedInFlight/l.topics, 1000),
	}
}

// produce sends its share of the run's messages: first, first+topics, and so on.
func (l *load) produce(ctx context.Context, producer pulsar.Producer, first int64) {
	onReceipt := func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
		if err != nil {
			l.fail(fmt.Errorf("sending: %w", err))
			return
		}
		l.confirmed.Add(1)
	}
	slices, topics := int64(len(l.text)/payloadBytes), int64(l.topics)
	for n := first; ctx.Err() == nil && (l.messages == 0 || n < l.messages); n += topics {
		// Each topic walks through the text in order, so that a batch compresses as the text does.
		at := (n/topics + first*slices/topics) % slices * payloadBytes
		payload := l.text[at : at+payloadBytes]
		if l.rate > 0 {
			due := time.Duration(float64(n) / float64(l.rate) * float64(time.Second))
			time.Sleep(due - time.Since(l.epoch))
			payload = append(binary.BigEndian.AppendUint64(nil, uint64(due)), payload[8:]...)
		}
		for l.rate == 0 && l.confirmed.Load()-l.consumed.Load() > leadMax && ctx.Err() == nil {
			time.Sleep(time.Millisecond)
		}
		producer.SendAsync(ctx, &pulsar.ProducerMessage{Key: l.keys[n%keyCount], Payload: payload}, onReceipt)
	}
}

func (l *load) consume(consumer pulsar.Consumer) {
	for message := range consumer.Chan() {
		if l.rate > 0 {
			due := time.Duration(binary.BigEndian.Uint64(message.Payload()))
			arrived := time.Since(l.epoch)
			l.mutex.Lock()
			l.deliveries = append(l.deliveries, delivery{due, arrived - due})
			l.mutex.Unlock()
		}
		if err := consumer.Ack(message); err != nil {
			l.fail(fmt.Errorf("acknowledging: %w", err))
			return
		}
		l.consumed.Add(1)
	}
}

// latencies returns those of the messages that were due in this span of the run.
func (l *load) latencies(from, to time.Duration) []time.Duration {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	var latencies []time.Duration
	for _, d := range l.deliveries {
		if from <= d.due && d.due < to {
			latencies = append(latencies, d.latency)
		}
	}
	return latencies
}
