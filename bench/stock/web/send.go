package main

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"flag"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	grpcPath        = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
	grpcUnavailable = "14"
	grpcPrefixBytes = 5
	requestTimeMax  = 2 * time.Minute
	overloadPause   = 100 * time.Millisecond
)

type sent struct {
	Requests int     `json:"requests"`
	Spans    int     `json:"spans"`
	Bytes    int64   `json:"bytes"`
	Refusals int64   `json:"refusals"`
	Seconds  float64 `json:"seconds"`
}

// send exports a stretch of the sequence, and ends once every request has been answered.
func send(flags *flag.FlagSet) func() (any, error) {
	url := flags.String("url", "", "the receiver, without a path")
	corpus := flags.String("corpus", "", "spans.jsonl")
	isGRPC := flags.Bool("grpc", false, "use gRPC in place of HTTP/1.1")
	first := flags.Int("first-request", 0, "where in the sequence to begin")
	size := flags.Int("bytes", 0, "send at least this much")
	inFlight := flags.Int("in-flight", 4, "requests at a time")
	return func() (any, error) {
		spans, err := readSequence(*corpus)
		if err != nil {
			return nil, err
		}
		end := *first
		for planned := 0; planned < *size; end++ {
			planned += spans.spanBytes(end)
		}
		exporter := newExporter(*url, *isGRPC)
		var taken, total atomic.Int64
		var senders sync.WaitGroup
		start := time.Now()
		for range *inFlight {
			senders.Go(func() {
				framed := make(message, grpcPrefixBytes)
				for {
					request := *first + int(taken.Add(1)) - 1
					if request >= end {
						return
					}
					framed = spans.appendRequest(framed[:grpcPrefixBytes], request)
					total.Add(int64(len(framed) - grpcPrefixBytes))
					if err := exporter.export(framed); err != nil {
						fail(fmt.Errorf("request %d: %w", request, err))
					}
				}
			})
		}
		senders.Wait()
		requests, seconds := end-*first, time.Since(start).Seconds()
		return sent{requests, requests * spansPerRequest, total.Load(), exporter.refusals.Load(), seconds}, nil
	}
}

type exporter struct {
	client   http.Client
	url      string
	isGRPC   bool
	refusals atomic.Int64
}

func newExporter(url string, isGRPC bool) *exporter {
	transport := &http.Transport{Protocols: new(http.Protocols), MaxIdleConnsPerHost: 256, DisableCompression: true}
	transport.Protocols.SetHTTP1(!isGRPC)
	transport.Protocols.SetUnencryptedHTTP2(isGRPC)
	return &exporter{client: http.Client{Transport: transport, Timeout: requestTimeMax}, url: url, isGRPC: isGRPC}
}

// export takes a request after room for gRPC's prefix, and repeats it while the receiver is overloaded.
func (e *exporter) export(framed []byte) error {
	path, kind, body := "/v1/traces", "application/x-protobuf", framed[grpcPrefixBytes:]
	if e.isGRPC {
		binary.BigEndian.PutUint32(framed[1:], uint32(len(body)))
		path, kind, body = grpcPath, "application/grpc", framed
	}
	for start := time.Now(); time.Since(start) < requestTimeMax; time.Sleep(overloadPause) {
		request, err := http.NewRequest(http.MethodPost, e.url+path, bytes.NewReader(body))
		if err != nil {
			return err
		}
		request.Header.Set("Content-Type", kind)
		request.Header.Set("TE", "trailers")
		response, answer, err := exchange(&e.client, request)
		if err != nil {
			return err
		}
		grpc := func(name string) string { return cmp.Or(response.Trailer.Get(name), response.Header.Get(name)) }
		switch {
		case response.StatusCode == http.StatusServiceUnavailable || grpc("grpc-status") == grpcUnavailable:
			e.refusals.Add(1)
		case response.StatusCode != http.StatusOK || e.isGRPC && grpc("grpc-status") != "0":
			return fmt.Errorf("%s %s %q", response.Status, grpc("grpc-message"), answer)
		default:
			return nil
		}
	}
	return fmt.Errorf("the receiver has been overloaded for %v", requestTimeMax)
}

func exchange(client *http.Client, request *http.Request) (*http.Response, []byte, error) {
	response, err := client.Do(request)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	return response, answer, err
}

// get goes through no proxy, whatever the environment says.
func get(url string) ([]byte, error) {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, answer, err := exchange(&http.Client{Transport: new(http.Transport), Timeout: requestTimeMax}, request)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s %.300s", url, response.Status, answer)
	}
	return answer, err
}
