package main

import (
	"bufio"
	"net"
	"time"
)

const (
	idleTimeMax  = 120 * time.Second
	writeTimeMax = 10 * time.Second
	// Held pulls count too.
	requestsInFlightMax = 4096
)

type service interface {
	answer(from *connection, request *command) *command
	disconnected(*connection)
}

type connection struct {
	socket net.Conn
	closed chan struct{}
}

func serve(listener net.Listener, s service) error {
	for {
		socket, err := listener.Accept()
		if err != nil {
			return err
		}
		go (&connection{socket, make(chan struct{})}).converse(s)
	}
}

// converse hangs up on a malformed frame without a word, as RocketMQ does.
func (c *connection) converse(s service) {
	defer s.disconnected(c)
	defer close(c.closed)
	defer c.socket.Close()
	reader := bufio.NewReader(c.socket)
	inFlight := make(chan struct{}, requestsInFlightMax)
	for {
		c.socket.SetReadDeadline(time.Now().Add(idleTimeMax))
		request, err := readCommand(reader)
		if err != nil {
			return
		}
		if request.Flag&flagResponse != 0 {
			continue
		}
		inFlight <- struct{}{}
		// RocketMQ hands requests to thread pools, so one may overtake another.
		go func() {
			defer func() { <-inFlight }()
			response := s.answer(c, request)
			if request.Flag&flagOneWay == 0 {
				response.Opaque, response.Flag = request.Opaque, flagResponse
				c.write(response)
			}
		}()
	}
}

func (c *connection) write(message *command) {
	c.socket.SetWriteDeadline(time.Now().Add(writeTimeMax))
	if _, err := c.socket.Write(message.encode()); err != nil {
		c.socket.Close()
	}
}

func (c *connection) isClosed() bool {
	select {
	case <-c.closed:
		return true
	default:
		return false
	}
}
