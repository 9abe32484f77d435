//go:build cluster

package cluster

import (
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/sightline-runtime/sightline/internal/lab/clamd"
	lab "github.com/sightline-runtime/sightline/internal/lab/cluster"
)

const mirrorAddress = lab.Gateway + ":8098"

// mirror serves signatures to freshclam. It refuses each client once, and then keeps it waiting until
// there are some, so that the test need not sit out a backoff.
type mirror struct {
	published chan struct{}

	mu       sync.Mutex
	refused  map[string]bool
	database []byte
}

func (s *site) startMirror(t *testing.T) *mirror {
	m := &mirror{published: make(chan struct{}), refused: map[string]bool{}}
	listener, err := s.Listen(mirrorAddress)
	must(t, err)
	server := httptest.NewUnstartedServer(m)
	must(t, server.Listener.Close())
	server.Listener = listener
	server.Start()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return m
}

func (m *mirror) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	client, _, _ := net.SplitHostPort(r.RemoteAddr)
	m.mu.Lock()
	again := m.refused[client]
	m.refused[client] = true
	m.mu.Unlock()
	if !again {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	select {
	case <-m.published:
	case <-r.Context().Done():
		return
	}
	m.mu.Lock()
	database := m.database
	m.mu.Unlock()
	_, _ = w.Write(database) // freshclam tries again
}

// publish replaces the signatures. Each matches the files that hold its text.
func (m *mirror) publish(t *testing.T, built time.Time, signatures map[string]string) {
	database, err := clamd.Database(built, signatures)
	must(t, err)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.database == nil {
		close(m.published)
	}
	m.database = database
}
