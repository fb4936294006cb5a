package googlebatch

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/executor"
	"github.com/muster/muster/resources"
)

func invalid(field, problem, hint string) error {
	return &resources.Error{Kind: resources.ErrInvalid, Field: field, Problem: problem, Hint: hint}
}

func unsupported(field, problem, hint string) error {
	return &resources.Error{Kind: resources.ErrUnsupported, Field: field, Problem: problem, Hint: hint}
}

func unsatisfiable(field, problem, hint string) error {
	return &resources.Error{Kind: resources.ErrUnsatisfiable, Field: field, Problem: problem, Hint: hint}
}

// service is one of Google's APIs, with what it takes to use it.
type service struct{ title, host, role string }

var (
	batchService   = service{"Google Batch", "batch.googleapis.com", "roles/batch.jobsEditor"}
	loggingService = service{"Cloud Logging", "logging.googleapis.com", "roles/logging.viewer"}
	computeService = service{"Compute Engine", "compute.googleapis.com", "roles/compute.viewer"}
	storageService = service{"Cloud Storage", "storage.googleapis.com", "roles/storage.objectUser"}
	quotasService  = service{"Cloud Quotas", "cloudquotas.googleapis.com", "roles/cloudquotas.viewer"}
)

const loginHint = "run `gcloud auth application-default login`, or point GOOGLE_APPLICATION_CREDENTIALS at a credentials file"

// callError is a failed call. It keeps only the code and the message of the reply, which can be cleared of secrets.
type callError struct {
	service       service
	code          codes.Code
	message, hint string
	transient     bool
}

func (e *callError) Error() string {
	text := fmt.Sprintf("%s: %s: %s", e.service.title, e.code, e.message)
	if e.hint != "" {
		text += ": " + e.hint
	}
	return text
}

func (e *callError) Is(target error) bool { return e.transient && target == executor.ErrUnavailable }

// GRPCStatus lets status.Code read the error.
func (e *callError) GRPCStatus() *status.Status { return status.New(e.code, e.message) }

// A token that could not be fetched is reported as UNAUTHENTICATED, even if only the network was at fault.
var networkTrouble = regexp.MustCompile(`dial tcp|timeout|deadline exceeded|connection re(set|fused)|\bEOF\b`)

// explain sorts a call's error into what may pass and what needs fixing, and names the fix.
func (s service) explain(ctx context.Context, project string, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	reply := status.FromContextError(err)
	if withStatus, ok := errors.AsType[interface {
		error
		GRPCStatus() *status.Status
	}](err); ok {
		reply = withStatus.GRPCStatus()
	}
	e := &callError{service: s, code: reply.Code(), message: reply.Message()}
	switch e.code {
	case codes.Unavailable, codes.DeadlineExceeded, codes.ResourceExhausted, codes.Internal, codes.Unknown, codes.Aborted,
		codes.Canceled, codes.DataLoss:
		e.transient = true
	case codes.Unauthenticated:
		if e.transient = networkTrouble.MatchString(e.message); !e.transient {
			e.hint = loginHint
		}
	case codes.PermissionDenied:
		e.hint = s.permissionHint(project, e.message)
	}
	return e
}

func (s service) permissionHint(project, message string) string {
	switch {
	case strings.Contains(message, "act as") || strings.Contains(message, "actAs"):
		return "grant the caller roles/iam.serviceAccountUser on the job's service account"
	case strings.Contains(message, "billing"):
		return "enable billing for project " + project
	case strings.Contains(message, "has not been used") || strings.Contains(message, "disabled"):
		return fmt.Sprintf("run `gcloud services enable %s --project=%s`", s.host, project)
	}
	return fmt.Sprintf("check that project %s exists, and grant the caller %s on it", project, s.role)
}
