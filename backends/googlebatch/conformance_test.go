package googlebatch_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"google.golang.org/api/option"
	"google.golang.org/grpc"

	"github.com/muster/muster/backends/googlebatch"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/executor/executortest"
	"github.com/muster/muster/internal/testing/batchtest"
	"github.com/muster/muster/internal/testing/testtool"
)

func suite(open func(executor.Site) (executor.Executor, error)) executortest.Suite {
	return executortest.Suite{
		Open: open,
		Require: executor.Capabilities{
			MultiNode: true, Ranks: true, EachRank: true, Tasks: true, Resume: true, Grace: true,
		},
		LineLogs: true, NoTaskCancel: true, PlanShowsEnv: true,
	}
}

func TestConformance(t *testing.T) {
	needProcesses(t)
	server := batchtest.Start(t, batchtest.Config{EmptyPages: true, DeleteDelay: 100 * time.Millisecond})
	s := suite(func(site executor.Site) (executor.Executor, error) {
		conn := server.Dial()
		ex, err := googlebatch.New(googlebatch.Options{
			Site: site, Project: batchtest.Project, Region: region, Poll: poll, LogReads: logReads,
			ClientOptions: []option.ClientOption{option.WithGRPCConn(conn)},
		})
		return connected{ex, conn}, err
	})
	s.LifeCycleOnly = !testtool.Long() // The next test has the other tier.
	executortest.Conformance(t, s)
}

func TestConformanceWithAWorkBucket(t *testing.T) {
	needProcesses(t)
	testtool.Dear(t)
	batchtest.NeedMounts(t)
	server := batchtest.Start(t, batchtest.Config{DeleteDelay: 100 * time.Millisecond})
	storage := server.Storage(workBucket)
	s := suite(func(site executor.Site) (executor.Executor, error) {
		conn := server.Dial()
		ex, err := googlebatch.New(googlebatch.Options{
			Site: site, Project: batchtest.Project, Region: region, Poll: poll, LogReads: logReads, WorkBucket: workBucket,
			ClientOptions: []option.ClientOption{option.WithGRPCConn(conn)}, StorageClientOptions: storage.ClientOptions(),
		})
		return connected{ex, conn}, err
	})
	s.Require.Files, s.LineLogs = true, false
	executortest.Conformance(t, s)
}

// connected closes the test's connection too, which an executor that made no call has never taken over.
type connected struct {
	executor.Executor
	conn *grpc.ClientConn
}

func (c connected) Close() error {
	defer c.conn.Close()
	return c.Executor.Close()
}

// TestRealProject costs money: it starts some 200 small VMs.
func TestRealProject(t *testing.T) {
	project, region, ok := strings.Cut(os.Getenv("MUSTER_TEST_GOOGLEBATCH"), "/")
	if !ok {
		t.Skip("set MUSTER_TEST_GOOGLEBATCH=PROJECT/REGION to run the conformance suite on the real service")
	}
	s := suite(func(site executor.Site) (executor.Executor, error) {
		return googlebatch.New(googlebatch.Options{Site: site, Project: project, Region: region})
	})
	s.NoSharedFiles, s.Parallel, s.Timeout = true, 4, 45*time.Minute
	executortest.Conformance(t, s)
}
