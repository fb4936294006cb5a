package slurm

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/internal/cluster"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/resources"
)

const header = "JOBID|STATE|EXIT_CODE|RESTART_COUNT|END_TIME|PARTITION|SUBMIT_TIME|NODELIST|START_TIME|REASON|=|COMMAND|=|NAME|\n"

func queueRow(t *testing.T, state, exit, reason string) cluster.Row {
	t.Helper()
	rows, err := readQueue(host.Output{Stdout: header + "7|" + state + "|" + exit + "|0|N/A|cpu|N/A||N/A|" + reason + "|=||=|tag|\n"}, "")
	require.NoError(t, err)
	require.Len(t, rows, 1)
	return rows[0]
}

// Up to 22.05 squeue prints the raw wait status, and from 23.02 "code:signal", or nothing if there is none.
func TestEndsReadAlikeInEveryRelease(t *testing.T) {
	for _, c := range []struct {
		state, old, recent string
		want               cluster.Row
	}{
		{"COMPLETED", "0", "0:0", cluster.Row{}},
		{"FAILED", "768", "3:0", cluster.Row{ExitCode: 3}},
		{"FAILED", "35072", "137:0", cluster.Row{ExitCode: 137}},
		{"FAILED", "9", "0:9", cluster.Row{ExitCode: 137, Signaled: true}},
		{"FAILED", "139", "0:11", cluster.Row{ExitCode: 139, Signaled: true}}, // with a core dump
		{"FAILED", "0", "0:0", cluster.Row{ExitCode: -1}},
		{"FAILED", "4021", "0:53", cluster.Row{ExitCode: -1, Cause: executor.NotStarted}},
		{"CANCELLED", "15", "0:15", cluster.Row{ExitCode: 143, Signaled: true, Canceled: true}},
		{"CANCELLED", "-2", "", cluster.Row{ExitCode: -1, Canceled: true}},
		{"CANCELLED", "0", "0:0", cluster.Row{ExitCode: -1, Canceled: true}},
		{"TIMEOUT", "0", "0:0", cluster.Row{ExitCode: -1, Cause: executor.TimedOut}},
		{"DEADLINE", "256", "1:0", cluster.Row{ExitCode: -1, Cause: executor.TimedOut}},
		{"OUT_OF_MEMORY", "253", "0:125", cluster.Row{ExitCode: -1, Cause: executor.OutOfMemory}},
		{"PREEMPTED", "0", "0:0", cluster.Row{ExitCode: -1, Cause: executor.Preempted}},
		{"NODE_FAIL", "0", "0:0", cluster.Row{ExitCode: -1, Cause: executor.NodeFailure}},
		{"NODE_FAIL", "1", "0:1", cluster.Row{ExitCode: -1, Cause: executor.NodeFailure}},
		{"BOOT_FAIL", "1", "0:1", cluster.Row{ExitCode: -1, Cause: executor.NodeFailure}},
		{"DEADLINE", "1", "0:1", cluster.Row{ExitCode: -1, Cause: executor.TimedOut}},
		{"CANCELLED", "1", "0:1", cluster.Row{ExitCode: -1, Canceled: true}},
		{"BOOT_FAIL", "256", "1:0", cluster.Row{ExitCode: -1, Cause: executor.NodeFailure}},
	} {
		for _, exit := range []string{c.old, c.recent} {
			row := queueRow(t, c.state, exit, "None")
			assert.Equal(t, cluster.Ended, row.Phase)
			assert.Contains(t, row.Message, c.state)
			got := cluster.Row{ExitCode: row.ExitCode, Signaled: row.Signaled, Canceled: row.Canceled, Cause: row.Cause}
			assert.Equal(t, c.want, got, "%s %q", c.state, exit)
		}
	}
}

func TestControllersMarkIsNoHangup(t *testing.T) {
	for reason, want := range map[string]cluster.Row{
		"JobLaunchFailure":       {ExitCode: 129, Signaled: true},
		"RaisedSignal:1(Hangup)": {ExitCode: 129, Signaled: true},
		"BadConstraints":         {ExitCode: -1, Cause: executor.NotStarted},
		"SystemFailure":          {ExitCode: -1, Cause: executor.NotStarted},
	} {
		row := queueRow(t, "FAILED", "0:1", reason)
		assert.Equal(t, want, cluster.Row{ExitCode: row.ExitCode, Signaled: row.Signaled, Cause: row.Cause}, reason)
	}
	for accounts, want := range map[string]int{
		"7|FAILED|0:1|9||cpu|Unknown|None assigned|tag\n":                                                           -1,
		"7|FAILED|0:1|9||cpu|Unknown|None assigned|tag\n7.batch|CANCELLED|0:1|9|||Unknown|None assigned|batch\n":    129,
		"7|NODE_FAIL|0:1|9||cpu|Unknown|None assigned|tag\n7.batch|CANCELLED|0:1|9|||Unknown|None assigned|batch\n": -1,
	} {
		assert.Equal(t, want, readHistory(accounts, "")[0].ExitCode, accounts)
	}
}

