package interop

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"sync"

	"github.com/apache/pulsar-client-go/pulsar"
)

// source is one of a stream's two producers.
type source uint8

const (
	batchedSource source = iota
	unbatchedSource
	sources
)

// event is the n-th message of one source in one round.
type event struct {
	source source
	round  uint8
	n      uint32
}

const (
	eventHeaderBytes = 6
	eventNoiseBytes  = 200
)

// payload names the event, and adds noise that does not compress, so that ledgers fill and roll.
func (e event) payload() []byte {
	payload := binary.BigEndian.AppendUint32([]byte{byte(e.source), e.round}, e.n)
	noise := rand.NewPCG(uint64(e.round)<<8|uint64(e.source), uint64(e.n))
	for range eventNoiseBytes / 8 {
		payload = binary.BigEndian.AppendUint64(payload, noise.Uint64())
	}
	return payload
}

func eventIn(message pulsar.Message) (event, error) {
	if payload := message.Payload(); len(payload) >= eventHeaderBytes {
		e := event{source(payload[0]), payload[1], binary.BigEndian.Uint32(payload[2:])}
		if e.source < sources && bytes.Equal(payload, e.payload()) {
			return e, nil
		}
	}
	return event{}, fmt.Errorf("%v holds something that nobody sent", message.ID())
}

// history is what the broker has promised the clients of one topic, and judges what it does later.
type history struct {
	mutex        sync.Mutex
	counts       receiptCounts
	confirmed    map[event]position
	delivered    map[position]event
	acknowledged map[position]bool
	// An ack was sent for these. Only they may be missing from later deliveries.
	consumed map[event]bool
}

type receiptCounts struct {
	sends [sources]int
	acks  int
}

func (c receiptCounts) allAhead(before receiptCounts, by int) bool {
	return min(c.sends[batchedSource]-before.sends[batchedSource],
		c.sends[unbatchedSource]-before.sends[unbatchedSource], c.acks-before.acks) >= by
}

func newHistory() *history {
	return &history{
		confirmed:    map[event]position{},
		delivered:    map[position]event{},
		acknowledged: map[position]bool{},
		consumed:     map[event]bool{},
	}
}

func (h *history) recordSendReceipt(e event, id pulsar.MessageID) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.confirmed[e] = positionOf(id)
	h.counts.sends[e.source]++
}

func (h *history) recordDelivery(message pulsar.Message, acknowledging bool) error {
	e, err := eventIn(message)
	if err != nil {
		return err
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	at := positionOf(message.ID())
	if earlier, ok := h.delivered[at]; ok && earlier != e {
		return fmt.Errorf("%+v held %+v and now holds %+v", at, earlier, e)
	}
	if h.acknowledged[at] {
		return fmt.Errorf("%+v came back although its ack had a receipt", at)
	}
	h.delivered[at] = e
	if acknowledging {
		h.consumed[e] = true
	}
	return nil
}

func (h *history) recordAckReceipt(ids []pulsar.MessageID) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	for _, id := range ids {
		h.acknowledged[positionOf(id)] = true
	}
	h.counts.acks += len(ids)
}

func (h *history) receipts() receiptCounts {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return h.counts
}

func (h *history) consumedCount() int {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return len(h.consumed)
}

// compareWithStored checks the whole topic. Of each round it must hold the first so many sends of
// each source, in order, and among them all that had a receipt or reached the consumer.
func (h *history) compareWithStored(messages []pulsar.Message) error {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	stored := map[event]position{}
	var due [sources]event
	for _, message := range messages {
		e, err := eventIn(message)
		if err != nil {
			return err
		}
		next := due[e.source]
		if continues, opens := e.round == next.round && e.n == next.n, e.round > next.round && e.n == 0; !continues && !opens {
			return fmt.Errorf("%+v is stored where number %d of round %d was due", e, next.n, next.round)
		}
		due[e.source] = event{e.source, e.round, e.n + 1}
		stored[e] = positionOf(message.ID())
	}
	for e, promised := range h.confirmed {
		if at, ok := stored[e]; !ok || at != promised {
			return fmt.Errorf("%+v had a receipt for %+v, and is not there", e, promised)
		}
	}
	for _, e := range h.delivered {
		if _, ok := stored[e]; !ok {
			return fmt.Errorf("%+v was delivered, and then lost", e)
		}
	}
	return nil
}
