package googlebatch_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/muster/muster/backends/googlebatch"
	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

// Plan needs no credentials. Its Native is the JSON that `gcloud batch jobs submit --config` takes.
func ExampleNew() {
	ex, err := googlebatch.New(googlebatch.Options{Project: "my-project", Region: "us-central1", Spot: true})
	if err != nil {
		log.Fatal(err)
	}
	defer ex.Close()

	plan, err := ex.Plan(context.Background(), executor.Job{
		Image:   "us-docker.pkg.dev/my-project/images/segment:1",
		Command: []string{"segment", "/data/plate-12"},
		Mounts:  []executor.Mount{{Source: "gs://my-bucket/plates", Target: "/data", ReadOnly: true}},
		Resources: resources.Request{
			PPN: 4, Memory: 24 * resources.GiB, GPU: resources.GPU{Count: 1, Type: "l4"}, Walltime: time.Hour,
		},
	})
	if err != nil {
		fmt.Println(err)
	}
	for _, note := range plan.Notes {
		fmt.Println(note)
	}
	// Output:
	// machine type g2-standard-8 has 8 vCPUs, 32G and 1 × nvidia-l4; GPU drivers are installed at boot
	// the boot disk has 60 GB, of which 30 are room for the image; BootDiskSize changes that
	// Submit checks quotas and zones, and may then choose another machine type; the option Quotas makes Plan do so too
	// quota: the VM takes 1 of PREEMPTIBLE_NVIDIA_L4_GPUS or else NVIDIA_L4_GPUS, 60 of SSD_TOTAL_GB, 1 of IN_USE_ADDRESSES
}

// What no machine has is refused before any call, with the nearest request that can be met.
func ExampleNew_refusal() {
	ex, err := googlebatch.New(googlebatch.Options{Project: "my-project", Region: "us-central1"})
	if err != nil {
		log.Fatal(err)
	}
	defer ex.Close()

	for _, request := range []resources.Request{
		{GPU: resources.GPU{Count: 3, Type: "l4"}},
		{GPU: resources.GPU{Count: 1, Type: "v100"}, PPN: 16},
	} {
		_, err := ex.Plan(context.Background(), executor.Job{Command: []string{"./train"}, Resources: request})
		fmt.Println(err)
	}
	// Output:
	// GPU.Count: a machine has 1, 2, 4 or 8 × l4, not 3: ask for 2 or 4
	// PPN: a machine with 1 × v100 has at most 8 vCPUs, not 16: ask for 8, or for 2 GPUs
}

// Native options hold what Job has no field for.
func ExampleNew_nativeOptions() {
	ex, err := googlebatch.New(googlebatch.Options{Project: "my-project", Region: "us-central1"})
	if err != nil {
		log.Fatal(err)
	}
	defer ex.Close()

	plan, err := ex.Plan(context.Background(), executor.Job{
		Script:    `./fetch --token="$TOKEN"`,
		Resources: resources.Request{Memory: 4 * resources.GiB},
		Native: map[string][]string{"googlebatch": {
			"--machine-type=n2-standard-8",
			"--secret=TOKEN=projects/my-project/secrets/token/versions/latest",
		}},
	})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(plan.Notes[0])
	// Output: machine type n2-standard-8 has 8 vCPUs and 32G
}

// Site.Inventory replaces the catalogue. This one adds a machine type to it.
func ExampleOptions_catalogue() {
	ctx := context.Background()
	opts := googlebatch.Options{Project: "my-project", Region: "us-central1"}
	builtIn, err := googlebatch.New(opts)
	if err != nil {
		log.Fatal(err)
	}
	catalogue, err := builtIn.Inventory(ctx)
	builtIn.Close()
	if err != nil {
		log.Fatal(err)
	}
	machines := &catalogue.Queues[0].Nodes
	*machines = append(*machines, resources.NodeType{Name: "m4-megamem-112", Cores: 112, Memory: 1488 * resources.GiB})

	opts.Site.Inventory = &catalogue
	ex, err := googlebatch.New(opts)
	if err != nil {
		log.Fatal(err)
	}
	defer ex.Close()
	plan, err := ex.Plan(ctx, executor.Job{Command: []string{"./assemble"}, Resources: resources.Request{Memory: 1350 * resources.GiB}})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(plan.Notes[0])
	// Output: machine type m4-megamem-112 has 112 vCPUs and 1488G
}

// A job with files needs a bucket to move them through.
func ExampleOptions_workBucket() {
	job := executor.Job{Script: "./count >counts.txt", Outputs: []executor.File{{Path: "counts.txt"}}}
	for _, bucket := range []string{"", "gs://my-bucket/muster"} {
		ex, err := googlebatch.New(googlebatch.Options{Project: "my-project", Region: "us-central1", WorkBucket: bucket})
		if err != nil {
			log.Fatal(err)
		}
		_, err = ex.Plan(context.Background(), job)
		fmt.Println(err)
		ex.Close()
	}
	// Output:
	// Outputs: on Google Batch, files go through a bucket, and none is named: set Options.WorkBucket, or work-bucket in the URL
	// <nil>
}

// With Quotas, Plan asks the project whether the job would have to wait, and for what. That needs credentials.
func ExampleOptions_quotas() {
	ex, err := googlebatch.New(googlebatch.Options{Project: "my-project", Region: "us-central1", Quotas: true})
	if err != nil {
		log.Fatal(err)
	}
	defer ex.Close()

	job := executor.Job{Command: []string{"./train"}, Resources: resources.Request{GPU: resources.GPU{Count: 1, Type: "l4"}}}
	plan, err := ex.Plan(context.Background(), job)
	fmt.Println(plan.Notes, err)
}
