package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	keyCount = 10_000
	// The clients send faster than they consume, so at full speed the producers wait at this lead.
	leadMax = 64_000
	// Thousands of consumers are far slower.
	topicsLeadMax = 16_000
)

// load is a producer and a consumer on each topic, and the counts of what they have done.
type load struct {
	settings
	payloads [][]byte
	keys     []string
	epoch    time.Time
	// fail ends the run with a cause.
	fail context.CancelCauseFunc

	confirmed, confirmedBytes, consumed atomic.Int64
	// What the producers have written, if their client tells.
	wireBytes atomic.Int64

	mutex sync.Mutex
	// One for each message of a paced run, in the order of their arrival at each consumer.
	deliveries []delivery
}

// delivery is counted from when the send was due, so that a stall counts in full.
type delivery struct {
	due, latency time.Duration
}

func newLoad(s settings, fail context.CancelCauseFunc) (*load, error) {
	payloads, err := readPayloads(s.corpus, s.workload == "traces" || s.workload == "keyed")
	if err != nil {
		return nil, fmt.Errorf("cannot use %s: %w", s.corpus, err)
	}
	l := &load{settings: s, payloads: payloads, fail: fail}
	for key := range keyCount {
		l.keys = append(l.keys, fmt.Sprint("agent-", key))
	}
	return l, nil
}

func (l *load) topicName(index int) string {
	return fmt.Sprintf("stock-%s-%d-%d", l.workload, os.Getpid(), index)
}

// produce sends one topic's share of the run's messages: topic, topic+topics, and so on.
func (l *load) produce(ctx context.Context, topic int, send func(key string, payload []byte)) {
	first, topics, count := int64(topic), int64(l.topics), int64(len(l.payloads))
	lead := int64(leadMax)
	if l.workload == "topics" {
		lead = topicsLeadMax
	}
	for n := first; ctx.Err() == nil && (l.messages == 0 || n < l.messages); n += topics {
		// Each topic walks through the text in order, so that a batch compresses as the text does.
		payload := l.payloads[(n/topics+first*count/topics)%count]
		if l.rate > 0 {
			due := time.Duration(float64(n) / float64(l.rate) * float64(time.Second))
			time.Sleep(due - time.Since(l.epoch))
			stamp := binary.BigEndian.AppendUint64(nil, uint64(due))
			payload = append(stamp, payload[min(len(stamp), len(payload)):]...)
		}
		for l.rate == 0 && l.confirmed.Load()-l.consumed.Load() > lead && ctx.Err() == nil {
			// Thousands of producers must not take the cores from the consumers that they wait for.
			time.Sleep(time.Millisecond * time.Duration(1+l.topics/100))
		}
		send(l.keys[n%keyCount], payload)
	}
}

func (l *load) confirm(payload []byte, err error) {
	if err != nil {
		l.fail(fmt.Errorf("sending: %w", err))
		return
	}
	l.confirmedBytes.Add(int64(len(payload)))
	l.confirmed.Add(1)
}

func (l *load) consume(payload []byte) {
	if l.rate > 0 {
		due := time.Duration(binary.BigEndian.Uint64(payload))
		arrived := time.Since(l.epoch)
		l.mutex.Lock()
		l.deliveries = append(l.deliveries, delivery{due, arrived - due})
		l.mutex.Unlock()
	}
	l.consumed.Add(1)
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
