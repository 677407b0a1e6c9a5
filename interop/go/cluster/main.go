// Cluster keeps brokers under load from stock clients of both protocols, while
// `cargo xtask test cluster` or `cargo xtask soak` makes them fail, and checks for loss, duplicates and order.
//
// Once it is sending, it prints an address at which it serves `GET /progress`, `POST /mark` and
// `POST /stopwatch`. On SIGTERM it stops sending, waits for every receipt and delivery, and reads
// every topic again from its start. It exits with a failure as soon as a check fails.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

const (
	// patience is the deadline of every wait.
	patience = time.Minute
	// retryPause replaces the clients' growing pauses, which would hide how soon a broker is back.
	retryPause = 100 * time.Millisecond
	// Every stream gets a burst at each tick, which leaves a debug build time to spare.
	tick          = 25 * time.Millisecond
	burstMessages = 3
)

var (
	pulsarHosts = flag.String("pulsar", "", "the brokers' Pulsar listeners, as HOST:PORT,HOST:PORT")
	kafkaHosts  = flag.String("kafka", "", "their Kafka listeners")
	name        = flag.String("name", "load", "what the names of the topics start with")
	streamCount = flag.Int("streams", 8, "Pulsar topics, and as many partitions of a Kafka topic")
	timeout     = flag.Duration("timeout", 2*time.Second, "how long the clients wait for a silent broker")
	leavesHoles = flag.Bool("holes", false, "add Shared subscriptions with confirmed acks, which leave some messages out")
	readBackMax = flag.Duration("read-back", patience, "how long the reading at the end may take for each protocol")
)

// protocol is the clients of one protocol, with a producer and a live consumer for each stream.
type protocol interface {
	streams() []*stream
	// send does not wait. The receipt goes to the stream.
	send(index int, number int64)
	// readBack gives all that is stored to the streams, through clients that are new.
	readBack(ctx context.Context)
}

func main() {
	log.SetFlags(log.Ltime | log.Lmicroseconds)
	flag.Parse()
	if *pulsarHosts == "" || *kafkaHosts == "" {
		log.Fatal("-pulsar and -kafka are needed")
	}
	sending, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()

	protocols := []protocol{startPulsar(), startKafka()}
	var streams []*stream
	var senders sync.WaitGroup
	for _, p := range protocols {
		streams = append(streams, p.streams()...)
		for index := range p.streams() {
			senders.Go(func() { keepSending(sending, p, index) })
		}
	}
	serveProgress(streams)
	senders.Wait()

	for _, s := range streams {
		retry("the end of "+s.topic, s.settled)
	}
	for _, p := range protocols {
		ctx, cancel := context.WithTimeout(context.Background(), *readBackMax)
		p.readBack(ctx)
		cancel()
	}
	for _, s := range streams {
		check(s.complete())
	}
}

func keepSending(ctx context.Context, p protocol, index int) {
	for ticks := time.Tick(tick); ctx.Err() == nil; <-ticks {
		for range burstMessages {
			if number, ok := p.streams()[index].next(time.Now()); ok {
				p.send(index, number)
			}
		}
	}
}

func serveProgress(streams []*stream) {
	http.HandleFunc("POST /mark", func(http.ResponseWriter, *http.Request) {
		for _, s := range streams {
			s.mark()
		}
	})
	http.HandleFunc("POST /stopwatch", func(http.ResponseWriter, *http.Request) {
		for _, s := range streams {
			s.resetStopwatch()
		}
	})
	http.HandleFunc("GET /progress", func(answer http.ResponseWriter, _ *http.Request) {
		var all []progress
		for _, s := range streams {
			all = append(all, s.progress())
		}
		body, err := json.Marshal(all)
		check(err)
		answer.Header().Set("Content-Length", fmt.Sprint(len(body)))
		// The asker sees a failure as well as we do.
		_, _ = answer.Write(body)
	})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	fmt.Println(listener.Addr())
	go func() { check(http.Serve(listener, nil)) }()
}

func retry(what string, attempt func() error) {
	for start := time.Now(); ; time.Sleep(retryPause) {
		err := attempt()
		if err == nil {
			return
		}
		if time.Since(start) > patience {
			check(fmt.Errorf("gave up waiting for %s: %w", what, err))
		}
	}
}

func check(err error) {
	if err != nil {
		log.Fatal("FAILED: ", err)
	}
}
