package main

import (
	"context"
	"math"
	"slices"
	"time"
)

// A consumer has kept up if, this long after the window, it has read all that was confirmed in it.
// At full speed it must first work off the lead that the producers are allowed.
const (
	pacedCatchUpTime     = time.Second
	fullSpeedCatchUpTime = 10 * time.Second
)

type result struct {
	Workload                   string       `json:"workload"`
	Messages                   int64        `json:"messages"`
	Seconds                    float64      `json:"seconds"`
	MessagesPerSecond          float64      `json:"messages_per_second"`
	MegabytesPerSecond         float64      `json:"megabytes_per_second"`
	Latency                    *percentiles `json:"latency_ms"`
	ConsumerKeptUp             bool         `json:"consumer_kept_up"`
	BrokerCPUSeconds           *float64     `json:"broker_cpu_seconds"`
	MessagesPerBrokerCPUSecond *float64     `json:"messages_per_broker_cpu_second"`
	BrokerPeakMB               *float64     `json:"broker_peak_mb"`
	WireBytes                  *float64     `json:"wire_bytes_per_message"`
	BrokerContextSwitches      *float64     `json:"broker_context_switches_per_message"`
	BrokerDiskBytes            *float64     `json:"broker_disk_bytes_per_message"`
	BrokerWriteCalls           *float64     `json:"broker_write_calls_per_message"`
}

type percentiles struct {
	P50  float64 `json:"p50"`
	P99  float64 `json:"p99"`
	P999 float64 `json:"p999"`
	Max  float64 `json:"max"`
}

// reading is the state of the run at one edge of the measured window.
type reading struct {
	at                                             time.Duration
	confirmed, consumed, confirmedBytes, wireBytes int64
	broker                                         usage
}

// done counts the messages that have both their receipt and been read.
func (r reading) done() int64 {
	return min(r.confirmed, r.consumed)
}

func (l *load) read() (r reading, err error) {
	r = reading{at: time.Since(l.epoch), confirmed: l.confirmed.Load(), consumed: l.consumed.Load()}
	r.confirmedBytes, r.wireBytes = l.confirmedBytes.Load(), l.wireBytes.Load()
	if l.brokerPID != 0 {
		r.broker, err = usageOf(l.brokerPID)
	}
	return r, err
}

func measure(s settings) (*result, error) {
	ctx, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	l, err := newLoad(s, fail)
	if err != nil {
		return nil, err
	}
	start := l.startPulsar
	if s.isKafka() {
		start = l.startKafka
	}
	if err := start(ctx); err != nil {
		return nil, err
	}
	first, last, err := l.window(ctx)
	if err != nil {
		return nil, err
	}
	keptUp := l.catchUp(ctx, last.confirmed)
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}

	messages, seconds := last.done()-first.done(), (last.at - first.at).Seconds()
	confirmed := float64(last.confirmed - first.confirmed)
	meanBytes := float64(last.confirmedBytes-first.confirmedBytes) / max(confirmed, 1)
	r := &result{
		Workload:           s.workload,
		Messages:           messages,
		Seconds:            seconds,
		MessagesPerSecond:  float64(messages) / seconds,
		MegabytesPerSecond: float64(messages) * meanBytes / 1e6 / seconds,
		Latency:            percentilesOf(l.latencies(first.at, last.at)),
		ConsumerKeptUp:     keptUp,
	}
	count := float64(messages)
	if s.isKafka() {
		r.WireBytes = ratio(float64(last.wireBytes-first.wireBytes), confirmed)
	}
	if s.brokerPID != 0 {
		cpuSeconds := last.broker.cpuSeconds - first.broker.cpuSeconds
		r.BrokerCPUSeconds, r.BrokerPeakMB = &cpuSeconds, &last.broker.peakMegabytes
		r.MessagesPerBrokerCPUSecond = ratio(count, cpuSeconds)
		r.BrokerContextSwitches = ratio(last.broker.switchesSince(first.broker), count)
		r.BrokerDiskBytes = ratio(last.broker.diskBytes-first.broker.diskBytes, count)
		r.BrokerWriteCalls = ratio(last.broker.writeCalls-first.broker.writeCalls, count)
	}
	return r, nil
}

// ratio is nil where it is not a number that JSON can hold.
func ratio(dividend, divisor float64) *float64 {
	quotient := dividend / divisor
	if math.IsNaN(quotient) || math.IsInf(quotient, 0) {
		return nil
	}
	return &quotient
}

// window waits out the measured part of the run, and returns the readings at its edges.
func (l *load) window(ctx context.Context) (first, last reading, err error) {
	if l.messages == 0 {
		pause(ctx, l.warmup)
	}
	if first, err = l.read(); err != nil {
		return first, last, err
	}
	if l.messages == 0 {
		pause(ctx, l.duration)
	} else {
		first = reading{broker: first.broker}
		// The client's send timeout is the deadline: it ends the run through the context.
		for l.confirmed.Load() < l.messages && ctx.Err() == nil {
			pause(ctx, time.Millisecond)
		}
		l.awaitConsumed(ctx, l.messages)
	}
	last, err = l.read()
	return first, last, err
}

func (l *load) catchUp(ctx context.Context, confirmed int64) bool {
	if l.rate > 0 {
		// In full, since what was due in the window and is not yet sent counts for latency too.
		pause(ctx, pacedCatchUpTime)
	} else {
		l.awaitConsumed(ctx, confirmed)
	}
	return l.consumed.Load() >= confirmed
}

func (l *load) awaitConsumed(ctx context.Context, count int64) {
	ctx, cancel := context.WithTimeout(ctx, fullSpeedCatchUpTime)
	defer cancel()
	for l.consumed.Load() < count && ctx.Err() == nil {
		pause(ctx, time.Millisecond)
	}
}

func pause(ctx context.Context, duration time.Duration) {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
}

func percentilesOf(latencies []time.Duration) *percentiles {
	if len(latencies) == 0 {
		return nil
	}
	slices.Sort(latencies)
	at := func(share float64) float64 {
		rank := int(math.Ceil(share * float64(len(latencies))))
		return latencies[rank-1].Seconds() * 1e3
	}
	return &percentiles{P50: at(0.5), P99: at(0.99), P999: at(0.999), Max: at(1)}
}
