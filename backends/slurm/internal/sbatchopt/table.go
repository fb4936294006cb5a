// Package sbatchopt knows the options of sbatch, salloc and srun from Slurm 20.11 on, in every spelling.
package sbatchopt

import (
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/muster/muster/backends/slurm/internal/release"
	"github.com/muster/muster/internal/getopt"
)

// Each entry is [letter,]name, then "=" if it needs a value or "?" if it may have one. Package release says which
// releases have it.
const (
	everywhere = `A,account= acctg-freq= bb= bbf= b,begin= D,chdir= cluster= cluster-constraint= M,clusters= comment=
		C,constraint= container= context= contiguous S,core-spec= cores-per-socket= cpu-freq= cpus-per-gpu=
		c,cpus-per-task= deadline= delay-boot= d,dependency= m,distribution= x,exclude= exclusive? B,extra-node-info=
		gid= gpu-bind= gpu-freq= G,gpus= gpus-per-node= gpus-per-socket= gpus-per-task= gres= gres-flags= h,help hint=
		H,hold J,job-name= L,licenses= mail-type= mail-user= mcs-label= mem= mem-bind= mem-per-cpu= mem-per-gpu=
		mincpus= network= nice? k,no-kill? F,nodefile= w,nodelist= N,nodes= n,ntasks= ntasks-per-core= ntasks-per-gpu=
		ntasks-per-node= ntasks-per-socket= ntasks-per-tres= O,overcommit s,oversubscribe p,partition= power= prefer=
		priority= profile= q,qos= Q,quiet reboot reservation= signal= sockets-per-node= spread-job switches=
		tasks-per-node= thread-spec= threads-per-core= t,time= time-min= tmp= uid= usage use-min-nodes v,verbose
		V,version wckey=
		consolidate-segments container-id= container-type= extra= mem-update= oom-kill-step? resources= resv-ports? runtime=
		segment= spread-segments stepmgr tres-bind= tres-per-task=`
	sbatchAndSalloc = `get-user-env? wait-all-nodes=`
	sbatchAndSrun   = `e,error= export= i,input= open-mode= o,output= parsable propagate? test-only`
	sallocAndSrun   = `I,immediate? x11?`
	sbatchAlone     = `a,array= batch= export-file= ignore-pbs kill-on-invalid-dep= no-requeue requeue? W,wait wrap= external`
	sallocAlone     = `bell K,kill-command? no-bell no-shell`
	srunAlone       = `accel-bind= bcast? bcast-exclude= compress? cpu-bind= cpu_bind= X,disable-status epilog= exact
		het-group= interactive jobid= K,kill-on-bad-exit? l,label mpi= msg-timeout= multi-prog Z,no-allocate overlap?
		pack-group= E,preserve-env prolog= pty? quit-on-interrupt r,relative= send-libs? slurmd-debug= task-epilog=
		task-prolog= T,threads= u,unbuffered W,wait= whole
		async external-launcher? ignore-signals= treewidth= wait-for-children`
)

// Sbatch returns the options of sbatch.
func Sbatch() getopt.Table {
	t := sbatch()
	t.Defs = slices.Clone(t.Defs)
	return t
}

// sbatch is built once, since every Submit reads it.
var sbatch = sync.OnceValue(func() getopt.Table {
	return table("sbatch", everywhere, sbatchAndSalloc, sbatchAndSrun, sbatchAlone)
})

// Salloc returns the options of salloc.
func Salloc() getopt.Table {
	return table("salloc", everywhere, sbatchAndSalloc, sallocAndSrun, sallocAlone)
}

// Srun returns the options of srun.
func Srun() getopt.Table { return table("srun", everywhere, sbatchAndSrun, sallocAndSrun, srunAlone) }

// Any returns the options of all three commands. Where they disagree, sbatch wins and then srun.
func Any() getopt.Table {
	all := Sbatch()
	for _, d := range table("", sallocAndSrun, srunAlone, sallocAlone).Defs {
		d.Recent = true
		all.Defs = append(all.Defs, d)
	}
	return all
}

// Has reports whether the table has an option of that full name.
func Has(t getopt.Table, name string) bool {
	return slices.ContainsFunc(t.Defs, func(d getopt.Def) bool { return d.Long == name })
}

func table(command string, groups ...string) getopt.Table {
	t := getopt.Table{Command: command}
	for entry := range strings.FieldsSeq(strings.Join(groups, " ")) {
		var d getopt.Def
		if letter, name, ok := strings.Cut(entry, ","); ok {
			d.Short, entry = letter[0], name
		}
		switch entry[len(entry)-1] {
		case '=':
			d.Arity = getopt.Required
		case '?':
			d.Arity = getopt.Optional
		}
		d.Long = strings.TrimRight(entry, "=?")
		d.Recent = release.Option("", d.Long).Since > abbreviationsAsOf
		t.Defs = append(t.Defs, d)
	}
	return t
}

// abbreviationsAsOf is the release whose abbreviations keep their meaning where the site's is not known.
const abbreviationsAsOf = 2205

// In returns the table with abbreviations read as that release does. Options that it lacks stay, to be refused by name.
func In(site release.Release, t getopt.Table) getopt.Table {
	if site != release.Unknown {
		t.Defs = slices.Clone(t.Defs)
		for i, d := range t.Defs {
			t.Defs[i].Recent = site.Lacks(release.Option(t.Command, d.Long))
		}
	}
	return t
}

// Parse reads a list of sbatch options, such as a job's native ones. Each comes back under its one full name,
// however it was spelt: "-pgpu", "--part gpu" and "--partition=gpu" are all "partition". A long option that sbatch lacks passes,
// marked Unknown, as it may be a plugin's. The errors are *resources.Error, whose Field is the option or empty.
func Parse(args []string) ([]getopt.Option, error) {
	options, errs := sbatch().Only(args)
	return Canonical(options), errors.Join(errs...)
}

// Canonical renames, in place, the options that Slurm knows by two names.
func Canonical(options []getopt.Option) []getopt.Option {
	for i, o := range options {
		switch o.Name {
		case "tasks-per-node":
			options[i].Name = "ntasks-per-node"
		case "ntasks-per-tres":
			options[i].Name = "ntasks-per-gpu"
		case "cluster":
			options[i].Name = "clusters"
		}
	}
	return options
}
