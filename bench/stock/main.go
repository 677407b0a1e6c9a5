// Stock loads a Pulsar or Kafka broker through a stock Go client, so that `swarmlog bench` is not
// the only witness to a figure. It takes the same flags, and prints the same JSON.
//
//	stock batched|single|latency|topics|traces|keyed --corpus FILE.jsonl [flags]
//
// It also has the steps of `cargo xtask bench delayed`, `holes` and `stalled`, with JSON of their own.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"time"
)

type settings struct {
	workload         string
	protocol         string
	url, kafkaURL    string
	corpus           string
	warmup, duration time.Duration
	hold, baseline   time.Duration
	topics, rate     int
	messages         int64
	brokerPID        int
	json             bool
}

func (s settings) isKafka() bool {
	return s.protocol == "kafka"
}

var steps = map[string]func(settings) (any, error){
	"delayed-fill": fillDelayed, "delayed-check": checkDelayed,
	"holes-fill": fillHoles, "holes-check": checkHoles,
	"stalled": measureStall,
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(arguments []string) error {
	s, err := parse(arguments)
	if err != nil {
		return err
	}
	var result any
	if step, found := steps[s.workload]; found {
		result, err = step(s)
	} else {
		result, err = measure(s)
	}
	if err != nil {
		return err
	}
	output := json.NewEncoder(os.Stdout)
	if !s.json {
		output.SetIndent("", "  ")
	}
	if err := output.Encode(result); err != nil {
		return err
	}
	// The consumer stays connected, for whoever measures the broker and then ends this process.
	for strings.HasSuffix(s.workload, "-fill") {
		time.Sleep(time.Hour)
	}
	return nil
}

func parse(arguments []string) (settings, error) {
	var s settings
	if len(arguments) > 0 {
		s.workload = arguments[0]
	}
	ownProtocol := "pulsar"
	s.topics = 4
	switch s.workload {
	case "batched", "single", "delayed-fill", "delayed-check", "holes-fill", "holes-check":
	case "stalled":
		s.topics, s.rate = 1, 10_000
	case "latency":
		s.rate = 2000
	case "topics":
		s.topics = 10_000
	case "traces", "keyed":
		ownProtocol, s.topics = "kafka", 1
	default:
		return s, errors.New("the first argument must be batched, single, latency, topics, traces or keyed")
	}

	flags := flag.NewFlagSet("stock", flag.ExitOnError)
	flags.StringVar(&s.url, "url", "pulsar://127.0.0.1:6650", "the broker, for Pulsar's protocol")
	flags.StringVar(&s.kafkaURL, "kafka-url", "127.0.0.1:9092", "the broker, for Kafka's protocol")
	flags.StringVar(&s.protocol, "protocol", ownProtocol, "pulsar or kafka; only latency has both")
	flags.StringVar(&s.corpus, "corpus", "", "the JSON lines to cut payloads from (required)")
	warmup := flags.Float64("warmup", 3, "seconds of load before the measurement")
	duration := flags.Float64("duration", 15, "seconds measured")
	hold := flags.Float64("hold", 0, "seconds until the first delayed message is due")
	baseline := flags.Float64("baseline", 15, "seconds measured before a consumer stalls")
	flags.IntVar(&s.topics, "topics", s.topics, "topics, each with a producer and a consumer")
	flags.IntVar(&s.rate, "rate", s.rate, "messages a second, or 0 for as many as possible")
	flags.Int64Var(&s.messages, "messages", 0, "measure this many messages, with no warm-up")
	flags.IntVar(&s.brokerPID, "broker-pid", 0, "the process whose usage to report")
	flags.BoolVar(&s.json, "json", false, "print the result on one line")
	if err := flags.Parse(arguments[1:]); err != nil {
		return s, err
	}
	if _, hasShape := kafkaShapes[s.workload]; s.protocol != ownProtocol && !(s.isKafka() && hasShape) {
		return s, fmt.Errorf("%s runs only with --protocol %s here", s.workload, ownProtocol)
	}
	if s.corpus == "" || s.topics < 1 || *duration <= 0 {
		return s, errors.New("--corpus is required, and --topics and --duration must be positive")
	}
	s.warmup = time.Duration(*warmup * float64(time.Second))
	s.hold = time.Duration(*hold * float64(time.Second))
	s.baseline = time.Duration(*baseline * float64(time.Second))
	s.duration = time.Duration(*duration * float64(time.Second))
	return s, nil
}
