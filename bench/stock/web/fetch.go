package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"time"
)

type fetched struct {
	Spans   int     `json:"spans"`
	Seconds float64 `json:"seconds"`
}

type storedSpan struct {
	TraceID, SpanID, ParentSpanID, Name string
	Attributes                          []attribute
}

// fetch times the trace route for a random trace, and compares its answer with what was sent.
func fetch(flags *flag.FlagSet) func() (any, error) {
	url := flags.String("url", "", "the broker's web port")
	corpus := flags.String("corpus", "", "spans.jsonl")
	requests := flags.Int("requests", 0, "how much of the sequence has been sent")
	seed := flags.Uint64("seed", 0, "chooses the trace")
	return func() (any, error) {
		spans, err := readSequence(*corpus)
		if err != nil {
			return nil, err
		}
		passes := *requests * spansPerRequest / len(spans.templates)
		if passes == 0 {
			return nil, errors.New("too little was sent for every trace to be whole")
		}
		random := rand.New(rand.NewPCG(*seed, uint64(*requests)))
		trace := random.IntN(spans.traces)
		identity := identityOf(random.IntN(passes), trace)

		start := time.Now()
		answer, err := get(fmt.Sprintf("%s/api/v1/traces/public/default/%s", *url, identity.hexTraceID))
		seconds := time.Since(start).Seconds()
		if err != nil {
			return nil, err
		}
		found, err := spans.compare(trace, identity, answer)
		if err != nil {
			return nil, fmt.Errorf("trace %s: %w", identity.hexTraceID, err)
		}
		return fetched{found, seconds}, nil
	}
}

func (s *sequence) compare(trace int, identity identity, answer []byte) (int, error) {
	var document struct {
		ResourceSpans []struct {
			ScopeSpans []struct{ Spans []storedSpan }
		}
	}
	if err := json.Unmarshal(answer, &document); err != nil {
		return 0, err
	}
	stored, found, expected := map[string]storedSpan{}, 0, 0
	for _, resource := range document.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			for _, span := range scope.Spans {
				stored[span.SpanID] = span
				found++
			}
		}
	}
	for _, t := range s.templates {
		if t.trace != trace {
			continue
		}
		expected++
		if id := identity.spanID(t.id); !t.equals(identity, stored[id]) {
			return 0, fmt.Errorf("span %s is missing or has changed", id)
		}
	}
	if found != expected {
		return 0, fmt.Errorf("it has %d spans, and %d were sent", found, expected)
	}
	return found, nil
}

func (t template) equals(identity identity, stored storedSpan) bool {
	if stored.TraceID != string(identity.hexTraceID) || stored.ParentSpanID != identity.spanID(t.parent) ||
		stored.Name != t.name || len(stored.Attributes) != len(t.attributes) {
		return false
	}
	for index, attribute := range t.attributes {
		// The ids keep their length, so they can be replaced in the encoding.
		if !bytes.Equal(stored.Attributes[index].encode(), []byte(identity.text(t, string(attribute.encode())))) {
			return false
		}
	}
	return true
}
