package googlebatch

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	batch "cloud.google.com/go/batch/apiv1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/api/option"

	"github.com/muster/muster/executor"
)

// The real constructor is replaced: its search for credentials would reach outside the machine.
func TestMissingCredentialsNameTheFix(t *testing.T) {
	missing, tries := errors.New("credentials: could not find default credentials"), 0
	a := &api{batch: lazyClient[*batch.Client]{
		service: batchService,
		build: func(context.Context, ...option.ClientOption) (*batch.Client, error) {
			tries++
			return nil, missing
		},
	}}
	for range 2 {
		_, err := a.getJob(t.Context(), "any")
		require.ErrorIs(t, err, missing)
		require.ErrorContains(t, err, "gcloud auth application-default login")
		require.NotErrorIs(t, err, executor.ErrUnavailable)
	}
	require.Equal(t, 2, tries, "logging in later must help")
	require.NoError(t, a.close())
}

// No client is built here: with these options it would be Google's own.
func TestComputeEngineIsAskedOnlyWhereBatchIsGoogles(t *testing.T) {
	identity := []option.ClientOption{option.WithTokenSource(nil), option.WithQuotaProject("billing")}
	own := []option.ClientOption{option.WithEndpoint("http://127.0.0.1:1")}
	for name, test := range map[string]struct {
		opts    Options
		want    []option.ClientOption
		allowed bool
	}{
		"the defaults":     {Options{}, nil, true},
		"only an identity": {Options{ClientOptions: identity}, identity, true},
		"its own options":  {Options{ClientOptions: []option.ClientOption{option.WithGRPCConn(nil)}, ComputeClientOptions: own}, own, true},
		"an endpoint":      {opts: Options{ClientOptions: append(own, identity...)}},
		"a connection":     {opts: Options{ClientOptions: []option.ClientOption{option.WithGRPCConn(nil)}}},
		"a dialer":         {opts: Options{ClientOptions: []option.ClientOption{option.WithGRPCDialOption(nil)}}},
		"a universe":       {opts: Options{ClientOptions: []option.ClientOption{option.WithUniverseDomain("example.com")}}},
		"no login":         {opts: Options{ClientOptions: []option.ClientOption{option.WithoutAuthentication()}}},
	} {
		t.Run(name, func(t *testing.T) {
			test.opts.Logger = slog.New(slog.DiscardHandler)
			s, built := newSurveyor(test.opts, catalogue{}), false
			s.api.client.build = func(_ context.Context, given ...option.ClientOption) (*restClient, error) {
				built = true
				assert.Equal(t, test.want, append([]option.ClientOption(nil), given[1:]...), "after the quiet logger")
				return nil, errors.New("no credentials")
			}
			found, err := s.survey(t.Context(), time.Now())
			require.NoError(t, err)
			require.NotEmpty(t, found.notes)
			s.explainWait(t.Context(), troubleIn("inadequate quotas [Quota: CPUS, limit: 8, usage: 8, wanted: 2.]"))
			require.Equal(t, test.allowed, built)
		})
	}
}

// A job may name a bucket although this program names none, so New's check is not enough. No client is built here either.
func TestCloudStorageIsAskedOnlyWhereBatchIsGoogles(t *testing.T) {
	own, unbuilt := []option.ClientOption{option.WithEndpoint("http://127.0.0.1:1")}, errors.New("not built")
	for name, test := range map[string]struct {
		opts Options
		want error
	}{
		"only an identity": {Options{ClientOptions: []option.ClientOption{option.WithTokenSource(nil)}}, unbuilt},
		"its own options":  {Options{ClientOptions: own, StorageClientOptions: own}, unbuilt},
		"an endpoint":      {Options{ClientOptions: own, ComputeClientOptions: own}, errNoStorageOptions},
		"a connection":     {Options{ClientOptions: []option.ClientOption{option.WithGRPCConn(nil)}}, errNoStorageOptions},
	} {
		api := newStorageAPI(test.opts)
		api.client.build = func(context.Context, ...option.ClientOption) (storageClient, error) { return storageClient{}, unbuilt }
		_, err := bucket{api, "work"}.stat(t.Context(), "any")
		require.ErrorIs(t, err, test.want, name)
	}
}
