package googlebatch

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/muster/muster/resources"
)

const (
	globalScope = "global"
	unlimited   = math.MaxInt64
)

// vmMetric picks, from a project's hundred or so quotas, those that a job's VMs can count against.
var vmMetric = regexp.MustCompile(
	`^(PREEMPTIBLE_.*_(GPUS|GB)|(PREEMPTIBLE_|[A-Z0-9]+_)?CPUS|NVIDIA_.*_GPUS|[CG]PUS_ALL_REGIONS|(SSD|DISKS|HDB)_TOTAL_GB|` +
		`INSTANCES|IN_USE_ADDRESSES|REGIONAL_INSTANCE_GROUP_MANAGERS)$`)

func limitOf(figure float64) int64 {
	if figure < 0 || figure > 1e18 {
		return unlimited
	}
	return int64(figure)
}

// readQuotas returns what can be read, and a note for each part that cannot.
func (a *computeAPI) readQuotas(ctx context.Context) (quotas, []string) {
	type part struct {
		subject string
		read    func() (quotas, error)
		found   quotas
	}
	families := func(metric, dimension string, members []string) *part {
		return &part{subject: "the quotas of newer machine and GPU families", read: func() (quotas, error) {
			return a.familyQuotas(ctx, metric, dimension, members)
		}}
	}
	parts := []*part{
		{subject: "the region's quotas", read: func() (quotas, error) { return a.computeQuotas(ctx, a.region) }},
		{subject: "the quotas for all regions", read: func() (quotas, error) { return a.computeQuotas(ctx, globalScope) }},
		families(gpusPerFamily, "gpu_family", gpuFamilies),
		families(cpusPerFamily, "vm_family", cpuFamilies()),
		families(localSSDPerFamily, "vm_family", nil),
	}
	errs := each(parts, func(p *part) (err error) {
		p.found, err = p.read()
		return err
	})
	all, failed := quotas{}, ""
	var notes []string
	for i, p := range parts {
		if maps.Copy(all, p.found); errs[i] != nil && p.subject != failed {
			notes, failed = append(notes, fmt.Sprintf("not checked: %s: %v", p.subject, errs[i])), p.subject
		}
	}
	return all, notes
}

func (a *computeAPI) computeQuotas(ctx context.Context, scope string) (quotas, error) {
	path, fields := "/regions/"+scope, "quotas,quotaStatusWarning"
	if scope == globalScope {
		path, fields = "", "quotas"
	}
	var reply struct {
		Quotas []struct {
			Metric       string
			Limit, Usage float64
		}
		QuotaStatusWarning *struct{ Code, Message string }
	}
	if err := a.get(ctx, computeService, path, url.Values{"fields": {fields}}, &reply); err != nil {
		return nil, err
	}
	if warning := reply.QuotaStatusWarning; warning != nil {
		return nil, fmt.Errorf("%s: %s", computeService.title, cmp.Or(warning.Message, warning.Code))
	}
	found := quotas{}
	for _, q := range reply.Quotas {
		// A project lists some of the regions' metrics too, with figures that are not this region's.
		ownScope := (scope == globalScope) == strings.HasSuffix(q.Metric, "_ALL_REGIONS")
		if ownScope && vmMetric.MatchString(q.Metric) && !strings.HasPrefix(q.Metric, "COMMITTED_") && !strings.Contains(q.Metric, "_VWS_") {
			found[q.Metric] = resources.Quota{Metric: q.Metric, Scope: scope, Limit: limitOf(q.Limit), Usage: int64(max(q.Usage, 0))}
		}
	}
	if len(found) == 0 && scope != globalScope {
		return nil, fmt.Errorf("%s: it reports none", computeService.title)
	}
	return found, nil
}

func cpuFamilies() (families []string) {
	for _, s := range allSeries {
		if family, ok := strings.CutPrefix(s.cpuQuota, cpusPerFamily+":"); ok {
			families = append(families, family)
		}
	}
	return families
}

// familyQuotas asks Cloud Quotas, which tells limits and no usage. A limit that names no family holds for those of
// the members that have none of their own.
func (a *computeAPI) familyQuotas(ctx context.Context, metric, dimension string, members []string) (quotas, error) {
	var reply struct {
		DimensionsInfos []struct {
			Dimensions map[string]string
			Details    struct {
				Value float64 `json:",string"` // 0 is left out
			}
			ApplicableLocations []string
		}
	}
	path := "/locations/global/services/compute.googleapis.com/quotaInfos/" + strings.ReplaceAll(metric, "_", "-") + "-per-project-region"
	if err := a.get(ctx, quotasService, path, nil, &reply); err != nil {
		return nil, err
	}
	found, precision := quotas{}, map[string]int{}
	for _, info := range reply.DimensionsInfos {
		region := info.Dimensions["region"]
		if region != a.region && (region != "" || !slices.Contains(info.ApplicableLocations, a.region)) {
			continue
		}
		families, precise := members, 1+len(info.Dimensions)
		if family := info.Dimensions[dimension]; family != "" {
			families = []string{family}
		}
		// Of two limits that are equally precise, the service lists first the one that holds.
		for _, family := range families {
			if name := metric + ":" + family; precise > precision[name] {
				found[name], precision[name] = resources.Quota{Metric: name, Scope: a.region, Limit: limitOf(info.Details.Value)}, precise
			}
		}
	}
	return found, nil
}
