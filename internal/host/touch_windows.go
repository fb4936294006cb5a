package host

import (
	"os"
	"time"
)

func touch(path string) error { return os.Chtimes(path, time.Now(), time.Now()) }
