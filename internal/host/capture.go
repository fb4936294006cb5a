package host

import (
	"bytes"
	"errors"
	"os"
	"time"
)

// capture collects what a program prints. Package exec would drop what it has not read when its patience ends, and on a
// busy machine that can be all of it.
type capture struct {
	in, out *os.File
	text    chan string
}

func newCapture() (*capture, error) {
	out, in, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	c := &capture{in: in, out: out, text: make(chan string, 1)}
	go c.read()
	return c, nil
}

func (c *capture) read() {
	var text bytes.Buffer
	if _, err := text.ReadFrom(c.out); errors.Is(err, os.ErrDeadlineExceeded) {
		// The time may have run out before this goroutine had its turn.
		_ = c.out.SetReadDeadline(time.Now().Add(pipeGrace / 4))
		_, _ = text.ReadFrom(c.out)
	}
	c.text <- text.String()
}

// finish follows the program's end. It waits until that time for a child which still holds the pipe.
func (c *capture) finish(until time.Time) string {
	defer c.out.Close()
	c.in.Close()
	_ = c.out.SetReadDeadline(until)
	return <-c.text
}
