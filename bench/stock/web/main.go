// Web is the client of `cargo xtask bench otlp`, `trace` and `streams`. Each step prints JSON.
//
//	web send|fetch|count|streams [flags]
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
)

var steps = map[string]func(flags *flag.FlagSet) func() (any, error){
	"send": send, "fetch": fetch, "count": count, "streams": streams,
}

func main() {
	if len(os.Args) < 2 || steps[os.Args[1]] == nil {
		fail(errors.New("the first argument must be send, fetch, count or streams"))
	}
	flags := flag.NewFlagSet(os.Args[1], flag.ExitOnError)
	run := steps[os.Args[1]](flags)
	_ = flags.Parse(os.Args[2:]) // It exits on an error.
	result, err := run()
	if err != nil {
		fail(err)
	}
	report(result)
}

func report(result any) {
	if err := json.NewEncoder(os.Stdout).Encode(result); err != nil {
		fail(err)
	}
}

func fail(err error) {
	fmt.Fprintln(os.Stderr, "error:", err)
	os.Exit(1)
}
