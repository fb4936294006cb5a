package googlebatch

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
	htransport "google.golang.org/api/transport/http"
)

const (
	// surveyPatience bounds what a check that may fail anyway can add to a Submit or a Status.
	surveyPatience = 15 * time.Second
	maxReplyBytes  = 32 << 20
)

// errNoComputeOptions stands for every answer of Compute Engine's when it must not be asked.
var errNoComputeOptions = errors.New("ClientOptions name an endpoint or a connection, which cannot serve Compute Engine: set ComputeClientOptions")

// portableOptions say who calls, and not where or how, so they hold for any of Google's APIs. Options cannot be read,
// so they are told by their types.
//
//nolint:staticcheck // callers still use the deprecated ones
var portableOptions = []option.ClientOption{
	option.WithTokenSource(nil), option.WithAuthCredentials(nil), option.WithCredentials(nil), option.WithCredentialsFile(""),
	option.WithCredentialsJSON(nil), option.WithAuthCredentialsFile("", ""), option.WithAuthCredentialsJSON("", nil),
	option.ImpersonateCredentials(""), option.WithScopes(), option.WithQuotaProject(""), option.WithUserAgent(""),
	option.WithRequestReason(""), option.WithTelemetryDisabled(), option.WithLogger(nil),
}

// httpOptions returns those for another of Google's APIs. It reports false if that has none of its own, and Batch's may
// lead elsewhere than to Google.
func httpOptions(own, batch []option.ClientOption) ([]option.ClientOption, bool) {
	if len(own) > 0 {
		return own, true
	}
	for _, given := range batch {
		if !slices.ContainsFunc(portableOptions, func(o option.ClientOption) bool { return reflect.TypeOf(o) == reflect.TypeOf(given) }) {
			return nil, false
		}
	}
	return batch, true
}

// restClient makes plain GETs. Google's generated client for Compute Engine would add 10 MB of source for five calls.
type restClient struct {
	http            *http.Client
	compute, quotas string // the two APIs' roots
}

func newRESTClient(ctx context.Context, options ...option.ClientOption) (*restClient, error) {
	scope := option.WithScopes("https://www.googleapis.com/auth/cloud-platform")
	client, endpoint, err := htransport.NewClient(ctx, slices.Concat([]option.ClientOption{scope}, options)...)
	if err != nil {
		return nil, err
	}
	if endpoint == "" {
		return &restClient{client, "https://" + computeService.host + "/compute/v1", "https://" + quotasService.host + "/v1"}, nil
	}
	if !strings.Contains(endpoint, "://") {
		endpoint = "https://" + endpoint
	}
	// Cloud Quotas is asked at the same place, so that an endpoint of the caller's keeps every call from Google's.
	root := strings.TrimSuffix(strings.TrimSuffix(endpoint, "/"), "/compute/v1")
	return &restClient{client, root + "/compute/v1", root + "/v1"}, nil
}

// Close has nothing to do, since no connection outlives its request.
func (*restClient) Close() error { return nil }

// computeAPI reads a project's quotas, and what Compute Engine offers and holds in one region.
type computeAPI struct {
	project, region string
	allowed         bool
	client          lazyClient[*restClient]
	log             *slog.Logger
}

func newComputeAPI(opts Options) *computeAPI {
	options, allowed := httpOptions(opts.ComputeClientOptions, opts.ClientOptions)
	return &computeAPI{
		project: opts.Project, region: opts.Region, allowed: allowed, log: opts.Logger,
		client: lazyClient[*restClient]{service: computeService, build: newRESTClient, options: options},
	}
}

// get is tried once, because whatever depends on it goes on without it. The path is below the project.
func (a *computeAPI) get(ctx context.Context, s service, path string, query url.Values, reply any) error {
	if !a.allowed {
		return errNoComputeOptions
	}
	client, err := a.client.get()
	if err != nil {
		return err
	}
	root := client.compute
	if s == quotasService {
		root = client.quotas
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, root+"/projects/"+a.project+path+"?"+query.Encode(), nil)
	if err != nil {
		return err
	}
	req.Close = true // Google's transport gives no way to close an idle connection
	response, err := client.http.Do(req)
	if err == nil {
		defer response.Body.Close()
		err = googleapi.CheckResponse(response)
	}
	if err == nil {
		err = json.NewDecoder(io.LimitReader(response.Body, maxReplyBytes)).Decode(reply)
	}
	return s.explainHTTP(a.project, err)
}

func (s service) explainHTTP(project string, err error) error {
	if err == nil {
		return nil
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err // without the long URL
	}
	reply, ok := errors.AsType[*googleapi.Error](err)
	if !ok {
		return fmt.Errorf("%s: %w", s.title, err)
	}
	text := s.title + ": " + cmp.Or(reply.Message, http.StatusText(reply.Code))
	switch reply.Code {
	case http.StatusUnauthorized:
		text += ": " + loginHint
	case http.StatusForbidden:
		text += ": " + s.permissionHint(project, reply.Message)
	}
	return errors.New(text)
}

// aggregated lists a collection by zone, and under the region's name what belongs to no zone. It fails unless the list
// is complete, since what is absent from it is taken not to exist.
func aggregated[T any](ctx context.Context, a *computeAPI, collection, fields string, zonal bool) (map[string][]T, error) {
	query := url.Values{"fields": {fmt.Sprintf("nextPageToken,unreachables,items/*/warning/code,items/*/%s(%s)", collection, fields)}}
	if zonal {
		query.Set("filter", fmt.Sprintf(`zone eq "(.*/)?%s-.*"`, a.region)) // some collections give a name, and some a URL
	}
	inRegion := func(scope string) (string, bool) {
		place := scope[strings.LastIndex(scope, "/")+1:]
		return place, place == a.region || strings.HasPrefix(place, a.region+"-")
	}
	found := map[string][]T{}
	for {
		var page struct {
			Items         map[string]map[string]json.RawMessage
			Unreachables  []string
			NextPageToken string
		}
		if err := a.get(ctx, computeService, "/aggregated/"+collection, query, &page); err != nil {
			return nil, err
		}
		for scope, members := range page.Items {
			place, wanted := inRegion(scope)
			var warning struct{ Code string }
			if json.Unmarshal(members["warning"], &warning) == nil && warning.Code == "UNREACHABLE" {
				page.Unreachables = append(page.Unreachables, scope)
			}
			if !wanted || members[collection] == nil {
				continue
			}
			var items []T
			if err := json.Unmarshal(members[collection], &items); err != nil {
				return nil, computeService.explainHTTP(a.project, err)
			}
			found[place] = append(found[place], items...)
		}
		for _, scope := range page.Unreachables {
			if place, wanted := inRegion(scope); wanted {
				return nil, fmt.Errorf("%s: cannot reach %s", computeService.title, place)
			}
		}
		if page.NextPageToken == "" {
			return found, nil
		}
		query.Set("pageToken", page.NextPageToken)
	}
}
