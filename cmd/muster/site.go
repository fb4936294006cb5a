package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster/muster/backends"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

const (
	localBackend = "local"
	batchBackend = "googlebatch"
)

// A site is an open executor.
type site struct {
	executor.Executor
	url, scheme string
	inventory   *resources.Inventory // from --inventory
	remote      bool                 // jobs do not see this machine's files
}

// chosenURL is empty if the user has not said where.
func (a *app) chosenURL() string { return cmp.Or(a.on, a.getenv("MUSTER_ON"), a.defaultSite) }

// withSite opens the chosen executor for the length of do.
func (a *app) withSite(do func(site) error) error {
	s, err := a.open(cmp.Or(a.chosenURL(), localBackend+":"))
	if err != nil {
		return err
	}
	defer s.Close()
	return do(s)
}

func (a *app) open(where string) (site, error) {
	if a.inventoryFile == "" {
		return a.openWith(where, nil)
	}
	inv, err := a.readInventory(a.inventoryFile)
	if err != nil {
		return site{}, inFile(a.inventoryFile, err)
	}
	return a.openWith(where, inv)
}

func (a *app) openWith(where string, inv *resources.Inventory) (site, error) {
	where, err := a.urlOf(where)
	if err != nil {
		return site{}, err
	}
	opts := backends.Options{Site: executor.Site{Inventory: inv}, Logger: a.logger()}
	head, query, _ := strings.Cut(where, "?")
	scheme, place, _ := strings.Cut(head, ":") // people leave the colon out
	scheme = strings.ToLower(scheme)
	if scheme == localBackend && !strings.Contains("&"+query, "&state=") {
		state, err := a.localStateDir()
		if err != nil {
			return site{}, err
		}
		query += "&state=" + url.QueryEscape(state)
	}
	if scheme == batchBackend && a.surveys && !strings.Contains("&"+query, "&quotas") {
		query += "&quotas"
	}
	where = scheme + ":" + place + "?" + query
	ex, err := backends.Open(where, opts)
	if err != nil {
		return site{}, usageError{err}
	}
	return site{ex, where, scheme, inv, strings.Trim(place, "/") != ""}, nil
}

// localStateDir lasts, so that other terminals find the jobs. It is per host because homes are often shared.
func (a *app) localStateDir() (string, error) {
	base := a.getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(base) {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("%w: say where to keep records, as in --on local:?state=DIR", err)
		}
		base = filepath.Join(home, ".local", "state")
	}
	hostname, _ := os.Hostname()
	hostname, _, _ = strings.Cut(hostname, ".") // a laptop's domain changes with its network
	return filepath.Join(base, "muster", cmp.Or(hostname, "localhost")), nil
}

func (a *app) readInventory(name string) (*resources.Inventory, error) {
	var inv resources.Inventory
	text, err := a.readText(name)
	if err == nil {
		err = decodeJSON(text, &inv)
	}
	if err == nil && len(inv.Queues) == 0 {
		err = errors.New(`lists no queue, so it would refuse nothing: write one with "muster inventory --json", or turn the check off with the URL's check=false`)
	}
	return &inv, err
}

func decodeJSON(text string, into json.Unmarshaler) error {
	err := json.Unmarshal([]byte(text), into)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + strings.Count(text[:max(syntax.Offset-1, 0)], "\n")
		return &resources.Error{Kind: resources.ErrInvalid, Line: line, Field: "JSON", Problem: syntax.Error()}
	}
	return err
}

// backend returns the name that the site has in Job.Native. Only "pbs:" has to be asked.
func (s site) backend(ctx context.Context) string {
	if s.scheme == "pbs" {
		if plan, err := s.Plan(ctx, executor.Job{Command: []string{"true"}}); err == nil {
			return plan.Backend
		}
	}
	return s.scheme
}

func (s site) canInheritEnv(ctx context.Context, image string) bool {
	_, err := s.Plan(ctx, executor.Job{Command: []string{"true"}, Image: image, InheritEnv: true})
	return !slices.ContainsFunc(problemsOf(err), func(p problem) bool { return p.Field == "InheritEnv" })
}
