package record

import (
	"encoding/json"
	"errors"
	"os"
)

// Journal adds events to the record of one job. It holds no file open, and is not safe for concurrent use.
type Journal struct {
	path      string
	offset    int64
	unwritten []byte
	commit    *commit
}

// Add keeps the event for the next Flush.
func (j *Journal) Add(e Event) {
	line, _ := json.Marshal(e) // nothing in an Event can fail to encode
	j.unwritten = append(append(j.unwritten, line...), '\n')
}

// Flush writes the events that were added. If it fails, the next call writes the same bytes to the same place.
func (j *Journal) Flush() error {
	if len(j.unwritten) == 0 {
		return nil
	}
	f, err := os.OpenFile(j.path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(j.unwritten, j.offset)
	if err = errors.Join(err, f.Close()); err == nil {
		j.offset += int64(len(j.unwritten))
		j.unwritten = nil
	}
	return err
}
