// Command upstream runs pulsar-client-go's own tests, unchanged, against SWARMLOG_BIN:
// `cargo xtask test upstream`. UPSTREAM_TESTS selects tests by a regular expression.
//
// The tests fix their ports, share topic names and set policies on public/default. So each gets a
// broker of its own, in a network namespace that has nothing but loopback.
package main

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"sync"
	"time"
)

const (
	// The tests mostly sleep, so far more run at once than there are cores.
	runningMax = 12
	// For the tests that tests.txt marks as racy or timed. All others get one try.
	triesMax = 5
)

var withoutBroker = flag.Bool("without-broker", false,
	"start no broker, and print the tests that pass all the same")

func main() {
	flag.Parse()
	var err error
	if flag.Arg(0) == insideVerb {
		err = runInside(suite{module: flag.Arg(1), program: flag.Arg(2)}, flag.Arg(3), flag.Arg(4))
	} else {
		err = run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run() error {
	selection, err := regexp.Compile(os.Getenv("UPSTREAM_TESTS"))
	if err != nil {
		return fmt.Errorf("UPSTREAM_TESTS: %w", err)
	}
	directory, err := os.MkdirTemp("", "upstream")
	if err != nil {
		return err
	}
	defer os.RemoveAll(directory)
	suite, err := buildSuite(directory)
	if err != nil {
		return err
	}
	names, err := suite.names()
	if err != nil {
		return err
	}
	kinds, err := readList(names)
	if err != nil {
		return err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !selection.MatchString(name) })
	if *withoutBroker {
		printIndependent(suite, kinds.without(names, container))
		return nil
	}
	return judge(suite, names, kinds)
}

func printIndependent(suite suite, names []string) {
	for at, result := range runAll(suite, names, func(result) {}) {
		if result.err == nil {
			fmt.Println(names[at])
		}
	}
}

func judge(suite suite, names []string, kinds list) error {
	wanted := kinds.without(names, append(exceptions, independent, skipped)...)
	if len(wanted) == 0 {
		return fmt.Errorf("UPSTREAM_TESTS selects none of the tests that are run")
	}
	results := runAll(suite, kinds.without(wanted, timed), result.print)
	for _, name := range wanted {
		if kinds[name] == timed {
			results = append(results, runAll(suite, []string{name}, result.print)...)
		}
	}
	var failed, repeated []string
	for _, result := range results {
		// One at a time, now that the others have left the cores free.
		try := 1
		for ; result.testFailed() && slices.Contains([]kind{racy, timed}, kinds[result.name]) && try < triesMax; try++ {
			result = suite.isolate(result.name)
			result.print()
		}
		if result.err != nil {
			failed = append(failed, result.name)
		} else if try > 1 {
			repeated = append(repeated, result.name)
		}
	}

	needing := kinds.without(names, independent, refusal, skipped)
	counted := kinds.without(needing, exceptions...)
	failing := len(kinds.without(failed, refusal))
	fmt.Printf("\nOf %d tests, %d pass without a broker, %d skip themselves and %d need one.\n",
		len(names), kinds.count(names, independent, refusal), kinds.count(names, skipped), len(needing))
	fmt.Printf("Of those, %d pass, %d fail and %d are excepted:", len(counted)-failing, failing, len(needing)-len(counted))
	fmt.Printf(" %d out of scope, %d with a container of their own, %d failing on Pulsar too.\n",
		kinds.count(names, outOfScope), kinds.count(names, container), kinds.count(names, failsOnPulsar))
	if len(repeated) > 0 {
		fmt.Println("Passed on a later try:", repeated)
	}
	if len(failed) > 0 {
		return fmt.Errorf("failed: %v", failed)
	}
	return nil
}

// runAll reports each result as it comes, and returns them in the order of the names.
func runAll(suite suite, names []string, report func(result)) []result {
	results := make([]result, len(names))
	running, slots := sync.WaitGroup{}, make(chan struct{}, runningMax)
	for at, name := range names {
		slots <- struct{}{}
		running.Go(func() {
			results[at] = suite.isolate(name)
			<-slots
			report(results[at])
		})
		// Starting is what takes CPU time, so the starts are spread.
		time.Sleep(50 * time.Millisecond)
	}
	running.Wait()
	return results
}
