package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
)

const (
	permitInherit = 1
	permitWrite   = 2
	permitRead    = 4
)

type topic struct {
	Name        string
	Queues      int
	Permissions int
}

type queueID struct {
	Topic string
	Index int
}

type cursor struct {
	Group string
	Queue queueID
}

type queue struct {
	messages [][]byte
	// grown is closed, and replaced, at each append.
	grown chan struct{}
}

// A change is one line of the journal, so a batch is stored whole or not at all.
type change struct {
	Topic    *topic   `json:",omitempty"`
	Group    string   `json:",omitempty"`
	Cursor   *cursor  `json:",omitempty"`
	Offset   int64    `json:",omitempty"`
	Queue    *queueID `json:",omitempty"`
	Messages [][]byte `json:",omitempty"`
}

// A store holds in memory all that its journal says. It never syncs: it is to outlive its
// process, not its machine.
type store struct {
	journal  *os.File
	topics   map[string]topic
	groups   map[string]bool
	offsets  map[cursor]int64
	queues   map[queueID]*queue
	logBytes int64
}

func openStore(directory string) (*store, error) {
	if err := os.MkdirAll(directory, 0o755); err != nil {
		return nil, err
	}
	journal, err := os.OpenFile(filepath.Join(directory, "journal"), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	s := &store{
		journal: journal,
		topics:  map[string]topic{templateTopic: {templateTopic, 8, permitInherit | permitWrite | permitRead}},
		groups:  map[string]bool{},
		offsets: map[cursor]int64{},
		queues:  map[queueID]*queue{},
	}
	reader := bufio.NewReader(journal)
	for intact := int64(0); ; {
		line, err := reader.ReadBytes('\n')
		if err == io.EOF {
			// A line without its end was being written at a kill, and was never confirmed.
			return s, journal.Truncate(intact)
		}
		var c change
		if err == nil {
			err = json.Unmarshal(line, &c)
		}
		if err != nil {
			return nil, fmt.Errorf("%s, at byte %d: %w", journal.Name(), intact, err)
		}
		s.apply(c)
		intact += int64(len(line))
	}
}

func (s *store) record(c change) {
	if _, err := s.journal.Write(append(toJSON(c), '\n')); err != nil {
		log.Fatal(err)
	}
	s.apply(c)
}

func (s *store) apply(c change) {
	switch {
	case c.Topic != nil:
		s.topics[c.Topic.Name] = *c.Topic
	case c.Group != "":
		s.groups[c.Group] = true
	case c.Cursor != nil:
		s.offsets[*c.Cursor] = c.Offset
	case c.Queue != nil:
		q := s.queue(*c.Queue)
		q.messages = append(q.messages, c.Messages...)
		for _, message := range c.Messages {
			s.logBytes += int64(len(message))
		}
		close(q.grown)
		q.grown = make(chan struct{})
	}
}

func (s *store) queue(id queueID) *queue {
	if s.queues[id] == nil {
		s.queues[id] = &queue{grown: make(chan struct{})}
	}
	return s.queues[id]
}

func (s *store) end(id queueID) int64 { return int64(len(s.queue(id).messages)) }

// admitGroup creates a group at its first use, and tells whether it exists now.
func (s *store) admitGroup(name string) bool {
	if !s.groups[name] && isGroupName(name) {
		s.record(change{Group: name})
	}
	return s.groups[name]
}

func (s *store) commit(c cursor, offset int64) {
	if old, found := s.offsets[c]; !found || old != offset {
		s.record(change{Cursor: &c, Offset: offset})
	}
}
