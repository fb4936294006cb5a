//go:build !linux

package host

// SeenByNodes reports whether a cluster's nodes have a path of this machine, which only Linux can tell.
func SeenByNodes(string, string) bool { return false }
