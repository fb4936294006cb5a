package googlebatch_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/testing/batchtest"
)

func TestLegalLabelsArriveUnchanged(t *testing.T) {
	l := newLab(t, batchtest.Config{})
	job := keyed("k")
	job.Labels = map[string]string{"run": "0f8fad5b-d9cb-469f-a165-70867728950e", "empty": "", "größe": "日本"}
	plan, rendered := l.plan(job)
	require.Subset(t, rendered.GetLabels(), job.Labels)
	require.Subset(t, rendered.GetAllocationPolicy().GetLabels(), job.Labels, "these reach the bill")
	require.NotContains(t, notesOf(plan), "label")
}

func TestOtherLabelsAreMadeLegalAndKept(t *testing.T) {
	l := newLab(t, fated(stuck))
	job := keyed("k")
	job.Name, job.Labels = "Plate #12", map[string]string{
		"Team": "A", "team": "b", "TEAM": "c", "9lives": "x", "goog-x": "y", "muster_id": "not an ID",
		`q" OR labels.x="`: `" OR "`, strings.Repeat("é", 80): strings.Repeat("É", 80),
	}
	plan, rendered := l.plan(job)
	require.Len(t, rendered.GetLabels(), len(job.Labels)+3, "no two collide")
	require.Equal(t, "plate__12", rendered.GetLabels()["muster_name"])
	require.Contains(t, notesOf(plan), `label "Team" appears in Google Cloud as team_`)

	for i := range 100 {
		job.Labels[fmt.Sprint("more", i)] = "x"
	}
	plan, _ = l.plan(job)
	require.Contains(t, notesOf(plan), "over Google's limit")
	id := l.submit(job)
	l.submit(keyed("other"))

	elsewhere := l.reopened()
	for key, value := range map[string]string{`q" OR labels.x="`: `" OR "`, "more99": "x", "Team": "A"} {
		found := elsewhere.list(executor.Filter{Labels: map[string]string{key: value}})
		require.Len(t, found, 1)
		require.Equal(t, id, found[0].ID)
		require.Equal(t, job.Labels, found[0].Labels)
		require.Equal(t, job.Name, found[0].Name)
	}
	require.Empty(t, elsewhere.list(executor.Filter{Labels: map[string]string{"Team": "a"}}))
}

func TestAnyTextMakesLegalLabels(t *testing.T) {
	l := newLab(t, batchtest.Config{})
	random := rand.New(rand.NewPCG(23, 23))
	text := func() string {
		runes := make([]rune, 1+random.IntN(70))
		for i := range runes {
			runes[i] = 1 + random.Int32N([]int32{0x7f, 0x600, 0x2ffff}[random.IntN(3)])
		}
		return string(runes)
	}
	for range 30 {
		job := keyed(text())
		job.Name, job.Labels = text(), map[string]string{}
		for range 20 {
			job.Labels[text()] = text()
		}
		l.plan(job)
	}
}
