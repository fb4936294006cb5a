package batchtest

import (
	"cmp"
	"fmt"
)

// The most items in a reply.
const (
	batchPage = 500
	logPage   = 1000
)

// page cuts one reply out of a list. As users of Batch have found, a token is good only for the page size that the
// service applied, and a full page has a token even if nothing follows.
func page[T any](config Config, all []T, most, asked int32, token string) (items []T, next string, err error) {
	const format = "%d %d %t"
	most = cmp.Or(config.MaxPageSize, most)
	size, start, served := min(cmp.Or(asked, most), most), 0, false
	if token != "" {
		if _, err := fmt.Sscanf(token, format, &size, &start, &served); err != nil {
			return nil, "", invalid("bad page token")
		}
		if size != asked {
			return nil, "", invalid("pagesize field is invalid. mismatching token page size error : "+
				"request page size (%d) != token page size (%d)", asked, size)
		}
	}
	if config.EmptyPages && !served {
		return nil, fmt.Sprintf(format, size, start, true), nil
	}
	start = min(start, len(all))
	end := start + min(int(size), cmp.Or(config.PageSize, int(size)))
	if end > len(all) {
		return all[start:], "", nil
	}
	return all[start:end], fmt.Sprintf(format, size, end, false), nil
}
