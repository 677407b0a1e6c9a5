package interop

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
)

// group is the consumers of one subscription.
type group struct {
	name string
	kind pulsar.SubscriptionType
	size int
}

var (
	exclusive   = group{"exclusive", pulsar.Exclusive, 1}
	failover    = group{"failover", pulsar.Failover, 3}
	sharedAlone = group{"shared-alone", pulsar.Shared, 1}
	sharedMany  = group{"shared", pulsar.Shared, 3}
	keyShared   = group{"key-shared", pulsar.KeyShared, 3}
)

// busyProducer is how an agent platform sends its main stream.
var busyProducer = pulsar.ProducerOptions{
	CompressionType:         pulsar.LZ4,
	BatchingMaxPublishDelay: 10 * time.Millisecond,
	BatchingMaxMessages:     1000,
}

func TestCorpus(t *testing.T) {
	for _, file := range []string{"messages.jsonl", "spans.jsonl"} {
		for _, g := range []group{exclusive, failover, sharedAlone, sharedMany, keyShared} {
			t.Run(file+"/"+g.name, func(t *testing.T) {
				served := roundTrip(newTopic(t, shared), loadCorpus(t, file), busyProducer, g)
				if spreads := g == sharedMany || g == keyShared; spreads != (served > 1) {
					t.Fatalf("%d of %d consumers got messages", served, g.size)
				}
			})
		}
	}
}

func TestCodecs(t *testing.T) {
	codecs := map[string]pulsar.CompressionType{
		"none": pulsar.NoCompression, "zlib": pulsar.ZLib, "zstd": pulsar.ZSTD, "snappy": pulsar.SNAPPY,
	}
	for name, codec := range codecs {
		for _, g := range []group{exclusive, keyShared} {
			t.Run(name+"/"+g.name, func(t *testing.T) {
				events := loadCorpus(t, "messages.jsonl")[:1000]
				roundTrip(newTopic(t, shared), events, pulsar.ProducerOptions{CompressionType: codec}, g)
			})
		}
	}
}

func TestPartitionedTopic(t *testing.T) {
	for _, g := range []group{exclusive, failover, keyShared} {
		t.Run(g.name, func(t *testing.T) {
			tp := newTopic(t, shared)
			statuses := []int{
				shared.createPartitionedTopic(t, tp.name, 4), shared.createPartitionedTopic(t, tp.name, 4),
			}
			expect(t, statuses, []int{http.StatusNoContent, http.StatusConflict})
			// Failover has one active consumer for each partition, not for the whole topic.
			if served := roundTrip(tp, loadCorpus(t, "messages.jsonl"), busyProducer, g); served != g.size {
				t.Fatalf("%d of %d consumers got messages", served, g.size)
			}
		})
	}
}

func loadCorpus(t *testing.T, file string) []*pulsar.ProducerMessage {
	content, err := os.ReadFile(filepath.Join(os.Getenv("SWARMLOG_CORPUS"), file))
	must(t, err)
	var events []*pulsar.ProducerMessage
	for line := range bytes.Lines(content) {
		var event struct{ Key, Value string }
		must(t, json.Unmarshal(line, &event))
		events = append(events, &pulsar.ProducerMessage{
			Key:        event.Key,
			Payload:    []byte(event.Value),
			Properties: map[string]string{"line": strconv.Itoa(len(events)), "file": file},
			EventTime:  time.UnixMilli(1_700_000_000_000 + int64(len(events))),
		})
	}
	return events
}

// roundTrip checks that each event arrives once, intact, and in order per key where that is
// promised. It returns how many of the group's consumers got anything.
func roundTrip(tp topic, events []*pulsar.ProducerMessage, options pulsar.ProducerOptions, g group) int {
	t := tp.t
	arrivals := make(chan pulsar.ConsumerMessage, 100)
	for member := range g.size {
		tp.subscribe(pulsar.ConsumerOptions{
			Type: g.kind, Name: fmt.Sprint("consumer-", member), MessageChannel: arrivals, ReceiverQueueSize: 100,
		})
	}
	started := time.Now().Truncate(time.Millisecond)
	tp.sendAll(options, events)
	finished := time.Now()

	type progress struct {
		owner pulsar.Consumer
		line  int
	}
	byKey, seen := map[string]progress{}, map[int]bool{}
	received := map[pulsar.Consumer][]pulsar.MessageID{}
	for range events {
		message := await(t, arrivals, "an event")
		line, err := strconv.Atoi(message.Properties()["line"])
		must(t, err)
		if seen[line] {
			t.Fatalf("line %d arrived twice", line)
		}
		seen[line] = true
		expectIntact(t, message, events[line])
		if published := message.PublishTime(); published.Before(started) || published.After(finished) {
			t.Fatalf("line %d has publish time %v, outside %v to %v", line, published, started, finished)
		}

		if last, ok := byKey[message.Key()]; ok && g != sharedMany {
			if last.owner != message.Consumer {
				t.Fatalf("key %s went to several consumers", message.Key())
			}
			if last.line > line {
				t.Fatalf("key %s has line %d after line %d", message.Key(), line, last.line)
			}
		}
		byKey[message.Key()] = progress{message.Consumer, line}
		received[message.Consumer] = append(received[message.Consumer], message.ID())
	}

	for consumer, ids := range received {
		must(t, consumer.AckIDList(ids))
	}
	tp.send([]int{fence}, unbatched)
	expect(t, tp.numbers([]pulsar.Message{await(t, arrivals, "the fence")}), []int{fence})
	return len(received)
}

func expectIntact(t *testing.T, got pulsar.Message, sent *pulsar.ProducerMessage) {
	t.Helper()
	if got.Key() != sent.Key || !bytes.Equal(got.Payload(), sent.Payload) ||
		!maps.Equal(got.Properties(), sent.Properties) || !got.EventTime().Equal(sent.EventTime) {
		t.Fatalf("sent %s %v %v %.80q, got %s %v %v %.80q",
			sent.Key, sent.Properties, sent.EventTime, sent.Payload,
			got.Key(), got.Properties(), got.EventTime(), got.Payload())
	}
}
