package strictjson

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type sample struct {
	Text   string
	On     bool
	Small  int8
	Span   time.Duration
	When   time.Time
	List   []sample
	Map    map[string][]string
	Next   *sample
	hidden int
}

func refuse(field, problem, hint string) error { return errors.New(field + "|" + problem + "|" + hint) }

func TestEncode(t *testing.T) {
	want := sample{On: true, Span: 90 * time.Minute, When: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC), List: []sample{{}, {List: []sample{}}},
		Map: map[string][]string{"b": nil, "a": {"["}}, Next: &sample{Small: -1}}
	withHidden := want
	withHidden.hidden = 1
	data, err := Encode(withHidden)
	require.NoError(t, err)
	assert.Equal(t, `{"On":true,"Span":"1h30m","When":"2030-01-02T03:04:05Z","List":[{},{"List":[]}],"Map":{"a":["["],"b":null},"Next":{"Small":-1}}`, string(data))

	var got sample
	require.NoError(t, Decode(data, &got, refuse))
	assert.Equal(t, want, got)

	_, err = Encode(struct{ F float64 }{1})
	assert.Error(t, err)
}

func TestDecodeRefuses(t *testing.T) {
	for text, want := range map[string]string{
		`{"Txt":{"a":[1,"]"]},"On":1}`:  "Txt|unknown key \"Txt\"|did you mean \"Text\"?\nOn|cannot be a number|write true or false",
		`{"List":[{},{"Small":300}]}`:   `List[1].Small|"300" is not a whole number, or is out of range|write plain digits`,
		`{"Map":{"a":[],"a":[123456]}}`: "Map[\"a\"]|is given twice|keep one\nMap[\"a\"][0]|cannot be a number|write a string, in quotes",
		`{"Span":60}`:                   `Span|cannot be a number|write a string with a unit, such as "90m"`,
		`[]`:                            `|cannot be a list|write an object, in { }`,
		`{"Text":`:                      `|not valid JSON|unexpected end of JSON input`,
	} {
		assert.EqualError(t, Decode([]byte(text), new(sample), refuse), want)
	}
	assert.ErrorContains(t, Decode([]byte(`{"hidden":1}`), new(sample), refuse), "unknown key")
}

func TestProblemsAreBounded(t *testing.T) {
	err := Decode([]byte(`{"List":[`+strings.Repeat(`{"x":1},`, 1000)+`{}]}`), new(sample), refuse)
	assert.Equal(t, maxProblems, strings.Count(err.Error(), "unknown key"))
}

func FuzzEveryStringSurvives(f *testing.F) {
	for _, seed := range []string{"", "\"\\/\b\f\n\r\t\x00\x7f", "é😀\u2028\ufffd", "\xff\xc3", "\xed\xb2\x80", `\udc80`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		want := sample{Text: text, Map: map[string][]string{text: {text}}}
		data, err := Encode(want)
		require.NoError(t, err)
		var got, standard sample
		require.NoError(t, Decode(data, &got, refuse))
		require.Equal(t, want, got)
		require.NoError(t, json.Unmarshal(data, &standard))
		if utf8.ValidString(text) {
			require.Equal(t, want, standard)
		}
	})
}

func FuzzDecodeAgreesWithTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{` { "text" : "\ud83d\ude00\ud83d\u0041\/" , "ON" : false } `, `{"List":[{"Small":-0},null],"Next":{}}`, "null", "1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var got, want sample
		lower := strings.ToLower(text)
		if Decode([]byte(text), &got, refuse) != nil || !utf8.ValidString(text) || strings.Contains(lower, `\udc`) || json.Unmarshal([]byte(text), &want) != nil {
			return
		}
		require.Equal(t, want, got)
	})
}

func TestStoredDataMayHaveUnknownKeysAndNothingElseWrong(t *testing.T) {
	var got sample
	require.NoError(t, DecodeStored([]byte(`{"Later":{"a":[1.5,"}"]},"Next":{"Later":null,"On":true},"Text":"t"}`), &got))
	assert.Equal(t, sample{Text: "t", Next: &sample{On: true}}, got)
	assert.EqualError(t, DecodeStored([]byte(`{"On":1}`), &got), "On: cannot be a number")
	assert.EqualError(t, DecodeStored([]byte(`{"On"`), &got), "not valid JSON")
}