func TestLiveStates(t *testing.T) {
	for phase, states := range map[cluster.Phase][]string{
		cluster.Running: {"RUNNING", "SUSPENDED", "STOPPED", "RESIZING", "SIGNALING", "STAGE_OUT", "COMPLETING"},
		cluster.Waiting: {"PENDING", "CONFIGURING", "REQUEUED", "REQUEUE_FED", "EXPEDITING", "REVOKED", "REQUEUE_HOLD",
			"RESV_DEL_HOLD", "SPECIAL_EXIT", "NOT_YET_INVENTED"},
	} {
		for _, state := range states {
			row := queueRow(t, state, "0", "None")
			assert.Equal(t, phase, row.Phase, state)
			assert.Equal(t, phase == cluster.Waiting, row.Cause != "", state)
			assert.Equal(t, -1, row.ExitCode, state)
		}
	}
}

func TestWaitingReasons(t *testing.T) {
	for cause, reasons := range map[executor.Cause][]string{
		executor.Queued: {"Priority", "Resources", "BeginTime", "JobArrayTaskLimit", "Licenses", "Reservation", "Prolog", "a|b"},
		executor.Held: {"JobHeldUser", "JobHeldAdmin", "JobHoldMaxRequeue", "launch failed requeued held",
			"job requeued in held state", "user_env_retrieval_failed_requeued_held", "launch failure limit exceeded requeued held",
			"ReservationInvalid", "Reservation maint is invalid", "Reservation maint was deleted"},
		executor.Upstream: {"Dependency", "DependencyNeverSatisfied"},
		executor.Capacity: {"ReqNodeNotAvail, UnavailableNodes:g[1-2]", "ReqNodeNotAvail, Reserved for maintenance",
			"PartitionDown", "PartitionInactive", "PartitionConfig", "BadConstraints", "Constraints", "MaxPoweredUpNodes",
			"Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority partitions"},
		executor.Quota: {"QOSMaxJobsPerUserLimit", "QOSGrpGRES", "AssocGrpCPUMinutesLimit", "AssociationJobLimit",
			"MaxJobsPerAccount", "MaxMemPerLimit", "PartitionTimeLimit", "PartitionNodeLimit", "AccountNotAllowed", "InvalidQOS",
			"uid 7 not in group permitted to use this partition (gpu). groups allowed: staff"},
	} {
		for _, reason := range reasons {
			row := queueRow(t, "PENDING", "0", reason)
			assert.Equal(t, cause, row.Cause, reason)
			assert.Equal(t, reason, row.Message)
		}
	}
}

func TestQueueAmongOtherText(t *testing.T) {
	rows, err := readQueue(host.Output{Stderr: "squeue: error: Ignoring obsolete FastSchedule=1 option.\n", Stdout: "Balance: 12 | 34\nCLUSTER: alpha\n" + header +
		"16|PENDING|0|0|N/A|cpu|1798172800|c[1-2]|1798172900|JobHeldUser|=|/two\nlines/0.job|=|a|b|=|c\nd|\n" +
		"18+1|RUNNING|0|0|1798183683|cpu|N/A||N/A|None|=||=|heterogeneous|\n" +
		"23_1|FAILED|256|0|1798172883|gpu|N/A||N/A|NonZeroExitCode|=||=|tag|\r\n" +
		"23_[4-99%2]|PENDING|0|2|N/A|gpu|N/A||N/A|None|=||=|tag|\n"}, "alpha")
	require.NoError(t, err)
	assert.Equal(t, []cluster.Row{
		{ID: "16;alpha", SubmissionID: "16;alpha", Element: -1, Name: "a|b|=|c", Origin: "/two\nlines/0.job", Queue: "cpu",
			Submitted: time.Unix(1798172800, 0), Nodes: "c[1-2];alpha", Cause: executor.Held, Message: "JobHeldUser", ExitCode: -1,
			ExpectedStart: time.Unix(1798172900, 0)},
		{ID: "23_1;alpha", SubmissionID: "23;alpha", Element: 1, Name: "tag", Queue: "gpu", Phase: cluster.Ended, Message: "FAILED",
			ExitCode: 1, Ended: time.Unix(1798172883, 0)},
		{ID: "23_[4-99%2];alpha", SubmissionID: "23;alpha", Element: -1, Name: "tag", Queue: "gpu", Cause: executor.Queued,
			Restarted: true, ExitCode: -1},
	}, rows)
}

func TestOnlyAWholeAnswerIsAQueue(t *testing.T) {
	rows, err := readQueue(host.Output{Stdout: header}, "")
	require.NoError(t, err)
	assert.Empty(t, rows)
	for _, out := range []host.Output{
		{},
		{Stdout: "Slurm is down for maintenance\n"},
		{Stdout: header, ExitCode: 137},
		{Stdout: header, Stderr: "squeue: error: Invalid job format specification: RestartCnt\n"},
		{Stdout: header, Stderr: "slurm_load_jobs error: Socket timed out on send/recv operation\n"},
	} {
		_, err := readQueue(out, "")
		assert.ErrorIs(t, err, executor.ErrUnavailable, "%+v", out)
	}
}

