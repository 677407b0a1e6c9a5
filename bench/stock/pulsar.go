package main

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/log"
)

const (
	// In flight over all topics. Batches need room to fill while earlier ones await receipts.
	singlesInFlight = 4_000
	batchedInFlight = 32_000
	// In the receiver queues of all topics.
	queuedMax = 40_000
	// Topics that are set up at once.
	connectingMax = 100
)

func newPulsarClient(url string) (pulsar.Client, error) {
	return pulsar.NewClient(pulsar.ClientOptions{URL: url, Logger: log.DefaultNopLogger()})
}

// startPulsar connects everything, and then begins to send. It all runs until the process ends.
func (l *load) startPulsar(ctx context.Context) error {
	// With one client, messages and receipts would queue behind each other on one connection.
	sending, err := newPulsarClient(l.url)
	if err != nil {
		return err
	}
	receiving, err := newPulsarClient(l.url)
	if err != nil {
		return err
	}

	producers, consumers := make([]pulsar.Producer, l.topics), make([]pulsar.Consumer, l.topics)
	connect := func(i int) (err error) {
		topic := l.topicName(i)
		consumers[i], err = receiving.Subscribe(pulsar.ConsumerOptions{
			Topic: topic, SubscriptionName: "bench", ReceiverQueueSize: max(queuedMax/l.topics, 100),
			MessageChannel: make(chan pulsar.ConsumerMessage, max(queuedMax/10/l.topics, 10)),
		})
		if err == nil {
			producers[i], err = sending.CreateProducer(l.producerOptions(topic))
		}
		return err
	}
	var connecting sync.WaitGroup
	failures := make([]error, connectingMax)
	for first := range connectingMax {
		connecting.Go(func() {
			for i := first; i < l.topics && failures[first] == nil; i += connectingMax {
				failures[first] = connect(i)
			}
		})
	}
	connecting.Wait()
	if err := cmp.Or(failures...); err != nil {
		return err
	}

	l.epoch = time.Now()
	for i := range l.topics {
		go l.consumePulsar(consumers[i])
		go l.producePulsar(ctx, producers[i], i)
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

func (l *load) producePulsar(ctx context.Context, producer pulsar.Producer, topic int) {
	onReceipt := func(_ pulsar.MessageID, message *pulsar.ProducerMessage, err error) {
		l.confirm(message.Payload, err)
	}
	l.produce(ctx, topic, func(key string, payload []byte) {
		producer.SendAsync(ctx, &pulsar.ProducerMessage{Key: key, Payload: payload}, onReceipt)
	})
}

func (l *load) consumePulsar(consumer pulsar.Consumer) {
	for message := range consumer.Chan() {
		l.consume(message.Payload())
		if err := consumer.Ack(message); err != nil {
			l.fail(fmt.Errorf("acknowledging: %w", err))
			return
		}
	}
}
