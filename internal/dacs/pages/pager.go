package pages

import (
	"maps"
	"net/http"
	"net/url"
	"strconv"
)

const pageSize = 24

// A pager places one page in its list. First and Last count from 1.
type pager struct {
	First, Last, Total int
	Previous, Next     string // links, where there is such a page
}

// pageNumber reads the number of a page, from 1, in the named parameter.
func pageNumber(q url.Values, name string) (int, error) {
	if q.Get(name) == "" {
		return 1, nil
	}
	n, err := strconv.Atoi(q.Get(name))
	if err != nil || n < 1 || n > 1e7 {
		return 0, problem{http.StatusBadRequest, name + " must be the number of a page, from 1"}
	}
	return n, nil
}

// newPager shows the last page for a number beyond it, since lists shrink.
func newPager(q url.Values, name string, number, total int) pager {
	last := max(1, (total+pageSize-1)/pageSize)
	number = min(number, last)
	p := pager{First: (number-1)*pageSize + 1, Last: min(number*pageSize, total), Total: total}
	if number > 1 {
		p.Previous = with(q, name, strconv.Itoa(number-1)) + "#" + name
	}
	if number < last {
		p.Next = with(q, name, strconv.Itoa(number+1)) + "#" + name
	}
	return p
}

// A paged is one page of a list.
type paged[T any] struct {
	Items []T
	Pager pager
}

func paginate[T any](q url.Values, name string, all []T) (paged[T], error) {
	number, err := pageNumber(q, name)
	if err != nil {
		return paged[T]{}, err
	}
	p := newPager(q, name, number, len(all))
	return paged[T]{all[p.First-1 : p.Last], p}, nil
}

// with returns a link to the same page with other values for one parameter.
func with(q url.Values, name string, values ...string) string {
	q = maps.Clone(q)
	q[name] = values
	return "?" + q.Encode()
}
