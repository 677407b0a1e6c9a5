package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

const (
	messagesPath       = "/api/v1/topics/public/default/streams/messages"
	publishInterval    = 5 * time.Millisecond
	messagesPerPostMax = 1000
	sliceBytes         = 256
)

// stored is a message as the topic has it. Its number comes from the publisher.
type stored struct {
	offset uint64
	number int
}

// publisher sends numbered messages to the keys in turn, one request at a time, so that each key
// has an order.
type publisher struct {
	client     http.Client
	url        string
	keys, rate int
	text       []byte
	start      time.Time
	stopping   atomic.Bool
	// For each message, once run has returned.
	acknowledgedAt []time.Time
}

func keyOf(stream int) string {
	return "agent-" + strconv.Itoa(stream)
}

func parseStored(line []byte) (key string, message stored, err error) {
	var parsed struct {
		Key, Value string
		Offset     uint64
	}
	if err := json.Unmarshal(line, &parsed); err != nil {
		return "", stored{}, err
	}
	digits, _, _ := strings.Cut(parsed.Value, " ")
	number, err := strconv.Atoi(digits)
	return parsed.Key, stored{parsed.Offset, number}, err
}

func (p *publisher) due(number int) time.Time {
	return p.start.Add(time.Duration(number) * time.Second / time.Duration(p.rate))
}

// sendTime is the first tick at which the message is due, so that the publisher's own batching is
// not counted as the broker's latency, and a stall is.
func (p *publisher) sendTime(number int) time.Time {
	return p.start.Add((p.due(number).Sub(p.start) + publishInterval - 1).Truncate(publishInterval))
}

func (p *publisher) run() {
	for !p.stopping.Load() {
		first := len(p.acknowledgedAt)
		time.Sleep(time.Until(p.sendTime(first)))
		var body bytes.Buffer
		end := first
		for now := time.Now(); end < first+messagesPerPostMax && !p.sendTime(end).After(now); end++ {
			slice := p.text[end*sliceBytes%(len(p.text)-sliceBytes):][:sliceBytes]
			line, _ := json.Marshal(map[string]string{"key": keyOf(end % p.keys), "value": fmt.Sprintf("%d %s", end, slice)})
			body.Write(append(line, '\n'))
		}
		p.post(body.Bytes())
		for now := time.Now(); len(p.acknowledgedAt) < end; {
			p.acknowledgedAt = append(p.acknowledgedAt, now)
		}
	}
}

// post repeats the request until it is acknowledged, which may store its messages twice.
func (p *publisher) post(body []byte) {
	for start := time.Now(); time.Since(start) < requestTimeMax; time.Sleep(overloadPause) {
		request, err := http.NewRequest(http.MethodPost, p.url, bytes.NewReader(body))
		if err != nil {
			fail(err)
		}
		response, answer, err := exchange(&p.client, request)
		if err != nil || response.StatusCode == http.StatusServiceUnavailable {
			continue
		}
		if response.StatusCode != http.StatusOK {
			fail(fmt.Errorf("a publish was answered %s %s", response.Status, answer))
		}
		return
	}
	fail(fmt.Errorf("no publish has been acknowledged for %v", requestTimeMax))
}
