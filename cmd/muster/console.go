package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/term"
)

// A console lets a job's output, muster's notes and, on a terminal, one line that is redrawn share the screen.
type console struct {
	stdout, stderr io.Writer
	width          func() int // of the terminal; nil if standard error is none

	mu      sync.Mutex
	live    string // the line to keep at the bottom
	drawn   int    // how much of it is on the screen
	midLine bool   // the job has left a line unfinished
}

func newConsole(stdout, stderr io.Writer) *console {
	c := &console{stdout: stdout, stderr: stderr}
	if fd, ok := terminal(stderr); ok {
		c.width = func() int { return terminalWidth(fd) }
	}
	return c
}

func terminalWidth(fd int) int {
	if width, _, err := term.GetSize(fd); err == nil && width > 0 {
		return width
	}
	return 80
}

func terminal(w io.Writer) (fd int, ok bool) {
	if f, isFile := w.(*os.File); isFile {
		return int(f.Fd()), term.IsTerminal(int(f.Fd()))
	}
	return 0, false
}

// notef writes a line of muster's own.
func (c *console) notef(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.erase()
	if c.midLine {
		fmt.Fprintln(c.stderr)
		c.midLine = false
	}
	fmt.Fprintln(c.stderr, "muster: "+printable(fmt.Sprintf(format, args...)))
	c.draw()
}

// endEcho takes account of the "^C" that a terminal has printed.
func (c *console) endEcho() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drawn, c.midLine = 0, c.midLine || c.width != nil
}

func (c *console) setLive(line string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.live = line; line == "" {
		c.erase()
	}
	c.draw()
}

// draw and erase use no escape codes, which not every console has.
func (c *console) draw() {
	if c.width == nil || c.live == "" || c.midLine {
		return
	}
	line := shorten(c.live, c.width()-1)
	length := utf8.RuneCountInString(line)
	fmt.Fprint(c.stderr, "\r"+line+strings.Repeat(" ", max(min(c.drawn, c.width()-1)-length, 0)))
	c.drawn = length
}

func (c *console) erase() {
	if c.drawn > 0 {
		fmt.Fprint(c.stderr, "\r"+strings.Repeat(" ", min(c.drawn, c.width()-1))+"\r")
		c.drawn = 0
	}
}

// stream returns where the job's standard output or error goes.
func (c *console) stream(stderr bool) io.Writer {
	if stderr {
		return consoleStream{c, c.stderr, true}
	}
	_, onScreen := terminal(c.stdout)
	return consoleStream{c, c.stdout, onScreen}
}

type consoleStream struct {
	*console
	to          io.Writer
	besideNotes bool
}

func (s consoleStream) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.besideNotes {
		s.erase()
	}
	n, err := s.to.Write(p)
	if s.besideNotes && n > 0 {
		s.midLine = p[n-1] != '\n'
		s.draw()
	}
	return n, err
}
