package pages

import (
	"net/url"
	"slices"
	"testing"

	"github.com/signeddir/signeddir/internal/testkit/fatal"
)

func TestLinksWalkAListOfAnyLength(t *testing.T) {
	var all []int
	for n := range 3*pageSize + 2 {
		var seen, before []int
		show := func(link string) paged[int] {
			return fatal.Must(paginate(fatal.Must(url.Parse(link)).Query(), "page", all))
		}
		for link := "?"; link != ""; {
			p := show(link)
			if len(p.Items) == 0 && n > 0 || len(p.Items) != min(pageSize, n-len(seen)) || p.Pager.First != len(seen)+1 || p.Pager.Total != n {
				t.Fatalf("of %d items, %s has %+v", n, link, p)
			}
			if (p.Pager.Previous == "") != (before == nil) || before != nil && !slices.Equal(show(p.Pager.Previous).Items, before) {
				t.Fatalf("of %d items, %s leads back to %q", n, link, p.Pager.Previous)
			}
			seen, before, link = append(seen, p.Items...), p.Items, p.Pager.Next
		}
		if !slices.Equal(seen, all) || !slices.Equal(show("?page=99").Items, before) {
			t.Fatalf("of %d items, the pages have %v", n, seen)
		}
		all = append(all, n)
	}
}
