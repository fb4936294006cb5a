//go:build linux

package container_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/internal/testing/containertest"
)

const (
	dockerImage = "localhost/tiny:1"
	imageID     = "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
)

// engine stands in for Docker's daemon, after the Engine API's specification, so that the real client can be used. Its
// containers are Apptainer's, in a process namespace, and like Docker's are no descendants of the job. It records
// limits, users and devices without applying them.
type engine struct {
	apptainer containertest.Apptainer
	dir       string
	info      string
	running   sync.WaitGroup

	mu         sync.Mutex
	present    bool // the image has been pulled
	pulls      int
	containers []*dockerContainer
}

// createRequest is the body of POST /containers/create.
type createRequest struct {
	Image, User          string
	Entrypoint, Cmd, Env []string
	Labels               map[string]string
	OpenStdin, StdinOnce bool
	HostConfig           hostConfig
}

type hostConfig struct {
	AutoRemove                              bool
	NetworkMode, IpcMode                    string
	Memory, MemorySwap, CPUPeriod, CPUQuota int64
	DeviceRequests                          []struct{ DeviceIDs []string }
	Mounts                                  []struct {
		Source, Target string
		ReadOnly       bool
	}
}

type dockerContainer struct {
	createRequest
	stream net.Conn
	cmd    *exec.Cmd
	exited chan struct{}
}

func startEngine(t *testing.T, a containertest.Apptainer, securityOptions string) *engine {
	t.Helper()
	dir, err := os.MkdirTemp("", "engine")
	require.NoError(t, err)
	e := &engine{apptainer: a, dir: dir, info: fmt.Sprintf(`{"ID":"stand-in","SecurityOptions":[%q]}`, securityOptions)}
	listener, err := net.Listen("unix", filepath.Join(dir, "socket"))
	require.NoError(t, err)
	server := &http.Server{Handler: e}
	e.running.Go(func() { _ = server.Serve(listener) })
	t.Cleanup(func() {
		_ = server.Close()
		e.mu.Lock()
		for _, c := range e.containers {
			if c.cmd != nil {
				_ = c.cmd.Process.Kill()
			}
		}
		e.mu.Unlock()
		e.running.Wait()
		_ = os.RemoveAll(dir)
	})
	return e
}

// setup points the client at this engine alone.
func (e *engine) setup() string {
	return fmt.Sprintf("unset DOCKER_CONTEXT DOCKER_TLS_VERIFY; export DOCKER_HOST=%s DOCKER_CONFIG=%s\n",
		shell.Quote("unix://"+e.dir+"/socket"), shell.Quote(e.dir))
}

// created returns the requests for a job's containers.
func (e *engine) created(job string) (requests []createRequest) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, c := range e.containers {
		if c.Labels["muster.job"] == job {
			requests = append(requests, c.createRequest)
		}
	}
	return requests
}

func refuse(w http.ResponseWriter, status int, message string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"message":%q}`, message)
}

func (e *engine) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Api-Version", "1.44")
	w.Header().Set("Content-Type", "application/json")
	parts := strings.Split(r.URL.Path, "/")
	action := parts[len(parts)-1]
	e.mu.Lock()
	unlock := sync.OnceFunc(e.mu.Unlock)
	defer unlock()
	switch {
	case action == "_ping":
	case action == "info":
		fmt.Fprint(w, e.info)
	case parts[2] == "images":
		e.serveImage(w, r, strings.Join(parts[3:len(parts)-1], "/"))
	case action == "create":
		e.create(w, r)
	default:
		number, _ := strconv.Atoi(parts[3])
		c := e.containers[number]
		switch action {
		case "attach":
			c.stream, _, _ = http.NewResponseController(w).Hijack()
			fmt.Fprint(c.stream, "HTTP/1.1 101 UPGRADED\r\nContent-Type: application/vnd.docker.multiplexed-stream\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n")
		case "start":
			e.start(w, c)
		case "wait":
			unlock()
			_ = http.NewResponseController(w).Flush()
			select {
			case <-c.exited:
				fmt.Fprintf(w, `{"StatusCode":%d}`, c.cmd.ProcessState.ExitCode())
			case <-r.Context().Done():
			}
		default: // "kill" reaches process 1, which has no use for a signal
			w.WriteHeader(http.StatusNoContent)
		}
	}
}

func (e *engine) serveImage(w http.ResponseWriter, r *http.Request, name string) {
	switch from := r.URL.Query().Get("fromImage"); {
	case from == "localhost/tiny":
		e.present, e.pulls = true, e.pulls+1
		fmt.Fprint(w, `{"status":"Downloaded newer image"}`)
	case from != "":
		refuse(w, http.StatusNotFound, "pull access denied for "+from+", repository does not exist")
	case e.present && (name == dockerImage || name == imageID):
		config, _ := json.Marshal(containertest.ImageConfig())
		fmt.Fprintf(w, `{"Id":%q,"Config":%s}`, imageID, config)
	default:
		refuse(w, http.StatusNotFound, "No such image: "+name)
	}
}

func (e *engine) create(w http.ResponseWriter, r *http.Request) {
	c := &dockerContainer{exited: make(chan struct{})}
	if err := json.NewDecoder(r.Body).Decode(&c.createRequest); err != nil {
		refuse(w, http.StatusBadRequest, err.Error())
		return
	}
	for _, m := range c.HostConfig.Mounts {
		if _, err := os.Stat(m.Source); err != nil {
			refuse(w, http.StatusBadRequest, `invalid mount config for type "bind": bind source path does not exist: `+m.Source)
			return
		}
	}
	w.WriteHeader(http.StatusCreated)
	fmt.Fprintf(w, `{"Id":"%064d"}`, len(e.containers))
	e.containers = append(e.containers, c)
}

func (e *engine) start(w http.ResponseWriter, c *dockerContainer) {
	args := []string{
		"--silent", "exec", "--containall", "--no-init", "--no-eval", "--no-home", "--pwd", containertest.ImageConfig().WorkingDir,
	}
	for _, m := range c.HostConfig.Mounts {
		quote := strings.NewReplacer(`"`, `""`).Replace
		option := fmt.Sprintf(`"source=%s","destination=%s"`, quote(m.Source), quote(m.Target))
		if m.ReadOnly {
			option += ",readonly"
		}
		args = append(args, "--mount", option)
	}
	cmd := exec.Command(e.apptainer.Program, slices.Concat(args, []string{e.apptainer.SIF, "env", "HOME=/nonexistent"}, c.Env, c.Entrypoint, c.Cmd)...)
	cmd.Env = append(os.Environ(), e.apptainer.Env...)
	cmd.Stdout, cmd.Stderr = frames{c.stream, 1}, frames{c.stream, 2}
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		refuse(w, http.StatusInternalServerError, err.Error())
		return
	}
	c.cmd = cmd
	e.running.Go(func() {
		if _, _ = io.Copy(stdin, c.stream); c.StdinOnce {
			_ = stdin.Close()
		}
	})
	e.running.Go(func() {
		_ = cmd.Wait()
		_ = c.stream.Close()
		close(c.exited)
	})
	w.WriteHeader(http.StatusNoContent)
}

// frames writes one of the two streams of an attached client. Output that no client reads is dropped.
type frames struct {
	to     io.Writer
	stream byte
}

func (f frames) Write(p []byte) (int, error) {
	_, _ = f.to.Write(append(binary.BigEndian.AppendUint32([]byte{f.stream, 0, 0, 0}, uint32(len(p))), p...))
	return len(p), nil
}
