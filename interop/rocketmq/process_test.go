package main

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/rlog"
)

const patience = 15 * time.Second

// TestMain doubles as the mock, so that tests have a process to kill without building one.
func TestMain(m *testing.M) {
	if os.Getenv("BE_THE_MOCK") != "" {
		main()
	}
	// The client's offset files are for broadcasting only, which no test uses.
	logs, err := os.MkdirTemp("", "rocketmq-client")
	if err == nil {
		err = rlog.SetOutputPath(filepath.Join(logs, "client.log"))
	}
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(logs)
	m.Run()
}

type mock struct {
	nameServer, broker, data string
	extra                    []string
	process                  *exec.Cmd
}

func startMock(t *testing.T, extra ...string) *mock {
	m := &mock{data: t.TempDir(), extra: extra}
	var listeners []net.Listener
	for _, address := range []*string{&m.nameServer, &m.broker} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		listeners, *address = append(listeners, listener), listener.Addr().String()
	}
	for _, listener := range listeners {
		listener.Close()
	}
	m.start(t)
	return m
}

func (m *mock) start(t *testing.T) {
	arguments := []string{"--name-server", m.nameServer, "--broker", m.broker, "--data", m.data}
	m.process = exec.Command(os.Args[0], append(arguments, m.extra...)...)
	m.process.Env, m.process.Stderr = append(os.Environ(), "BE_THE_MOCK=1"), os.Stderr
	must(t, m.process.Start())
	t.Cleanup(m.kill)
	eventually(t, "the name server listens", func() bool {
		socket, err := net.Dial("tcp", m.nameServer)
		return err == nil && socket.Close() == nil
	})
}

func (m *mock) kill() {
	m.process.Process.Kill()
	m.process.Wait()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func TestOnlyLoopbackAddressesAreTaken(t *testing.T) {
	for _, text := range []string{"0.0.0.0:9876", ":9876", "[::]:9876", "192.0.2.1:9876", "localhost:9876", "127.0.0.1:0", ""} {
		if _, err := loopback("--broker", text); err == nil {
			t.Errorf("%q was taken", text)
		}
	}
}
