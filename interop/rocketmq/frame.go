package main

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
)

const (
	frameBytesMax = 16 << 20

	flagResponse = 1
	flagOneWay   = 2

	// Versions are positions in RocketMQ's list of releases.
	version494 = 401
)

// A command is a request or a response. On the wire:
//
//	length of the rest: 4 | serialisation: 1 | length of the header: 3 | header | body
type command struct {
	Code     int               `json:"code"`
	Language string            `json:"language"`
	Version  int               `json:"version"`
	Opaque   int32             `json:"opaque"`
	Flag     int               `json:"flag"`
	Remark   string            `json:"remark,omitempty"`
	Fields   map[string]string `json:"extFields,omitempty"`
	body     []byte
}

func readCommand(from io.Reader) (*command, error) {
	var prefix [4]byte
	if _, err := io.ReadFull(from, prefix[:]); err != nil {
		return nil, err
	}
	length := binary.BigEndian.Uint32(prefix[:])
	if length < 4 || length > frameBytesMax-4 {
		return nil, fmt.Errorf("a frame of %d bytes", length)
	}
	frame := make([]byte, length)
	if _, err := io.ReadFull(from, frame); err != nil {
		return nil, err
	}
	if frame[0] != 0 {
		return nil, errors.New("a header that is not JSON")
	}
	headerBytes := binary.BigEndian.Uint32(frame)
	if headerBytes > length-4 {
		return nil, errors.New("a header longer than its frame")
	}
	c := &command{body: frame[4+headerBytes:]}
	return c, json.Unmarshal(frame[4:4+headerBytes], c)
}

func (c *command) encode() []byte {
	c.Language, c.Version = "JAVA", version494
	header := toJSON(c)
	frame := binary.BigEndian.AppendUint32(nil, uint32(4+len(header)+len(c.body)))
	frame = binary.BigEndian.AppendUint32(frame, uint32(len(header)))
	return append(append(frame, header...), c.body...)
}

func toJSON(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}

func refuse(code int, format string, arguments ...any) *command {
	return &command{Code: code, Remark: fmt.Sprintf(format, arguments...)}
}

func decimal(number int64) string { return strconv.FormatInt(number, 10) }

// fields reads a request's required fields, and keeps the refusal for one that is missing.
type fields struct {
	values  map[string]string
	refusal *command
}

func (f *fields) text(name string) string {
	value, found := f.values[name]
	if !found {
		f.refusal = refuse(systemError, "the field %s is missing", name)
	}
	return value
}

func (f *fields) number(name string, bits int) int64 {
	value, err := strconv.ParseInt(f.values[name], 10, bits)
	if err != nil {
		f.refusal = refuse(systemError, "the field %s is missing or no number", name)
	}
	return value
}

func (f *fields) queue() queueID {
	return queueID{f.text("topic"), int(f.number("queueId", 32))}
}
