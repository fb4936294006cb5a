package sshlab

import (
	"io"
	"net"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// network accepts connections and hands each to an sshd of its own, as inetd would. So no daemon can outlive the test,
// and the test can count and cut connections.
type network struct {
	listener net.Listener
	accepted atomic.Int64
	refusing atomic.Bool

	mu   sync.Mutex
	open map[net.Conn]bool
}

func listen(t testing.TB, sshd string, args ...string) *network {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	n := &network{listener: listener, open: map[net.Conn]bool{}}
	var accepting, serving sync.WaitGroup
	accepting.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			n.accepted.Add(1)
			if n.refusing.Load() {
				conn.Close()
				continue
			}
			n.track(conn, true)
			serving.Go(func() {
				defer n.track(conn, false)
				serve(conn, sshd, args)
			})
		}
	})
	t.Cleanup(func() {
		listener.Close()
		accepting.Wait()
		n.Drop()
		serving.Wait()
	})
	return n
}

func serve(conn net.Conn, sshd string, args []string) {
	defer conn.Close()
	cmd := exec.Command(sshd, args...)
	cmd.Stdout = conn
	cmd.WaitDelay = 5 * time.Second
	in, err := cmd.StdinPipe()
	if err != nil || cmd.Start() != nil {
		return
	}
	go func() {
		_, _ = io.Copy(in, conn) // until either side closes
		in.Close()
	}()
	_ = cmd.Wait() // the client reports whatever went wrong
}

func (n *network) track(conn net.Conn, open bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if open {
		n.open[conn] = true
	} else {
		delete(n.open, conn)
	}
}

// Connections is how many there have been.
func (n *network) Connections() int { return int(n.accepted.Load()) }

// Open is how many connections are still being served.
func (n *network) Open() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(n.open)
}

// Drop cuts every connection.
func (n *network) Drop() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for conn := range n.open {
		conn.Close()
	}
}

// Refuse says whether new connections are closed at once.
func (n *network) Refuse(refuse bool) { n.refusing.Store(refuse) }
