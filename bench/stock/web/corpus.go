package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
)

type event struct{ Key, Value string }

type span struct {
	// The trace's id as the corpus has it, which some attributes repeat.
	key          string
	id, parent   []byte
	name         string
	start, end   uint64
	kind, status uint64
	attributes   []attribute
}

type attribute struct {
	Key   string
	Value value
}

type value struct {
	StringValue *string
	BoolValue   *bool
	IntValue    json.Number
	DoubleValue *float64
	ArrayValue  *struct{ Values []value }
}

var (
	kinds    = []string{1: "INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER"}
	statuses = []string{"UNSET", "OK", "ERROR"}
)

func readEvents(file string) ([]event, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	var events []event
	for line := range bytes.Lines(text) {
		var next event
		if err := json.Unmarshal(line, &next); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		events = append(events, next)
	}
	if len(events) == 0 {
		return nil, fmt.Errorf("%s is empty", file)
	}
	return events, nil
}

// parseSpan takes OTLP's JSON, MLflow's, or any other object, whose text becomes one attribute.
func parseSpan(from event, number int) (span, error) {
	var record struct {
		Name, Kind           string
		SpanID, ParentSpanID []byte
		Start                json.Number `json:"startTimeUnixNano"`
		End                  json.Number `json:"endTimeUnixNano"`
		MLflowID             []byte      `json:"span_id"`
		MLflowParent         []byte      `json:"parent_span_id"`
		MLflowStart          json.Number `json:"start_time_unix_nano"`
		MLflowEnd            json.Number `json:"end_time_unix_nano"`
		Status               struct{ Code string }
		Attributes           json.RawMessage
	}
	if err := json.Unmarshal([]byte(from.Value), &record); err != nil {
		return span{}, err
	}
	start, _ := cmp.Or(record.Start, record.MLflowStart, "1778000000000000000").Int64()
	end, _ := cmp.Or(record.End, record.MLflowEnd, "1778000001000000000").Int64()
	parsed := span{
		key:    from.Key,
		id:     append(record.SpanID, record.MLflowID...),
		parent: append(record.ParentSpanID, record.MLflowParent...),
		name:   cmp.Or(record.Name, "step"),
		start:  uint64(start),
		end:    uint64(end),
		kind:   uint64(max(1, slices.Index(kinds, strings.TrimPrefix(record.Kind, "SPAN_KIND_")))),
		status: uint64(max(0, slices.Index(statuses, strings.TrimPrefix(record.Status.Code, "STATUS_CODE_")))),
	}
	if len(parsed.id) == 0 {
		parsed.id = fmt.Appendf(nil, "%08d", number)
	}
	if bytes.HasPrefix(record.Attributes, []byte("[")) {
		return parsed, json.Unmarshal(record.Attributes, &parsed.attributes)
	}
	texts := map[string]string{}
	if record.Attributes == nil {
		texts["input.value"] = from.Value
	} else if err := json.Unmarshal(record.Attributes, &texts); err != nil {
		return span{}, err
	}
	for _, key := range slices.Sorted(maps.Keys(texts)) {
		parsed.attributes = append(parsed.attributes, textAttribute(key, texts[key]))
	}
	return parsed, nil
}

func textAttribute(key, text string) attribute {
	return attribute{key, value{StringValue: &text}}
}
