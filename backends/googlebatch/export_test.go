package googlebatch

import "github.com/muster/muster/executor"

// NewKeeping is New with a memory for output of only that many bytes.
func NewKeeping(opts Options, bytes int) (executor.Executor, error) {
	b, err := open(opts)
	if err != nil {
		return nil, err
	}
	b.logs.maxKept = bytes
	return executor.New(b, executor.Options{})
}
