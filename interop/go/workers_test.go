package interop

import (
	"context"
	"sync"
	"testing"
	"time"
)

// workers are goroutines that run until they are told to finish, or one of them finds a fault.
type workers struct {
	t       *testing.T
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	faults  chan error
}

func startWorkers(t *testing.T) *workers {
	ctx, cancel := context.WithCancel(t.Context())
	return &workers{t: t, ctx: ctx, cancel: cancel, faults: make(chan error, 1)}
}

func (w *workers) run(work func(context.Context) error) {
	w.running.Go(func() {
		if err := work(w.ctx); err != nil {
			select {
			case w.faults <- err:
			default: // The first fault is the one to report.
			}
		}
	})
}

func (w *workers) waitUntil(what string, done func() bool) {
	w.t.Helper()
	for timeout := time.After(patience); !done(); {
		select {
		case err := <-w.faults:
			w.t.Fatal(err)
		case <-timeout:
			w.t.Fatalf("gave up waiting for %s", what)
		case <-time.After(5 * time.Millisecond):
		}
	}
}

func (w *workers) finish() {
	w.t.Helper()
	w.cancel()
	go func() {
		w.running.Wait()
		close(w.faults)
	}()
	must(w.t, await(w.t, w.faults, "the workers to finish"))
}
