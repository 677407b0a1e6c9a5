package main

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"flag"
	"os"
)

const recordBytesMax = 64 << 20

// count gives the number of spans in a file of the Collector's.
func count(flags *flag.FlagSet) func() (any, error) {
	path := flags.String("file", "", "what the file exporter wrote")
	format := flags.String("format", "json", "json or proto")
	return func() (any, error) {
		file, err := os.Open(*path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		records, total := bufio.NewScanner(file), 0
		records.Buffer(nil, recordBytesMax)
		if *format == "proto" {
			records.Split(splitByLength)
		}
		for records.Scan() {
			spans := 0
			if *format != "proto" {
				// Within a string these quotes would be escaped.
				spans = bytes.Count(records.Bytes(), []byte(`"spanId":"`))
			} else if spans, err = message(records.Bytes()).countAt(resourceSpansField, scopeSpansField, spansField); err != nil {
				return nil, err
			}
			total += spans
		}
		return total, records.Err()
	}
}

func splitByLength(data []byte, _ bool) (int, []byte, error) {
	if len(data) >= 4 {
		if end := 4 + int(binary.BigEndian.Uint32(data)); end <= len(data) {
			return end, data[4:end], nil
		}
	}
	return 0, nil, nil
}
