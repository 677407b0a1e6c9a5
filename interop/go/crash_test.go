package interop

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
)

const (
	crashRounds = 50
	crashSeed   = 1
	// A round lasts at least until each producer and each consumer has had this many receipts.
	receiptsPerRound = 50
	// One message in this many is left unacknowledged for a later round, so cursors have holes.
	holeEvery     = 50
	sendsInFlight = 100
)

// Each round has new clients that never reconnect, which keeps the checks exact. A producer that
// resent would store duplicates. A consumer could still hold a copy from before the crash, and
// acknowledging that would make the broker's rightful second copy look like a lost ack.
func TestFiftyCrashesUnderLoad(t *testing.T) {
	b := ownBroker(t)
	random := rand.New(rand.NewPCG(crashSeed, 0))
	var streams []stream
	for _, g := range []group{exclusive, failover, sharedAlone, keyShared} {
		streams = append(streams, stream{newTopic(t, b), g, newHistory()})
	}

	for round := range uint8(crashRounds) {
		load := startWorkers(t)
		for _, s := range streams {
			s.topic = s.withNewClient(b)
			s.startConsumer(load, fork(random))
			s.startProducer(load, event{source: batchedSource, round: round}, fork(random))
			s.startProducer(load, event{source: unbatchedSource, round: round}, fork(random))
			context.AfterFunc(load.ctx, s.client.Close)
		}
		for _, s := range streams {
			before := s.history.receipts()
			load.waitUntil(fmt.Sprintf("progress on %s in round %d", s.group.name, round), func() bool {
				return s.history.receipts().allAhead(before, receiptsPerRound)
			})
		}
		time.Sleep(time.Duration(random.IntN(100_000)) * time.Microsecond)
		must(t, b.kill())
		load.finish()
		must(t, b.start())
	}

	for _, s := range streams {
		s.topic = s.withNewClient(b)
		stored := s.readEverything()
		must(t, s.history.compareWithStored(stored))
		drain := startWorkers(t)
		s.startConsumer(drain, nil)
		drain.waitUntil("the rest of the messages on "+s.group.name, func() bool {
			return s.history.consumedCount() == len(stored)
		})
		drain.finish()
		t.Logf("%s: %d messages stored; receipts: %+v", s.group.name, len(stored), s.history.receipts())
	}
}

// fork gives a goroutine randomness of its own.
func fork(random *rand.Rand) *rand.Rand {
	return rand.New(rand.NewPCG(random.Uint64(), 0))
}

// stream is a topic with two producers and one subscription.
type stream struct {
	topic
	group   group
	history *history
}

// startProducer sends in bursts, at a rate that leaves a debug build time for the consumers.
func (s stream) startProducer(load *workers, next event, random *rand.Rand) {
	producer := s.producer(pulsar.ProducerOptions{
		DisableBatching:         next.source == unbatchedSource,
		CompressionType:         pulsar.LZ4,
		BatchingMaxPublishDelay: 2 * time.Millisecond,
		MaxReconnectToBroker:    noReconnect,
	})
	window := make(chan struct{}, sendsInFlight)
	send := func(ctx context.Context, e event) {
		message := &pulsar.ProducerMessage{Key: fmt.Sprint("key-", random.IntN(10)), Payload: e.payload()}
		producer.SendAsync(ctx, message, func(id pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
			// A send that fails was cut off by the crash, and may or may not have been stored.
			if err == nil {
				s.history.recordSendReceipt(e, id)
			}
			<-window
		})
	}
	load.run(func(ctx context.Context) error {
		for {
			for range 1 + random.IntN(30) {
				select {
				case window <- struct{}{}:
					send(ctx, next)
					next.n++
				case <-ctx.Done():
					return nil
				}
			}
			time.Sleep(10 * time.Millisecond)
		}
	})
}

// startConsumer acknowledges whatever has arrived since its last receipt. Given randomness, it
// leaves holes.
func (s stream) startConsumer(load *workers, random *rand.Rand) {
	consumer := s.subscribe(pulsar.ConsumerOptions{
		Type: s.group.kind, MaxReconnectToBroker: noReconnect, MessageChannel: make(chan pulsar.ConsumerMessage, 200),
	})
	load.run(func(ctx context.Context) error {
		var pending []pulsar.MessageID
		for {
			select {
			case <-ctx.Done():
				return nil
			case message := <-consumer.Chan():
				acknowledging := random == nil || random.IntN(holeEvery) != 0
				if err := s.history.recordDelivery(message, acknowledging); err != nil {
					return fmt.Errorf("%s: %w", s.group.name, err)
				}
				if acknowledging {
					pending = append(pending, message.ID())
				}
			}
			if len(pending) > 0 && len(consumer.Chan()) == 0 {
				s.acknowledge(ctx, consumer, pending)
				pending = nil
			}
		}
	})
}

// acknowledge does not outwait the round: a request that races with the crash can hang in the
// client until its timeout.
func (s stream) acknowledge(ctx context.Context, consumer pulsar.Consumer, ids []pulsar.MessageID) {
	result := make(chan error, 1)
	go func() { result <- consumer.AckIDList(ids) }()
	select {
	case err := <-result:
		if err == nil {
			s.history.recordAckReceipt(ids)
		}
	case <-ctx.Done():
	}
}
