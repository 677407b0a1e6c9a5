package main

import (
	"bufio"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Fewer than any listening socket's queue holds.
	openingsAtOnce = 100
	cutInterval    = 10 * time.Millisecond
	pollInterval   = 5 * time.Millisecond
	// Long enough for a repeat of the last message to show.
	lingerTime = reconnectPause
)

type streamed struct {
	Acknowledged int     `json:"acknowledged"`
	StoredTwice  int     `json:"stored_twice"`
	Cuts         int     `json:"cuts"`
	Refusals     int     `json:"refusals"`
	P50          float64 `json:"p50_ms"`
	P99          float64 `json:"p99_ms"`
	// From the kill.
	CatchUpSeconds float64 `json:"catch_up_seconds"`
}

type audience []*stream

// streams follows a key on each of many connections. Whoever runs the broker sets the pace: at
// each stage this prints the stage's name, and waits for a line on standard input.
func streams(flags *flag.FlagSet) func() (any, error) {
	address := flags.String("address", "", "the broker's web port, as HOST:PORT")
	corpus := flags.String("corpus", "", "the text to cut payloads from")
	total := flags.Int("streams", 5000, "streams, each on its own key")
	rate := flags.Int("rate", 5000, "messages a second, over all keys")
	cutRate := flags.Int("cuts", 250, "connections cut a second")
	return func() (any, error) {
		text, err := os.ReadFile(*corpus)
		if err != nil || len(text) <= sliceBytes {
			return nil, errors.Join(errors.New("the corpus gives no payload"), err)
		}
		orders := bufio.NewScanner(os.Stdin)
		reach := func(stage string) time.Time {
			report(stage)
			if !orders.Scan() {
				fail(errors.New("standard input has ended"))
			}
			return time.Now()
		}
		publisher := &publisher{url: "http://" + *address + messagesPath, keys: *total, rate: *rate, text: text}
		publisher.client = http.Client{Transport: new(http.Transport), Timeout: requestTimeMax}
		// This creates the topic, and no stream may get it.
		publisher.post([]byte(`{"key":"nobody","value":"-1"}`))
		all, err := openStreams(*address, *total)
		if err != nil {
			return nil, err
		}

		var result streamed
		var workers sync.WaitGroup
		var cutsEnd atomic.Bool
		publisher.start = reach("open")
		workers.Go(publisher.run)
		calmEnd := reach("publishing")
		workers.Go(func() { result.Cuts = all.cutAtRandom(*cutRate, &cutsEnd) })
		killedAt := reach("cutting")
		cutsEnd.Store(true)
		reach("killed")
		// Publishing goes on until the last stream is back.
		if err := all.await("reconnected", func(s *stream) bool { return s.openings[len(s.openings)-1].After(killedAt) }); err != nil {
			return nil, err
		}
		publisher.stopping.Store(true)
		workers.Wait()

		topic, err := readTopic(publisher, &result)
		if err != nil {
			return nil, err
		}
		if err := all.compare(topic); err != nil {
			return nil, err
		}
		err = all.measure(publisher, calmEnd, killedAt, &result)
		return result, err
	}
}

func openStreams(address string, total int) (all audience, err error) {
	for len(all) < total && err == nil {
		first := len(all)
		for range min(openingsAtOnce, total-first) {
			next := &stream{address: address, key: keyOf(len(all))}
			all = append(all, next)
			go next.follow()
		}
		err = all[first:].await("opened", func(s *stream) bool { return s.connection != nil })
	}
	return all, err
}

func (all audience) await(what string, holds func(*stream) bool) error {
	start := time.Now()
	for _, s := range all {
		for isDone := false; ; time.Sleep(pollInterval) {
			if s.locked(func() { isDone = holds(s) }); isDone {
				break
			}
			if time.Since(start) > requestTimeMax {
				return fmt.Errorf("%s has not %s after %v", s.key, what, requestTimeMax)
			}
		}
	}
	return nil
}

func (all audience) cutAtRandom(rate int, end *atomic.Bool) (cuts int) {
	random, tries := rand.New(rand.NewPCG(1, 1)), 0
	for start := time.Now(); !end.Load(); time.Sleep(cutInterval) {
		for ; float64(tries) < time.Since(start).Seconds()*float64(rate); tries++ {
			if all[random.IntN(len(all))].cut() {
				cuts++
			}
		}
	}
	return cuts
}

// readTopic gives each key's messages, having checked that all that was acknowledged is there, in order.
func readTopic(p *publisher, result *streamed) (map[string][]stored, error) {
	lines, err := get(p.url)
	if err != nil {
		return nil, err
	}
	topic, next := map[string][]stored{}, 0
	for line := range bytes.Lines(lines) {
		key, message, err := parseStored(line)
		switch {
		case err != nil:
			return nil, fmt.Errorf("the topic has %.300s", line)
		case message.number < 0:
			continue
		case message.number > next || key != keyOf(message.number%p.keys):
			return nil, fmt.Errorf("the topic has message %d for %s in place of message %d", message.number, key, next)
		case message.number == next:
			next++
		default:
			result.StoredTwice++
		}
		topic[key] = append(topic[key], message)
	}
	if result.Acknowledged = len(p.acknowledgedAt); next != result.Acknowledged {
		return nil, fmt.Errorf("the topic has %d of %d acknowledged messages", next, result.Acknowledged)
	}
	return topic, nil
}

// compare leaves every stream locked, so that nothing changes under the measurement.
func (all audience) compare(topic map[string][]stored) error {
	late := all.await("caught up", func(s *stream) bool { return len(s.received) >= len(topic[s.key]) })
	time.Sleep(lingerTime)
	for _, s := range all {
		s.Lock()
		var received []stored
		for _, delivery := range s.received {
			received = append(received, delivery.stored)
		}
		if !slices.Equal(received, topic[s.key]) {
			return fmt.Errorf("by offset and number, %s got %v, and the topic has %v", s.key, received, topic[s.key])
		}
	}
	return late
}

// A stream has caught up once it is back, and has all that was acknowledged before then.
func (all audience) measure(p *publisher, calmEnd, killedAt time.Time, result *streamed) error {
	var latencies []float64
	for _, s := range all {
		back := s.openings[slices.IndexFunc(s.openings, killedAt.Before)]
		caughtUp := back
		for _, delivery := range s.received {
			if p.acknowledgedAt[delivery.number].Before(back) && delivery.at.After(caughtUp) {
				caughtUp = delivery.at
			}
			if sendTime := p.sendTime(delivery.number); sendTime.Before(calmEnd) {
				latencies = append(latencies, delivery.at.Sub(sendTime).Seconds()*1e3)
			}
		}
		result.Refusals += s.refusals
		result.CatchUpSeconds = max(result.CatchUpSeconds, caughtUp.Sub(killedAt).Seconds())
	}
	if len(latencies) == 0 {
		return errors.New("no message was published before the cuts began")
	}
	slices.Sort(latencies)
	result.P50, result.P99 = latencies[len(latencies)/2], latencies[len(latencies)*99/100]
	return nil
}
