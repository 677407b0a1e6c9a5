package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

// Clients with the same instance name would share their connections and routes.
var instances atomic.Int32

func instanceName() string { return fmt.Sprint("stock-", instances.Add(1)) }

func (m *mock) resolver() primitive.NsResolver {
	return primitive.NewPassthroughResolver([]string{m.nameServer})
}

func (m *mock) producer(t *testing.T, options ...producer.Option) rocketmq.Producer {
	p, err := rocketmq.NewProducer(append(options,
		producer.WithNsResolver(m.resolver()),
		producer.WithInstanceName(instanceName()),
		producer.WithQueueSelector(producer.NewHashQueueSelector()))...)
	must(t, err)
	must(t, p.Start())
	t.Cleanup(func() { p.Shutdown() })
	return p
}

// producerAfter leaves the first send to another producer: it goes by the template's route, which
// may have other queues.
func (m *mock) producerAfter(t *testing.T, first *primitive.Message) rocketmq.Producer {
	send(t, m.producer(t), first)
	return m.producer(t)
}

func keyed(key, body string) *primitive.Message {
	return primitive.NewMessage("events", []byte(body)).WithShardingKey(key)
}

func send(t *testing.T, p rocketmq.Producer, messages ...*primitive.Message) *primitive.SendResult {
	t.Helper()
	result, err := p.SendSync(t.Context(), messages...)
	must(t, err)
	if result.Status != primitive.SendOK {
		t.Fatal(result)
	}
	return result
}

type reader struct {
	rocketmq.PushConsumer
	messages chan *primitive.MessageExt
}

func (m *mock) consumer(t *testing.T, group string, options ...consumer.Option) reader {
	c, err := rocketmq.NewPushConsumer(append(options,
		consumer.WithNsResolver(m.resolver()),
		consumer.WithInstance(instanceName()),
		consumer.WithGroupName(group),
		consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset))...)
	must(t, err)
	r := reader{c, make(chan *primitive.MessageExt, 4096)}
	must(t, c.Subscribe("events", consumer.MessageSelector{},
		func(_ context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
			for _, message := range messages {
				r.messages <- message
			}
			return consumer.ConsumeSuccess, nil
		}))
	must(t, c.Start())
	t.Cleanup(func() { c.Shutdown() })
	return r
}

func (r reader) next(t *testing.T) *primitive.MessageExt {
	t.Helper()
	select {
	case message := <-r.messages:
		return message
	case <-time.After(patience):
		t.Fatal("no message came")
		return nil
	}
}

// expect takes "key=body" in any order.
func (r reader) expect(t *testing.T, expected ...string) {
	t.Helper()
	var got []string
	for range expected {
		message := r.next(t)
		got = append(got, message.GetShardingKey()+"="+string(message.Body))
	}
	slices.Sort(got)
	slices.Sort(expected)
	if !slices.Equal(got, expected) {
		t.Fatalf("got %.40q, expected %.40q", got, expected)
	}
}

func TestStockClientSendsAndConsumes(t *testing.T) {
	t.Parallel()
	m := startMock(t)
	p, large := m.producer(t), strings.Repeat("large ", 1<<20)
	send(t, p, keyed("", "single"))
	send(t, p, keyed("a", "first"), keyed("b", "second"))
	// Only compression gets this under the limit.
	send(t, p, keyed("c", large))
	r := m.consumer(t, "readers")
	r.expect(t, "=single", "a=first", "b=second", "c="+large)
	send(t, p, keyed("d", "wakes a held pull"))
	r.expect(t, "d=wakes a held pull")
}

func TestStockClientConsumesInOrder(t *testing.T) {
	t.Parallel()
	m := startMock(t)
	p := m.producerAfter(t, keyed("first", "0"))
	for i := range 300 {
		send(t, p, keyed(fmt.Sprint("key-", i%5), strconv.Itoa(i/5)))
	}
	r, seen := m.consumer(t, "readers", consumer.WithConsumerOrder(true)), map[string]int{}
	for range 301 {
		message := r.next(t)
		key := message.GetShardingKey()
		if string(message.Body) != strconv.Itoa(seen[key]) {
			t.Fatalf("%s: got %s, expected %d", key, message.Body, seen[key])
		}
		seen[key]++
	}
}

func TestStockClientResumesAfterAKill(t *testing.T) {
	t.Parallel()
	m := startMock(t)
	p := m.producerAfter(t, keyed("first", "creates the topic"))
	queue := send(t, p, keyed("a", "read")).MessageQueue.QueueId
	r := m.consumer(t, "readers")
	r.expect(t, "first=creates the topic", "a=read")
	eventually(t, "the client has noted its progress", func() bool { return r.GetOffsetDiffMap()["events"] == 0 })
	time.Sleep(200 * time.Millisecond) // It moves its offsets after the callback, and does not say when.
	must(t, r.Shutdown())
	c := dial(t, m.broker)
	eventually(t, "the offset is committed", func() bool {
		at := with(pullFields, "queueId", strconv.Itoa(queue))
		return c.ask(queryConsumerOffset, at, "").Fields["offset"] == c.ask(getMaxOffset, at, "").Fields["offset"]
	})
	send(t, p, keyed("a", "unread"))

	m.kill()
	m.start(t)
	m.consumer(t, "readers").expect(t, "a=unread")
	m.consumer(t, "others").expect(t, "first=creates the topic", "a=read", "a=unread")
}

func TestStockClientSigns(t *testing.T) {
	t.Parallel()
	m := startMock(t, "--access-key", "ana", "--secret-key", "sesame")
	right := primitive.Credentials{AccessKey: "ana", SecretKey: "sesame"}
	send(t, m.producer(t, producer.WithCredentials(right)), keyed("a", "signed"))
	m.consumer(t, "readers", consumer.WithCredentials(right)).expect(t, "a=signed")

	for _, wrong := range []primitive.Credentials{{}, {AccessKey: "ana", SecretKey: "guess"}, {AccessKey: "ben", SecretKey: "sesame"}} {
		_, err := m.producer(t, producer.WithCredentials(wrong)).SendSync(t.Context(), keyed("a", "forged"))
		if err == nil || !strings.Contains(err.Error(), "16") {
			t.Errorf("%v: got %v", wrong, err)
		}
	}
}
