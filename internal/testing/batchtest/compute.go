package batchtest

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/batch/apiv1/batchpb"
	"google.golang.org/api/option"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

type object = map[string]any

// ComputeClientOptions connects Google's HTTP transport to the server's Compute Engine and Cloud Quotas.
func (s *Server) ComputeClientOptions() []option.ClientOption {
	return []option.ClientOption{option.WithEndpoint(s.compute() + "/compute/v1/"), option.WithoutAuthentication()}
}

func (s *Server) startCompute() string {
	const project = "/compute/v1/projects/{project}"
	mux := http.NewServeMux()
	route := func(pattern, method string, answer func(Config, *http.Request) (object, error)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			_, err := parseName("projects/" + r.PathValue("project") + "/locations/global")
			if fault := s.admit(method, nil); fault != nil {
				if err = fault.Err; fault.Then != nil {
					fault.Then()
				}
			}
			var reply object
			if err == nil {
				reply, err = answer(s.configuration(), r)
			}
			respond(w, r, reply, err)
		})
	}
	route("GET "+project, "projects.get", func(c Config, _ *http.Request) (object, error) { return c.Cloud.quotaList(true), nil })
	route("GET "+project+"/regions/{region}", "regions.get", func(c Config, _ *http.Request) (object, error) {
		if c.Cloud.QuotaWarning {
			return object{"quotaStatusWarning": object{"code": "QUOTA_INFO_UNAVAILABLE", "message": "Quota information is unavailable."}}, nil
		}
		return c.Cloud.quotaList(false), nil
	})
	for _, collection := range []string{"machineTypes", "acceleratorTypes", "disks", "instances"} {
		route("GET "+project+"/aggregated/"+collection, collection+".aggregatedList", func(c Config, r *http.Request) (object, error) {
			return aggregate(c, r, collection)
		})
	}
	route("GET /v1/projects/{project}/locations/global/services/compute.googleapis.com/quotaInfos/{id}", "quotaInfos.get", quotaInfo)
	route("POST "+project+"/zones/{zone}/instances/{name}/simulateMaintenanceEvent", "instances.simulateMaintenanceEvent", s.preempt)
	server := httptest.NewServer(mux)
	s.t.Cleanup(server.Close)
	return server.URL
}

func respond(w http.ResponseWriter, r *http.Request, reply object, err error) {
	w.Header().Set("Content-Type", "application/json")
	if err != nil {
		code, ok := map[codes.Code]int{
			codes.InvalidArgument: 400, codes.Unauthenticated: 401, codes.PermissionDenied: 403, codes.NotFound: 404, codes.ResourceExhausted: 429,
		}[status.Code(err)]
		if !ok {
			code = http.StatusServiceUnavailable
		}
		w.WriteHeader(code)
		reply = object{"error": object{"code": code, "message": status.Convert(err).Message()}}
	} else if fields := r.FormValue("fields"); fields != "" {
		keepFields(reply, fields)
	}
	_ = json.NewEncoder(w).Encode(reply) // the client may have left
}

// keepFields drops what a partial response does not name, in a reply and in the items of its lists.
func keepFields(o object, fields string) {
	named := regexp.MustCompile(`\w+`).FindAllString(fields, -1)
	maps.DeleteFunc(o, func(key string, _ any) bool { return !slices.Contains(named, key) })
	scopes, _ := o["items"].(map[string]object)
	for _, scope := range scopes {
		keepFields(scope, fields)
		for _, member := range scope {
			items, _ := member.([]object)
			for _, item := range items {
				keepFields(item, fields)
			}
		}
	}
}

func (c Cloud) quotaList(global bool) object {
	list := []object{{"metric": "SNAPSHOTS", "limit": 1000.0, "usage": 0.0}}
	for metric, q := range c.Quotas {
		if q.Limit < 0 {
			q.Limit = 9.223372036854776e18
		}
		if !strings.Contains(metric, ":") && strings.HasSuffix(metric, "_ALL_REGIONS") == global {
			list = append(list, object{"metric": metric, "limit": q.Limit, "usage": q.Usage})
		}
	}
	return object{"name": Project, "quotas": list}
}

// quotaInfo leaves a limit of 0 out, as JSON from a proto does, and gives another region a limit that must not be used.
func quotaInfo(c Config, r *http.Request) (object, error) {
	id, ok := strings.CutSuffix(r.PathValue("id"), "-per-project-region")
	if !ok {
		return nil, notFound(r.URL.Path)
	}
	dimension := strings.ToLower(strings.ReplaceAll(id[strings.Index(id, "-PER-")+len("-PER-"):], "-", "_"))
	var infos []object
	for name, q := range c.Cloud.Quotas {
		family, ok := strings.CutPrefix(name, strings.ReplaceAll(id, "-", "_")+":")
		if !ok {
			continue
		}
		dimensions, details := object{}, object{}
		if family != "" {
			dimensions[dimension] = family
			infos = append(infos, object{"dimensions": object{dimension: family, "region": "mars-north1"}, "details": object{"value": "999"}})
		}
		if q.Limit != 0 {
			details["value"] = strconv.Itoa(int(q.Limit))
		}
		infos = append(infos, object{"dimensions": dimensions, "details": details, "applicableLocations": []string{"us-central1", "us-west1"}})
	}
	return object{"quotaId": r.PathValue("id"), "dimensionsInfos": infos}, nil
}

