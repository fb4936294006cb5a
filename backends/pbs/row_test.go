package pbs

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/internal/cluster"
	"github.com/muster/muster/resources"
)

// recordedRows returns what each full listing of a recording says, in order. Most of OpenPBS's were made in JSON,
// which has the attributes of the text form.
func recordedRows(t *testing.T, d Dialect, name string) (rows []cluster.Row) {
	t.Helper()
	prefix := map[Dialect]string{Torque: "qstat -f -x", Pro: "qstat -x -f"}[d]
	for _, out := range allRecorded(t, d, name, prefix) {
		var jobs []entry
		switch {
		case d == Torque:
			var err error
			jobs, err = readXML(out.Stdout, "Job_Id")
			require.NoError(t, err)
		case strings.HasPrefix(out.Stdout, "{"):
			jobs = entriesOfJSON(t, out.Stdout)
		default:
			jobs = readText(out.Stdout, jobHeading)
		}
		rows = append(rows, rowsOf(d, jobs)...)
	}
	return rows
}

func entriesOfJSON(t *testing.T, text string) (jobs []entry) {
	t.Helper()
	var doc struct{ Jobs map[string]map[string]any }
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	require.NoError(t, decoder.Decode(&doc))
	for _, id := range slices.Sorted(maps.Keys(doc.Jobs)) {
		e := entry{id, map[string]string{}}
		for name, value := range doc.Jobs[id] {
			e.attrs[name] = fmt.Sprint(value)
			members, _ := value.(map[string]any)
			for member, value := range members {
				e.attrs[name+"."+member] = fmt.Sprint(value)
			}
		}
		jobs = append(jobs, e)
	}
	return jobs
}

