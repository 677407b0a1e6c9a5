package main

import (
	"bytes"
	"fmt"
	"strconv"
	"sync"
	"time"
)

const (
	// With these, a ledger of 1 MiB rolls every few seconds.
	payloadBytes = 800
	// The most that a stream has sent without a receipt. No client blocks at this number.
	inFlightMax = 500
)

// position is where a broker says that a message is stored.
type position struct{ topicID, offset, index int64 }

// unknown is what the receipt of a repeated message may hold.
var unknown = position{-1, -1, -1}

// stream is a topic or a partition to which one producer sends the numbers from 0. The producer
// never gives up, and the broker deduplicates, so each number must be stored once, and in order.
type stream struct {
	protocol, topic string

	mutex    sync.Mutex
	messages []message
	// How many have a receipt, have reached the live consumer, and have been read back.
	receipts, delivered, stored int64
	// marked is how many were sent before the latest mark.
	marked      int64
	longestWait time.Duration
}

type message struct {
	sent     time.Time
	position position
}

type progress struct {
	Protocol string `json:"protocol"`
	Topic    string `json:"topic"`
	// Completed is how many were sent since the latest mark, and have both a receipt and a delivery.
	Completed int64 `json:"completed"`
	Receipts  int64 `json:"receipts"`
	// LongestWait is from a send to its receipt, since the stopwatch was reset.
	LongestWait float64 `json:"longest_wait_seconds"`
}

func (s *stream) payload(number int64) []byte {
	word := fmt.Appendf(nil, "%d %s ", number, s.topic)
	return bytes.Repeat(word, payloadBytes/len(word))
}

func (s *stream) numberIn(payload []byte) (int64, error) {
	digits, _, _ := bytes.Cut(payload, []byte(" "))
	number, err := strconv.ParseInt(string(digits), 10, 64)
	if err != nil || number < 0 || number >= s.sent() || !bytes.Equal(payload, s.payload(number)) {
		return 0, fmt.Errorf("%s holds what was never sent to it: %.60q", s.topic, payload)
	}
	return number, nil
}

func (s *stream) sent() int64 { return int64(len(s.messages)) }

// next gives the number to send now, unless too many are in flight.
func (s *stream) next(now time.Time) (int64, bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.sent()-s.receipts >= inFlightMax {
		return 0, false
	}
	s.messages = append(s.messages, message{now, unknown})
	return s.sent() - 1, true
}

func (s *stream) recordReceipt(number int64, at position, failure error) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if failure != nil {
		return fmt.Errorf("%s: the producer gave up on %d: %w", s.topic, number, failure)
	}
	s.receipts++
	s.longestWait = max(s.longestWait, time.Since(s.messages[number].sent))
	return s.place(number, at)
}

// recordDelivery lets a consumer go back, as it does when it reconnects, but never skip ahead.
func (s *stream) recordDelivery(payload []byte, at position) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	number, err := s.numberIn(payload)
	if err != nil {
		return err
	}
	if number > s.delivered {
		return fmt.Errorf("%s: lost or out of order: the consumer got %d before %d", s.topic, number, s.delivered)
	}
	s.delivered = max(s.delivered, number+1)
	return s.place(number, at)
}

// recordStored takes the topic's messages once each, from its start.
func (s *stream) recordStored(payload []byte, at position) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	number, err := s.numberIn(payload)
	switch {
	case err != nil:
		return err
	case number < s.stored:
		return fmt.Errorf("%s: duplicate: %d is stored again at %v", s.topic, number, at)
	case number > s.stored:
		return fmt.Errorf("%s: lost or out of order: %d is stored where %d was due", s.topic, number, s.stored)
	}
	s.stored++
	return s.place(number, at)
}

func (s *stream) place(number int64, at position) error {
	known := &s.messages[number].position
	if *known == unknown {
		*known = at
	} else if at != unknown && at != *known {
		return fmt.Errorf("%s: duplicate or moved: %d is at %v and at %v", s.topic, number, *known, at)
	}
	return nil
}

func (s *stream) settled() error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if min(s.receipts, s.delivered) < s.sent() {
		return fmt.Errorf("%d sent, %d receipts, %d delivered", s.sent(), s.receipts, s.delivered)
	}
	return nil
}

func (s *stream) complete() error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.stored < s.receipts {
		return fmt.Errorf("%s: lost: %d have a receipt, and %d are stored", s.topic, s.receipts, s.stored)
	}
	return nil
}

func (s *stream) mark() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.marked = s.sent()
}

func (s *stream) resetStopwatch() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.longestWait = 0
}

func (s *stream) progress() progress {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return progress{s.protocol, s.topic, max(min(s.receipts, s.delivered)-s.marked, 0), s.receipts, s.longestWait.Seconds()}
}