const selfLink = "https://www.googleapis.com/compute/v1/projects/" + Project + "/"

// placed is an item of an aggregated list.
type placed struct {
	scope string
	item  object
}

func (c Cloud) items(collection string) (all []placed) {
	labels := func(batch bool) object {
		if batch {
			return object{"batch-job-id": "job-1"}
		}
		return object{}
	}
	for _, zone := range slices.Sorted(maps.Keys(c.Zones)) {
		for _, name := range c.Zones[zone] {
			if gpu := strings.HasPrefix(name, "nvidia-"); gpu && collection == "acceleratorTypes" {
				all = append(all, placed{"zones/" + zone, object{"name": name, "zone": selfLink + "zones/" + zone}})
			} else if !gpu && collection == "machineTypes" {
				all = append(all, placed{"zones/" + zone, object{"name": name, "zone": zone}})
			}
		}
	}
	for _, d := range c.Disks {
		scope, disk := "regions/"+d.Place, object{"name": d.Name, "sizeGb": fmt.Sprint(d.SizeGB), "labels": labels(d.Batch)}
		if strings.Count(d.Place, "-") == 2 {
			scope, disk["zone"] = "zones/"+d.Place, selfLink+"zones/"+d.Place
		}
		if disk["type"] = selfLink + scope + "/diskTypes/" + d.Type; d.Attached {
			disk["users"] = []string{selfLink + scope + "/instances/some-vm"}
		}
		if collection == "disks" {
			all = append(all, placed{scope, disk})
		}
	}
	for _, v := range c.VMs {
		scope := "zones/" + v.Zone
		instance := object{
			"name": v.Name, "zone": selfLink + scope, "machineType": selfLink + scope + "/machineTypes/" + v.MachineType, "labels": labels(v.Batch),
			"status":            map[bool]string{false: "RUNNING", true: "TERMINATED"}[v.Stopped],
			"scheduling":        object{"provisioningModel": map[bool]string{false: "STANDARD", true: "SPOT"}[v.Spot]},
			"networkInterfaces": []object{{"accessConfigs": []object{{"type": "ONE_TO_ONE_NAT"}}}},
		}
		if v.GPUs > 0 {
			instance["guestAccelerators"] = []object{{"acceleratorType": selfLink + scope + "/acceleratorTypes/" + v.GPU, "acceleratorCount": v.GPUs}}
		}
		if collection == "instances" {
			all = append(all, placed{scope, instance})
		}
	}
	return all
}

var zoneFilter = regexp.MustCompile(`^zone eq "([^"]*)"$`)

// aggregate applies the one kind of filter that it knows, whose expression must match the whole field.
func aggregate(c Config, r *http.Request, collection string) (object, error) {
	all := c.Cloud.items(collection)
	if filter := r.FormValue("filter"); filter != "" {
		m := zoneFilter.FindStringSubmatch(filter)
		if m == nil {
			return nil, invalid("Invalid list filter expression.")
		}
		pattern, err := regexp.Compile("^(?:" + m[1] + ")$")
		if err != nil {
			return nil, invalid("Invalid list filter expression.")
		}
		all = slices.DeleteFunc(all, func(p placed) bool { zone, _ := p.item["zone"].(string); return !pattern.MatchString(zone) })
	}
	all = slices.DeleteFunc(all, func(p placed) bool { return path.Base(p.scope) == c.Cloud.Unreachable })
	c.MaxPageSize = 0 // that fault is Batch's
	some, token, err := page(c, all, batchPage, batchPage, r.FormValue("pageToken"))
	scopes := map[string]object{"zones/mars-north1-a": {"warning": object{"code": "NO_RESULTS_ON_PAGE"}}}
	for _, p := range some {
		items, _ := scopes[p.scope][collection].([]object)
		scopes[p.scope] = object{collection: append(items, p.item)}
	}
	reply := object{"items": scopes}
	if token != "" {
		reply["nextPageToken"] = token
	}
	if c.Cloud.Unreachable != "" {
		reply["unreachables"] = []string{"zones/" + c.Cloud.Unreachable}
	}
	return reply, err
}

// preempt takes every running Spot job's VMs away, since all VMs here have this machine's name.
func (s *Server) preempt(Config, *http.Request) (object, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, j := range s.jobs {
		if j.state == batchpb.JobStatus_RUNNING && instancePolicy(j.spec).GetProvisioningModel() == batchpb.AllocationPolicy_SPOT {
			j.preempted = true
			j.stop()
		}
	}
	return object{"status": "RUNNING"}, nil
}
