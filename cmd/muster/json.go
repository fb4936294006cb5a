package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

// jsonStatus and jsonPlan are the library's types without what is empty, so that no value is null and no time is the
// year 1. They are converted, so a field that the library gains cannot be forgotten here.
type (
	jsonStatus struct {
		ID            executor.ID
		Key, Name     string            `json:",omitempty"`
		Labels        map[string]string `json:",omitempty"`
		NativeIDs     []string          `json:",omitempty"`
		Queue         string            `json:",omitempty"`
		Resources     resources.Request
		State         executor.State
		Cause         executor.Cause `json:",omitempty"`
		Message       string         `json:",omitempty"`
		Blocked       bool           `json:",omitempty"`
		ExitCode      int
		Resumes       int             `json:",omitempty"`
		Submitted     time.Time       `json:",omitzero"`
		ExpectedStart time.Time       `json:",omitzero"`
		Started       time.Time       `json:",omitzero"`
		Ended         time.Time       `json:",omitzero"`
		Nodes         []string        `json:",omitempty"`
		MachineType   string          `json:",omitempty"`
		Zone          string          `json:",omitempty"`
		GPUType       string          `json:",omitempty"`
		CPUTime       time.Duration   `json:",omitempty"`
		PeakMemory    resources.Bytes `json:",omitempty"`
		Tasks         executor.Counts `json:",omitzero"`
	}
	jsonPlan struct {
		Backend   string
		Queue     string `json:",omitempty"`
		Resources resources.Request
		Native    string
		Shell     []string `json:",omitempty"`
		Notes     []string `json:",omitempty"`

		KeepsCancelReason bool `json:",omitempty"`
	}
)

func jsonEncoder(w io.Writer, margin string) *json.Encoder {
	out := json.NewEncoder(w)
	out.SetIndent(margin, "  ")
	out.SetEscapeHTML(false)
	return out
}

func (a *app) printJSON(v any) error { return jsonEncoder(a.stdout, "").Encode(v) }

// printStatusesAsJSON prints each as it comes, since a million would take gigabytes. With only errors, it prints nothing.
func (a *app) printStatusesAsJSON(found listing) error {
	var text bytes.Buffer
	var errs []error
	out, encoder, separator := bufio.NewWriter(a.stdout), jsonEncoder(&text, "  "), "["
	for s, err := range found {
		if text.Reset(); err == nil {
			err = encoder.Encode(jsonStatus(s))
		}
		if err != nil {
			errs = append(errs, err)
			continue
		}
		if _, err := fmt.Fprintf(out, "%s\n  %s", separator, bytes.TrimSpace(text.Bytes())); err != nil {
			return err
		}
		separator = ","
	}
	switch {
	case separator == ",":
		fmt.Fprintln(out, "\n]")
	case len(errs) == 0:
		fmt.Fprintln(out, "[]")
	}
	return errors.Join(append(errs, out.Flush())...)
}
