package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/backends"
	"github.com/muster/muster/internal/suggest"
)

var schemes = []string{"local:", "slurm:", "torque:", "pbspro:", "pbs:", "googlebatch://"}

func (a *app) configFile() string {
	dir, _ := os.UserConfigDir() // Without a home there is no such file.
	return cmp.Or(a.getenv("MUSTER_CONFIG"), filepath.Join(dir, "muster", "config.toml"))
}

// namedSites returns none if the user has no file, unless MUSTER_CONFIG names it.
func (a *app) namedSites() ([]backends.Site, error) {
	sites, err := backends.Sites(a.configFile())
	if errors.Is(err, fs.ErrNotExist) && a.getenv("MUSTER_CONFIG") == "" {
		return nil, nil
	}
	return sites, inFile(a.configFile(), err)
}

// findDefaultSite reads the file only if nothing else says where jobs run.
func (a *app) findDefaultSite() error {
	if a.chosenURL() != "" {
		return nil
	}
	sites, err := a.namedSites()
	if i := slices.IndexFunc(sites, func(s backends.Site) bool { return s.Default }); i >= 0 {
		a.defaultSite = sites[i].URL
	}
	return err
}

// urlOf returns a named site's URL. Anything else is a URL already, though people leave its colon out.
func (a *app) urlOf(where string) (string, error) {
	if strings.ContainsAny(where, ":?") {
		return where, nil
	}
	sites, err := a.namedSites()
	var names []string
	for _, s := range sites {
		if names = append(names, s.Name); s.Name == where {
			return s.URL, nil
		}
	}
	if len(names) > 0 && !slices.Contains(schemes, strings.ToLower(where)+":") {
		err = usagef("%s has no site %q: %s", a.configFile(), where, suggest.Hint(where, names))
	}
	return where, err
}

func (a *app) completeSites(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	sites, _ := a.namedSites() // A shell that is completing has nowhere to show an error.
	choices := slices.Clone(schemes)
	for _, s := range sites {
		choices = append(choices, s.Name)
	}
	return choices, cobra.ShellCompDirectiveNoFileComp
}

// envValue matches what may be a secret in a URL.
var envValue = regexp.MustCompile(`([?&]env=\w+(?:=|%3[Dd]))[^&]*`)

func (a *app) sitesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sites",
		Short: "Show the named sites",
		Long: `Show the sites that $MUSTER_CONFIG names, or else muster/config.toml in your
configuration directory. * marks the default. A site's keys are the options of its URL.`,
		Example: `  default = "cedar"

  [sites.cedar]
  url = "slurm://me@cedar.example.org"
  account = "physics"
  native = ["--mail-type=FAIL"]`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			sites, err := a.namedSites()
			if err != nil {
				return err
			}
			rows := [][]string{{"NAME", "URL"}}
			for i, s := range sites {
				if sites[i].URL = envValue.ReplaceAllString(s.URL, "$1..."); s.Default {
					s.Name += "*"
				}
				rows = append(rows, []string{s.Name, sites[i].URL})
			}
			switch {
			case a.json:
				return a.printJSON(append([]backends.Site{}, sites...))
			case len(sites) == 0:
				fmt.Fprintf(a.stderr, "muster: %s names no site: see \"muster sites --help\"\n", a.configFile())
				return nil
			}
			return a.printColumns(rows)
		},
	}
	a.offerJSON(cmd)
	return cmd
}
