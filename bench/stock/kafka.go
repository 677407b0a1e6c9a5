package main

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// For the start, and for each message.
const kafkaTimeout = time.Minute

var kafkaShapes = map[string]struct {
	partitions int32
	linger     time.Duration
	codec      kgo.CompressionCodec
}{
	"traces":  {16, 15 * time.Millisecond, kgo.ZstdCompression()},
	"keyed":   {1000, time.Millisecond, kgo.ZstdCompression()},
	"latency": {1, 0, kgo.NoCompression()},
}

// startKafka makes the topics, joins a group, and then begins to send. It all runs until the
// process ends.
func (l *load) startKafka(ctx context.Context) error {
	sending, err := l.kafkaClient(
		kgo.RequiredAcks(kgo.LeaderAck()),
		kgo.DisableIdempotentWrite(),
		kgo.MaxProduceRequestsInflightPerBroker(5),
		kgo.BrokerMaxWriteBytes(1<<20),
		kgo.ProducerBatchMaxBytes(128<<10),
		kgo.ProducerLinger(kafkaShapes[l.workload].linger),
		kgo.ProducerBatchCompression(kafkaShapes[l.workload].codec),
		kgo.RecordDeliveryTimeout(kafkaTimeout),
		kgo.WithHooks(l),
	)
	if err != nil {
		return err
	}
	starting, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	topics, err := l.createTopics(starting, sending)
	if err != nil {
		return fmt.Errorf("creating topics: %w", err)
	}

	assigned := make(chan struct{})
	onAssigned := sync.OnceFunc(func() { close(assigned) })
	receiving, err := l.kafkaClient(
		kgo.ConsumerGroup(topics[0]),
		kgo.ConsumeTopics(topics...),
		kgo.AutoCommitInterval(time.Second),
		kgo.AutoCommitCallback(l.checkCommit),
		kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) { onAssigned() }),
	)
	if err != nil {
		return err
	}
	select {
	case <-assigned:
	case <-starting.Done():
		return fmt.Errorf("joining the group: %w", starting.Err())
	}

	l.epoch = time.Now()
	go l.consumeKafka(ctx, receiving)
	onReceipt := func(record *kgo.Record, err error) { l.confirm(record.Value, err) }
	for i, topic := range topics {
		go l.produce(ctx, i, func(key string, payload []byte) {
			sending.Produce(ctx, &kgo.Record{Topic: topic, Key: []byte(key), Value: payload}, onReceipt)
		})
	}
	return nil
}

func (l *load) kafkaClient(options ...kgo.Opt) (*kgo.Client, error) {
	seed := kgo.SeedBrokers(strings.TrimPrefix(l.kafkaURL, "kafka://"))
	// A new topic is not ready at once, and by default the client asks again only after seconds.
	return kgo.NewClient(append(options, seed, kgo.MetadataMinAge(100*time.Millisecond))...)
}

func (l *load) createTopics(ctx context.Context, client *kgo.Client) ([]string, error) {
	var names []string
	request := kmsg.NewPtrCreateTopicsRequest()
	for i := range l.topics {
		topic := kmsg.NewCreateTopicsRequestTopic()
		topic.Topic, topic.NumPartitions = l.topicName(i), kafkaShapes[l.workload].partitions
		topic.ReplicationFactor = 1
		request.Topics, names = append(request.Topics, topic), append(names, topic.Topic)
	}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return nil, err
	}
	for _, topic := range response.Topics {
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
			return nil, err
		}
	}
	return names, nil
}

// OnBrokerWrite is the client's hook for each request that it has written.
func (l *load) OnBrokerWrite(_ kgo.BrokerMetadata, _ int16, written int, _, _ time.Duration, _ error) {
	l.wireBytes.Add(int64(written))
}

func (l *load) consumeKafka(ctx context.Context, client *kgo.Client) {
	for ctx.Err() == nil {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			l.fail(fmt.Errorf("fetching: %w", err))
		}
		fetches.EachRecord(func(record *kgo.Record) { l.consume(record.Value) })
	}
}

func (l *load) checkCommit(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, err error) {
	if err != nil {
		l.fail(fmt.Errorf("committing: %w", err))
		return
	}
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			if err := kerr.ErrorForCode(partition.ErrorCode); err != nil {
				l.fail(fmt.Errorf("committing: %w", err))
			}
		}
	}
}
