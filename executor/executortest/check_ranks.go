package executortest

import (
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/executor"
)

// rankChecks cover jobs of two ranks, on one node and on two.
var rankChecks = slices.Concat(
	spread{name: "Ranks", nodes: 1, ranks: 2, uses: useRanks, layout: "nodes=1 hosts=2 distinct=1"}.checks(),
	spread{name: "Nodes", nodes: 2, ranks: 1, uses: useMultiNode, layout: "nodes=2 hosts=2 distinct=2"}.checks(),
)

// spread is one way to lay out two ranks.
type spread struct {
	name         string
	nodes, ranks int
	uses         feature
	layout       string // as rank.sh prints it
}

func (s spread) checks() []check {
	each := []feature{s.uses, useEachRank}
	return []check{
		{s.name + "/OneCopy", []feature{s.uses}, s.checkOneCopy},
		{s.name + "/EachRank", each, s.checkEachRank},
		{s.name + "/OneFails", each, s.checkOneFails},
		{s.name + "/Cancel", each, s.checkCancel},
		{s.name + "/SetupAndText", append(slices.Clone(each), useSetup), s.checkSetupAndText},
		{s.name + "/SetupFails", append(slices.Clone(each), useSetup), s.checkSetupFails},
	}
}

func (s spread) over(job executor.Job) executor.Job {
	job.Resources.Nodes, job.Resources.Ranks, job.EachRank = s.nodes, s.ranks, true
	return job
}

func lines(output string) []string { return strings.Split(strings.TrimSuffix(output, "\n"), "\n") }

func (s spread) checkOneCopy(c *checkContext) {
	job := s.over(c.scripted("rank", nil))
	job.EachRank = false
	printed := lines(c.output(job))
	equal(c, "copies that ran", len(printed), 1)
	c.contains("output", printed[0], s.layout)
}

func (s spread) checkEachRank(c *checkContext) {
	sameSet(c, "output", lines(c.output(s.over(c.scripted("rank", nil)))), "rank=0 "+s.layout, "rank=1 "+s.layout)
}

func (s spread) checkOneFails(c *checkContext) {
	c.exits(c.submit(s.over(c.shell(`[ "$MUSTER_RANK" = 0 ] || exit 6; sleep 3600`))), 6)
	c.noProcesses()
}

func (s spread) checkCancel(c *checkContext) {
	id := c.submit(s.over(c.acting(holding)))
	c.follow(id, "ready\nready\n")
	c.cancel(id)
	c.ends(id, executor.Canceled, "")
	c.noProcesses()
}

// checkSetupAndText has each rank compare, since the ranks' output may interleave.
func (s spread) checkSetupAndText(c *checkContext) {
	c = c.withSetup(exportingSetup)
	text := strings.Join(hostileTexts, "")
	job := s.over(c.shell(`echo "$FROM_SETUP"; [ "$1" = "$TEXT" ] && [ "$(printf %s "$1" | wc -c)" -eq "$2" ]`, text, strconv.Itoa(len(text))))
	job.Env["TEXT"] = text
	equal(c, "output", c.output(job), "it's set\nit's set\n")
}

func (s spread) checkSetupFails(c *checkContext) {
	c = c.withSetup(failingSetup)
	c.failsInSetup(c.submit(s.over(c.acting(act{out: "ran"}))))
}
