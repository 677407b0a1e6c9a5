package main

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"
)

// What the broker's `retry` field asks of a browser.
const reconnectPause = time.Second

// stream follows one key, as a browser's EventSource does.
type stream struct {
	address, key, lastEventID string

	sync.Mutex
	connection net.Conn
	// When each connection was answered.
	openings []time.Time
	refusals int
	received []delivery
}

type delivery struct {
	stored
	at time.Time
}

func (s *stream) follow() {
	for {
		s.readConnection()
		time.Sleep(reconnectPause)
	}
}

// readConnection returns when the connection fails or ends, which the benchmark makes it do.
func (s *stream) readConnection() {
	connection, err := net.DialTimeout("tcp", s.address, requestTimeMax)
	if err != nil {
		return
	}
	defer connection.Close()
	request := fmt.Sprintf("GET %s?key=%s HTTP/1.1\r\nHost: %s\r\nAccept: text/event-stream\r\n", messagesPath, s.key, s.address)
	if s.lastEventID != "" {
		request += "Last-Event-ID: " + s.lastEventID + "\r\n"
	}
	if _, err := connection.Write([]byte(request + "\r\n")); err != nil {
		return
	}
	response, err := http.ReadResponse(bufio.NewReader(connection), nil)
	if err != nil {
		return
	}
	switch response.StatusCode {
	case http.StatusOK:
		s.locked(func() { s.connection, s.openings = connection, append(s.openings, time.Now()) })
		s.readEvents(bufio.NewReader(response.Body))
		s.locked(func() { s.connection = nil })
	case http.StatusServiceUnavailable:
		s.locked(func() { s.refusals++ })
	default:
		fail(fmt.Errorf("%s was answered %s at id %q", s.key, response.Status, s.lastEventID))
	}
}

// readEvents takes an event, and its id, only at the empty line that ends it.
func (s *stream) readEvents(body *bufio.Reader) {
	id, data := s.lastEventID, []byte(nil)
	for {
		line, err := body.ReadBytes('\n')
		if err != nil {
			return
		}
		line = line[:len(line)-1]
		if text, found := bytes.CutPrefix(line, []byte("id: ")); found {
			id = string(text)
		} else if text, found := bytes.CutPrefix(line, []byte("data: ")); found {
			data = text
		} else if len(line) == 0 {
			if data != nil {
				at := time.Now()
				key, message, err := parseStored(data)
				if err != nil || key != s.key {
					fail(fmt.Errorf("%s was sent %.300s", s.key, data))
				}
				s.locked(func() { s.received = append(s.received, delivery{message, at}) })
			}
			s.lastEventID, data = id, nil
		}
	}
}

// cut resets the connection, so that what is on its way is lost. False if there is none.
func (s *stream) cut() bool {
	s.Lock()
	defer s.Unlock()
	connection, isOpen := s.connection.(*net.TCPConn)
	return isOpen && connection.SetLinger(0) == nil && connection.Close() == nil
}

func (s *stream) locked(work func()) {
	s.Lock()
	defer s.Unlock()
	work()
}
