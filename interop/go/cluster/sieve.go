package main

import (
	"context"
	"fmt"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
)

// holeEvery is how far apart the messages lie that are never acknowledged.
const holeEvery = 997

// sieve is a Shared subscription that leaves holes. It never repeats an ack that was confirmed, so
// one that a broker has lost shows in the end.
type sieve struct {
	stream    *stream
	seen      map[int64]bool
	confirmed map[int64]bool
	ending    chan struct{}
	ended     chan struct{}
}

func startSieve(client pulsar.Client, s *stream) *sieve {
	sieve := &sieve{s, map[int64]bool{}, map[int64]bool{}, make(chan struct{}), make(chan struct{})}
	go sieve.run(sieve.subscribe(client))
	return sieve
}

func (sieve *sieve) subscribe(client pulsar.Client) (consumer pulsar.Consumer) {
	retry("a Shared consumer on "+sieve.stream.topic, func() (err error) {
		consumer, err = client.Subscribe(pulsar.ConsumerOptions{
			Topic: sieve.stream.topic, SubscriptionName: "sieve", Type: pulsar.Shared, AckWithResponse: true,
			SubscriptionInitialPosition: pulsar.SubscriptionPositionEarliest, BackOffPolicyFunc: newSteady,
			MessageChannel: make(chan pulsar.ConsumerMessage, inFlightMax),
		})
		return err
	})
	return consumer
}

func (sieve *sieve) number(message pulsar.Message) int64 {
	sieve.stream.mutex.Lock()
	defer sieve.stream.mutex.Unlock()
	number, err := sieve.stream.numberIn(message.Payload())
	check(err)
	return number
}

func (sieve *sieve) run(consumer pulsar.Consumer) {
	defer close(sieve.ended)
	defer consumer.Close()
	for ticks := time.Tick(tick); ; <-ticks {
		var ids []pulsar.MessageID
		var numbers []int64
		for range len(consumer.Chan()) {
			message := <-consumer.Chan()
			number := sieve.number(message)
			sieve.seen[number] = true
			if number%holeEvery != 0 && !sieve.confirmed[number] {
				ids, numbers = append(ids, message.ID()), append(numbers, number)
			}
		}
		// After a failure they may or may not be acknowledged.
		if len(ids) > 0 && consumer.AckIDList(ids) == nil {
			for _, number := range numbers {
				sieve.confirmed[number] = true
			}
		}
		select {
		case <-sieve.ending:
			if int64(len(sieve.seen)) == sieve.stream.sent() {
				return
			}
		default:
		}
	}
}

// audit wants every message delivered, and a new consumer to get each hole and nothing confirmed.
func (sieve *sieve) audit(ctx context.Context, client pulsar.Client) {
	topic, sent := sieve.stream.topic, sieve.stream.sent()
	close(sieve.ending)
	select {
	case <-sieve.ended:
	case <-ctx.Done():
		check(fmt.Errorf("%s: lost: the Shared subscription never got everything", topic))
	}
	if int64(len(sieve.confirmed)) < sent/2 {
		check(fmt.Errorf("%s: only %d of %d acks were confirmed", topic, len(sieve.confirmed), sent))
	}
	holes, consumer := map[int64]bool{}, sieve.subscribe(client)
	for {
		var quiet <-chan time.Time
		if int64(len(holes)) == (sent+holeEvery-1)/holeEvery {
			quiet = time.After(time.Second)
		}
		select {
		case message := <-consumer.Chan():
			if number := sieve.number(message); sieve.confirmed[number] {
				check(fmt.Errorf("%s: lost: the confirmed ack of %d", topic, number))
			} else if number%holeEvery == 0 {
				holes[number] = true
			}
		case <-ctx.Done():
			check(fmt.Errorf("%s: lost: only %d messages without an ack came again", topic, len(holes)))
		case <-quiet:
			return
		}
	}
}
