package executor

import (
	"github.com/muster/muster/internal/refusal"
	"github.com/muster/muster/internal/strictjson"
)

// MarshalJSON writes the fields that are not zero. Bytes that are not UTF-8 become the escapes \udc80 to \udcff.
func (j Job) MarshalJSON() ([]byte, error) { return strictjson.Encode(j) }

// UnmarshalJSON reports every unknown key and unreadable value as a *resources.Error. It does not validate.
func (j *Job) UnmarshalJSON(data []byte) error {
	return strictjson.Decode(data, j, refusal.Invalid)
}
