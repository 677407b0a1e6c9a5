package main

import (
	"bytes"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
)

const (
	spansPerRequest = 512
	// Of each four traces, two share a session and two have none.
	tracesPerGroup, tracesPerSession = 4, 2
	sessionPlaceholder               = "--------session-of-a-pass-------"
)

// sequence is the corpus's spans over and over, in their order, with fresh ids in each pass. No
// text returns before a whole pass of about 6 MB, which is beyond the reach of compression.
type sequence struct {
	templates []template
	traces    int
}

// template is a span, encoded once as a field of ScopeSpans, and the places that a pass changes.
type template struct {
	span
	trace                               int
	encoded                             message
	traceIDAt                           int
	spanIDsAt, hexTraceIDsAt, sessionAt []int
}

type identity struct {
	traceID, spanIDMask, hexTraceID, session []byte
}

var (
	resource = message{}.
			bytes(1, textAttribute("service.name", "research-agent").encode()).
			bytes(1, textAttribute("telemetry.sdk.language", "python").encode()).
			bytes(1, textAttribute("telemetry.sdk.name", "opentelemetry").encode()).
			bytes(1, textAttribute("telemetry.sdk.version", "1.27.0").encode())
	scope = message{}.bytes(1, []byte("openinference.instrumentation.langchain")).bytes(2, []byte("0.1.43"))
)

func readSequence(file string) (*sequence, error) {
	events, err := readEvents(file)
	if err != nil {
		return nil, err
	}
	var keys []string
	var templates []template
	for number, event := range events {
		parsed, err := parseSpan(event, number)
		if err != nil {
			return nil, fmt.Errorf("%s, line %d: %w", file, number+1, err)
		}
		if !slices.Contains(keys, event.Key) {
			keys = append(keys, event.Key)
		}
		templates = append(templates, newTemplate(parsed, slices.Index(keys, event.Key)))
	}
	return &sequence{templates, len(keys)}, nil
}

func newTemplate(s span, trace int) template {
	if trace%tracesPerGroup < tracesPerSession {
		s.attributes = slices.DeleteFunc(s.attributes, func(a attribute) bool { return a.Key == "session.id" })
		s.attributes = append(s.attributes, textAttribute("session.id", sessionPlaceholder))
	}
	body := message{}.bytes(1, make([]byte, 16)).bytes(2, s.id)
	if len(s.parent) > 0 {
		body = body.bytes(4, s.parent)
	}
	body = body.bytes(5, []byte(s.name)).varint(6, s.kind).fixed64(7, s.start).fixed64(8, s.end)
	for _, attribute := range s.attributes {
		body = body.bytes(9, attribute.encode())
	}
	body = body.bytes(15, message{}.varint(3, s.status))

	t := template{span: s, trace: trace, encoded: message{}.bytes(spansField, body)}
	// The ids come first, each after two bytes of header.
	t.traceIDAt = len(t.encoded) - len(body) + 2
	t.spanIDsAt = []int{t.traceIDAt + 16 + 2}
	if len(s.parent) > 0 {
		t.spanIDsAt = append(t.spanIDsAt, t.spanIDsAt[0]+8+2)
	}
	if len(s.key) == hex.EncodedLen(16) {
		t.hexTraceIDsAt = placesOf(s.key, t.encoded)
	}
	t.sessionAt = placesOf(sessionPlaceholder, t.encoded)
	return t
}

func placesOf(text string, within []byte) (places []int) {
	for from := 0; ; {
		found := bytes.Index(within[from:], []byte(text))
		if found < 0 {
			return places
		}
		places = append(places, from+found)
		from += found + len(text)
	}
}

// identityOf needs no state, so that another process can tell what was sent.
func identityOf(pass, trace int) identity {
	ids := sha256.Sum256(fmt.Appendf(nil, "trace %d %d", pass, trace))
	session := sha256.Sum256(fmt.Appendf(nil, "session %d %d", pass, trace/tracesPerGroup))
	return identity{ids[:16], ids[16:24], hex.AppendEncode(nil, ids[:16]), hex.AppendEncode(nil, session[:16])}
}

func (i identity) spanID(recorded []byte) string {
	id := make([]byte, len(recorded))
	subtle.XORBytes(id, recorded, i.spanIDMask)
	return hex.EncodeToString(id)
}

// text is what the text of one of this span's attributes becomes.
func (i identity) text(of template, recorded string) string {
	if len(of.hexTraceIDsAt) > 0 {
		recorded = strings.ReplaceAll(recorded, of.key, string(i.hexTraceID))
	}
	return strings.ReplaceAll(recorded, sessionPlaceholder, string(i.session))
}

func (s *sequence) spanBytes(request int) (total int) {
	for number := request * spansPerRequest; number < (request+1)*spansPerRequest; number++ {
		total += len(s.templates[number%len(s.templates)].encoded)
	}
	return total
}

func (s *sequence) appendRequest(out message, request int) message {
	spanBytes, scopeField := s.spanBytes(request), message{}.bytes(1, scope)
	opening := append(message{}.bytes(1, resource).header(scopeSpansField, len(scopeField)+spanBytes), scopeField...)
	out = append(out.header(resourceSpansField, len(opening)+spanBytes), opening...)
	for number := request * spansPerRequest; number < (request+1)*spansPerRequest; number++ {
		t := &s.templates[number%len(s.templates)]
		identity := identityOf(number/len(s.templates), t.trace)
		out = append(out, t.encoded...)
		encoded := out[len(out)-len(t.encoded):]
		copy(encoded[t.traceIDAt:], identity.traceID)
		for _, at := range t.spanIDsAt {
			subtle.XORBytes(encoded[at:], encoded[at:], identity.spanIDMask)
		}
		for _, at := range t.hexTraceIDsAt {
			copy(encoded[at:], identity.hexTraceID)
		}
		for _, at := range t.sessionAt {
			copy(encoded[at:], identity.session)
		}
	}
	return out
}
