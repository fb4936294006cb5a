package backends_test

import (
	"context"
	"fmt"
	"log"

	"github.com/muster/muster/backends"
	"github.com/muster/muster/executor"
)

func ExampleOpen() {
	url := "local:?cores=2" // or "slurm://me@login?queue=gpu", from a flag or a configuration file
	ex, err := backends.Open(url, backends.Options{Site: executor.Site{Namespace: "my-pipeline"}})
	if err != nil {
		log.Fatal(err)
	}
	defer ex.Close()

	status, err := executor.Run(context.Background(), ex, executor.Job{Command: []string{"true"}})
	fmt.Println(status.State, err)
	// Output: succeeded <nil>
}

func ExampleOpen_mistakes() {
	_, err := backends.Open("slurm://me@login?partition=gpu&poll=5", backends.Options{})
	fmt.Println(err)
	// Output:
	// URL: slurm has no option "partition": did you mean "queue"?
	// URL option poll: cannot read "5": write poll=TIME, such as 30s
}

// With a file of sites, Open takes a site's name, or "" for the file's default.
func ExampleOpen_namedSite() {
	ex, err := backends.Open("laptop", backends.Options{Config: "testdata/sites.toml"})
	if err != nil {
		log.Fatal(err)
	}
	defer ex.Close()

	plan, err := ex.Plan(context.Background(), executor.Job{Command: []string{"true"}})
	fmt.Println(plan.Backend, err)
	// Output: local <nil>
}

func ExampleSites() {
	sites, err := backends.Sites("testdata/sites.toml")
	if err != nil {
		log.Fatal(err)
	}
	for _, site := range sites {
		fmt.Println(site.Name, site.URL, site.Default)
	}
	// Output:
	// cedar slurm://me@cedar.example.org?account=physics false
	// laptop local:?cores=2 true
}
