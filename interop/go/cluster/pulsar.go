package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/backoff"
	"github.com/apache/pulsar-client-go/pulsar/log"
)

// pulsarLoad has a topic for each stream. Every second producer batches.
type pulsarLoad struct {
	all       []*stream
	producers []pulsar.Producer
	sieves    []*sieve
}

// steady is a backoff that does not grow.
type steady struct{}

func (steady) Next() time.Duration       { return retryPause }
func (steady) IsMaxBackoffReached() bool { return false }
func (steady) Reset()                    {}

func newSteady() backoff.Policy { return steady{} }

func newPulsarClient(timeout time.Duration) pulsar.Client {
	warnings := slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})
	client, err := pulsar.NewClient(pulsar.ClientOptions{
		URL:               "pulsar://" + *pulsarHosts,
		ConnectionTimeout: timeout,
		OperationTimeout:  timeout,
		// It closes a connection after two silent intervals.
		KeepAliveInterval: timeout / 2,
		Logger:            log.NewLoggerWithSlog(slog.New(warnings)),
	})
	check(err)
	return client
}

func startPulsar() protocol {
	client, load := newPulsarClient(*timeout), &pulsarLoad{}
	for index := range *streamCount {
		s := &stream{protocol: "Pulsar", topic: fmt.Sprint(*name, "-pulsar-", index)}
		load.all = append(load.all, s)
		retry("a producer on "+s.topic, func() error {
			producer, err := client.CreateProducer(pulsar.ProducerOptions{
				Topic: s.topic, Name: "sender", SendTimeout: -1, BackOffPolicyFunc: newSteady,
				DisableBatching: index%2 == 1, BatchingMaxPublishDelay: tick / 5,
			})
			if err == nil {
				load.producers = append(load.producers, producer)
			}
			return err
		})
		retry("a consumer on "+s.topic, func() error {
			consumer, err := client.Subscribe(pulsar.ConsumerOptions{
				Topic: s.topic, SubscriptionName: "live", BackOffPolicyFunc: newSteady,
				SubscriptionInitialPosition: pulsar.SubscriptionPositionEarliest,
			})
			if err == nil {
				go consume(s, consumer)
			}
			return err
		})
		// The client confirms an ack within a batch without asking the broker.
		if *leavesHoles && index%2 == 1 {
			load.sieves = append(load.sieves, startSieve(client, s))
		}
	}
	return load
}

func consume(s *stream, consumer pulsar.Consumer) {
	for message := range consumer.Chan() {
		check(s.recordDelivery(message.Payload(), positionOf(message.ID())))
		// An ack that is lost means a redelivery, which is allowed.
		_ = consumer.Ack(message)
	}
}

func positionOf(id pulsar.MessageID) position {
	if id == nil || id.EntryID() < 0 {
		return unknown
	}
	// A message outside a batch has the index 0 in its receipt, and -1 when it is delivered.
	return position{id.LedgerID(), id.EntryID(), int64(max(id.BatchIdx(), 0))}
}

func (load *pulsarLoad) streams() []*stream { return load.all }

func (load *pulsarLoad) send(index int, number int64) {
	s := load.all[index]
	load.producers[index].SendAsync(context.Background(), &pulsar.ProducerMessage{Payload: s.payload(number)},
		func(id pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
			check(s.recordReceipt(number, positionOf(id), err))
		})
}

func (load *pulsarLoad) readBack(ctx context.Context) {
	client := newPulsarClient(patience)
	for _, sieve := range load.sieves {
		sieve.audit(ctx, client)
	}
	for _, s := range load.all {
		var reader pulsar.Reader
		retry("a reader on "+s.topic, func() (err error) {
			reader, err = client.CreateReader(pulsar.ReaderOptions{Topic: s.topic, StartMessageID: pulsar.EarliestMessageID()})
			return err
		})
		for reader.HasNext() {
			message, err := reader.Next(ctx)
			if err != nil {
				check(fmt.Errorf("cannot read %s back: %w", s.topic, err))
			}
			check(s.recordStored(message.Payload(), positionOf(message.ID())))
		}
	}
}
