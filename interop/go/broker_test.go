// Package interop runs stock Go clients against the broker: `cargo xtask test go`.
package interop

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// patience is the deadline of every wait.
const patience = time.Minute

// underMemoryCap runs its arguments with 2 GiB, so that a runaway allocation fails.
const underMemoryCap = `ulimit -d 2097152 && exec "$@"`

// broker is a `swarmlog serve` of our own or, if process is nil, one that was already running.
type broker struct {
	url, adminURL string
	kafkaURL      string
	directory     string
	arguments     []string
	process       *exec.Cmd
	// log takes the place of our standard error, from the next start.
	log *os.File
}

// shared serves every test that does not restart its broker.
var shared *broker

func TestMain(m *testing.M) {
	if err := runWithSharedBroker(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runWithSharedBroker(m *testing.M) error {
	if url, kafkaURL := os.Getenv("PULSAR_URL"), os.Getenv("KAFKA_URL"); url != "" || kafkaURL != "" {
		shared = &broker{url: url, adminURL: os.Getenv("PULSAR_ADMIN_URL"), kafkaURL: kafkaURL}
		m.Run()
		return nil
	}
	directory, err := os.MkdirTemp("", "broker")
	if err != nil {
		return err
	}
	defer os.RemoveAll(directory)
	shared = &broker{directory: directory}
	if err := shared.start(); err != nil {
		return err
	}
	m.Run()
	return shared.terminate()
}

// ownBroker starts a broker that the test may restart. Its ledgers are small, so that they roll and
// checkpoints are taken all the time.
func ownBroker(t *testing.T, arguments ...string) *broker {
	if shared.process == nil {
		t.Skip("cannot restart a broker that we did not start")
	}
	arguments = append(arguments, "--set", "managedLedgerMaxSizePerLedgerMbytes=1")
	b := &broker{directory: t.TempDir(), arguments: arguments}
	must(t, b.start())
	t.Cleanup(func() {
		if b.process != nil {
			must(t, b.terminate())
		}
	})
	return b
}

// start takes free ports the first time and the same ones after that, so clients can reconnect.
func (b *broker) start() error {
	process := exec.Command("sh", "-c", underMemoryCap, "sh", os.Getenv("SWARMLOG_BIN"), "serve", "--data-dir", b.directory)
	process.Args = append(process.Args, b.arguments...)
	process.Args = append(process.Args,
		"--set", "brokerServicePort="+portOf(b.url), "--set", "webServicePort="+portOf(b.adminURL),
		"--set", "kafkaServicePort="+portOf(b.kafkaURL), "--set", "otlpGrpcPort=", "--set", "otlpHttpPort=")
	process.Stderr = cmp.Or(b.log, os.Stderr)
	output, err := process.StdoutPipe()
	if err != nil {
		return err
	}
	if err := process.Start(); err != nil {
		return fmt.Errorf("cannot start SWARMLOG_BIN: %w", err)
	}
	b.process = process

	// Killing a broker that hangs closes the pipe, which ends the read.
	defer time.AfterFunc(patience, func() { _ = process.Process.Kill() }).Stop()
	_, err = fmt.Fscanf(bufio.NewReader(output), "pulsar: %s\nhttp: %s\nkafka: %s\n",
		&b.url, &b.adminURL, &b.kafkaURL)
	if err != nil {
		return fmt.Errorf("the broker printed no addresses (%w): %v", err, b.stop(syscall.SIGKILL))
	}
	return nil
}

func portOf(url string) string {
	if url == "" {
		return "0"
	}
	return url[strings.LastIndex(url, ":")+1:]
}

func (b *broker) stop(signal syscall.Signal) *os.ProcessState {
	process := b.process
	b.process = nil
	defer time.AfterFunc(patience, func() { _ = process.Process.Kill() }).Stop()
	// Whatever went wrong shows in how the process ended.
	_ = process.Process.Signal(signal)
	_ = process.Wait()
	return process.ProcessState
}

func (b *broker) terminate() error {
	if state := b.stop(syscall.SIGTERM); !state.Success() {
		return fmt.Errorf("after SIGTERM the broker ended with %v", state)
	}
	return nil
}

func (b *broker) kill() error {
	if state := b.stop(syscall.SIGKILL); state.Sys().(syscall.WaitStatus).Signal() != syscall.SIGKILL {
		return fmt.Errorf("the broker had already ended with %v", state)
	}
	return nil
}

func (b *broker) killAndRestart(t *testing.T) {
	t.Helper()
	must(t, b.kill())
	must(t, b.start())
}

// flush returns when all that has a receipt is in the archive, and what is due has expired.
func (b *broker) flush(t *testing.T) {
	t.Helper()
	runSwarmlog(t, "archive", "flush", "--admin-url", b.adminURL)
}

func runSwarmlog(t *testing.T, arguments ...string) {
	t.Helper()
	command := exec.CommandContext(deadline(t), os.Getenv("SWARMLOG_BIN"), arguments...)
	command.Stderr = os.Stderr
	must(t, command.Run())
}

func (b *broker) metric(t *testing.T, name string) int {
	t.Helper()
	response, err := (&http.Client{Timeout: patience}).Get(b.adminURL + "/metrics")
	must(t, err)
	defer response.Body.Close()
	return numberAfter(t, "swarmlog_"+name, response.Body)
}

// numberAfter reads the line that starts with this word.
func numberAfter(t *testing.T, word string, page io.Reader) int {
	t.Helper()
	for lines := bufio.NewScanner(page); lines.Scan(); {
		if words := strings.Fields(lines.Text()); len(words) > 1 && words[0] == word {
			number, err := strconv.Atoi(words[1])
			must(t, err)
			return number
		}
	}
	t.Fatalf("no line starts with %s", word)
	panic("unreachable")
}

// createPartitionedTopic returns the HTTP status.
func (b *broker) createPartitionedTopic(t *testing.T, topic string, partitions int) int {
	t.Helper()
	url := b.adminURL + "/admin/v2/persistent/public/default/" + topic + "/partitions"
	body := strings.NewReader(strconv.Itoa(partitions))
	request, err := http.NewRequestWithContext(deadline(t), http.MethodPut, url, body)
	must(t, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	return response.StatusCode
}

func deadline(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	return ctx
}