func TestHistory(t *testing.T) {
	ended := time.Unix(1798172886, 0)
	assert.Equal(t, []cluster.Row{
		{ID: "9", SubmissionID: "9", Element: -1, Name: "old", Origin: "sbatch --job-name=old /a|b\n/0.job", Queue: "cpu", Phase: cluster.Ended, Message: "COMPLETED", Ended: ended, PeakMemory: 4096},
		{ID: "9", SubmissionID: "9", Element: -1, Name: "tag", Queue: "cpu", Phase: cluster.Ended, Message: "CANCELLED by 1234", Ended: ended,
			Canceled: true, ExitCode: 143, Signaled: true, PeakMemory: 2 * resources.MiB},
		{ID: "10", SubmissionID: "10", Element: -1, Name: "again", Queue: "cpu", Cause: executor.Queued, Restarted: true, ExitCode: -1},
		{ID: "11", SubmissionID: "11", Element: -1, Name: "lost", Queue: "cpu", Phase: cluster.Ended, Message: "CANCELLED", Ended: ended, ExitCode: -1},
		{ID: "12_[0-3]", SubmissionID: "12", Element: -1, Name: "array", Queue: "cpu", Phase: cluster.Ended, Message: "CANCELLED", Ended: ended,
			Canceled: true, ExitCode: -1},
	}, readHistory(`A banner
9|COMPLETED|0:0|1798172886||cpu|Unknown|None assigned|old|sbatch --job-name=old /a|b
/0.job
9.batch|COMPLETED|0:0|1798172886|4096||Unknown|None assigned|batch
9|CANCELLED by 1234|0:0|1798172886||cpu|Unknown|None assigned|tag
9.batch|CANCELLED|0:15|1798172886|1024K||Unknown|None assigned|batch
9.0|CANCELLED|0:9|1798172886|2048K||Unknown|None assigned|step
10|REQUEUED|0:0|1798172886||cpu|Unknown|None assigned|again
10|PENDING|0:0|Unknown||cpu|Unknown|None assigned|again
11|CANCELLED|0:0|1798172886||cpu|Unknown|None assigned|lost
12_[0-3]|CANCELLED|0:0|1798172886||cpu|Unknown|None assigned|array
`, ""))
}

func TestExplain(t *testing.T) {
	const farewell = "slurmstepd-c1: error: *** JOB 91 ON c1 CANCELLED AT 2026-12-25T04:34:47"
	for log, cause := range map[string]executor.Cause{
		farewell + " ***":                                                                            "",
		farewell + " DUE to SIGNAL Terminated ***":                                                   "",
		farewell + " DUE TO TIME LIMIT ***":                                                          executor.TimedOut,
		farewell + " DUE TO PREEMPTION ***":                                                          executor.Preempted,
		farewell + " DUE TO JOB REQUEUE ***":                                                         executor.Preempted,
		farewell + " DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS ***":                         executor.NodeFailure,
		"slurmstepd: error: Detected 1 oom-kill event(s) in StepId=7.batch.":                         executor.OutOfMemory,
		"[2026-12-25T04:34:47.001] error: Detected 2 oom_kill events in StepId=7.batch.":             executor.OutOfMemory,
		"slurmstepd: error: StepId=7.batch exceeded memory limit (9 > 8), being killed\n" + farewell: executor.OutOfMemory,
	} {
		row, ok := new(dialect).Explain("Terminated\n" + log + "\n")
		require.True(t, ok, log)
		assert.Equal(t, cause, row.Cause, log)
		assert.Equal(t, cause == "", row.Canceled, log)
		assert.Contains(t, log, row.Message)
	}
	_, ok := new(dialect).Explain("slurmstepd: error: *** STEP 7.0 ON c1 CANCELLED AT 2026-12-25T04:34:47 ***\n")
	assert.False(t, ok, "a step's end is not its job's")
}

func FuzzReaders(f *testing.F) {
	f.Add(header + "23_1|FAILED|256|0|1798172883|gpu|N/A||N/A|NonZeroExitCode|=||=|tag|\n")
	f.Add("9|COMPLETED|0:0|1||cpu|1|c1|old|sbatch x\n9.batch|COMPLETED|0:0|1|4K||1|c1|batch\n")
	f.Add("PartitionName=p TotalNodes=1\ng1|p|8|32000|0|gpu:a:4(S:0,1),no_consume|x,y|\n")
	f.Fuzz(func(t *testing.T, text string) {
		rows, _ := readQueue(host.Output{Stdout: text}, "")
		for _, row := range append(rows, readHistory(text, "")...) {
			assert.Regexp(t, `^\d+$`, row.SubmissionID)
			assert.True(t, row.ExitCode != 0 || row.Phase == cluster.Ended && row.Cause == "" && !row.Canceled, "%+v", row)
		}
		a := accounts{enforced: []string{"limits"}}
		a.readQOS(text)
		a.readAssociations(text, readSettings(text, "ClusterName="), "", "")
		survey{config: readConfig(text), partitions: readSettings(text, "PartitionName="), nodes: readNodes(text), accounts: a}.inventory()
	})
}