func gist(r cluster.Row) string {
	words := []string{[]string{"waiting", "running", "ended"}[r.Phase], string(r.Cause)}
	if r.ExitCode >= 0 {
		words = append(words, fmt.Sprint(r.ExitCode))
	}
	for word, is := range map[string]bool{"canceled": r.Canceled, "restarted": r.Restarted, "signaled": r.Signaled} {
		if is {
			words = append(words, word)
		}
	}
	slices.Sort(words[2:])
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

func gists(rows []cluster.Row) string {
	var all []string
	for _, r := range rows {
		all = append(all, gist(r))
	}
	return strings.Join(all, "; ")
}

func TestReadsWhatBecameOfRealJobs(t *testing.T) {
	for name, want := range map[string]struct{ torque, pro string }{
		"done-3": {"ended 3", "ended 3"},
		"signalled": {
			"ended 137 signaled; ended 139 signaled; ended 143 signaled",
			"ended 137 signaled; ended 139 signaled; ended 143 signaled",
		},
		"deleted": {
			"ended 143 canceled signaled; ended canceled; ended 143 canceled signaled",
			"ended 143 canceled signaled; ended canceled; ended 0 canceled",
		},
		"walltime-kill": {"ended timed-out", "ended timed-out"},
		"memory-kill":   {"ended 1; ended 0; ended out-of-memory 143 signaled; ended out-of-memory", "ended out-of-memory"},
		"rerun":         {"running restarted; ended 0 restarted; ended 0", "running restarted; ended 0 restarted; ended 0"},
		"queued":        {"waiting held; waiting held", "waiting capacity; waiting capacity; waiting held; waiting held"},
		"queued-busy":   {"running; waiting queued", "running; waiting queued"},
		"nodes-offline": {"waiting queued", "waiting queued"},
		"dependency": {
			"waiting upstream; ended not-started; ended 0; ended 0",
			"waiting upstream; ended not-started; ended 0; ended 0",
		},
		"array-delete": {
			"ended 143 canceled signaled; ended canceled; ended canceled; ended canceled",
			"running; ended canceled; ended canceled; ended canceled",
		},
	} {
		assert.Equal(t, want.torque, gists(recordedRows(t, Torque, name)), "Torque: %s", name)
		assert.Equal(t, want.pro, gists(recordedRows(t, Pro, name)), "Pro: %s", name)
	}
}

func TestReadsTheElementsOfRealArrays(t *testing.T) {
	inBothDialects(t, func(t *testing.T, d Dialect) {
		rows := recordedRows(t, d, "array")
		last := rows[slices.IndexFunc(rows, func(r cluster.Row) bool { return r.Element == 0 && r.Phase == cluster.Ended }):][:4]
		assert.Equal(t, "ended 0; ended 0; ended 3; ended 0", gists(last))
		number := map[Dialect]string{Torque: "218", Pro: "167"}[d]
		for i, r := range last {
			assert.Equal(t, []any{fmt.Sprintf("%s[%d]", number, i), number + "[]", i, "arr"}, []any{r.ID, r.SubmissionID, r.Element, r.Name})
			assert.WithinDuration(t, time.Date(2026, time.December, 25, 4, 0, 0, 0, time.UTC), r.Ended, time.Hour)
		}
	})
}

func rowWith(d Dialect, attrs ...string) cluster.Row {
	row, _ := rowOf(d, entry{"1.head", settingsOf(attrs)})
	return row
}

func TestEachDialectHasItsOwnStates(t *testing.T) {
	for d, want := range map[Dialect]map[cluster.Phase]string{
		Torque: {cluster.Waiting: "QHWT" + "FXUB?", cluster.Running: "RSE", cluster.Ended: "C"},
		Pro:    {cluster.Waiting: "QHWTM" + "C?", cluster.Running: "RSUEB", cluster.Ended: "FX"},
	} {
		for phase, letters := range want {
			for _, letter := range letters {
				assert.Equal(t, phase, rowWith(d, "job_state="+string(letter)).Phase, "%s %c", d, letter)
			}
		}
	}
}

func TestCausesThatNoRecordingHas(t *testing.T) {
	for _, c := range []struct {
		d     Dialect
		attrs []string
		want  string
	}{
		{Torque, []string{"job_state=C", "exit_status=-2"}, "ended not-started"},
		{Torque, []string{"job_state=C", "exit_status=-4"}, "ended node-failure"},
		{Torque, []string{"job_state=C", "exit_status=-99"}, "ended"},
		{Torque, []string{"job_state=C", "exit_status=271", "resources_used.walltime=01:00:09", "Resource_List.walltime=01:00:00"},
			"ended timed-out 143 signaled"},
		{Torque, []string{"job_state=Q", "comment=Not Running: User has reached queue running job limit"}, "waiting quota"},
		{Pro, []string{"job_state=Q", "comment=Not Running: User has reached server running job limit."}, "waiting quota"},
		{Pro, []string{"job_state=H", "Hold_Types=s", "comment=job held, too many failed attempts to run"}, "waiting held"},
		{Pro, []string{"job_state=F", "Exit_status=-1"}, "ended not-started"},
		{Pro, []string{"job_state=F", "Exit_status=-14"}, "ended node-failure"},
		{Pro, []string{"job_state=F", "Exit_status=143", "substate=91", "comment=Job run at noon and terminated by Scheduler@head"},
			"ended preempted 143 signaled"},
		{Pro, []string{"job_state=M", "substate=92", "Exit_status=0"}, "ended 0"},
	} {
		assert.Equal(t, c.want, gist(rowWith(c.d, c.attrs...)), "%s %v", c.d, c.attrs)
	}
	assert.Equal(t, 3*resources.MiB, rowWith(Pro, "resources_used.mem=3072kb").PeakMemory)
}

func TestAnIDIsItsNumberHoweverTheServerIsSpelled(t *testing.T) {
	for text, want := range map[string]string{
		"6058223.head.example.org": "6058223 6058223 -1", "6058223.head": "6058223 6058223 -1", "6058223": "6058223 6058223 -1",
		"6058223.hea*": "6058223 6058223 -1", "7[].head@head:15001": "7[] 7[] -1", "7[12].10.0.0.1": "7[12] 7[] 12", "0.head": "0 0 -1",
		"R7.head": "  -1", "": "  -1",
	} {
		id, batch, element, _ := splitID(text)
		assert.Equal(t, want, fmt.Sprint(id, " ", batch, " ", element))
	}
	e := entry{attrs: map[string]string{"depend": `afterany:1.head\:15001@head:2[].head,beforeany:3.head,afteranyarray:4[].head`}}
	assert.Equal(t, []string{"1", "2[]", "4[]"}, parentsOf(e, "after"))
}
