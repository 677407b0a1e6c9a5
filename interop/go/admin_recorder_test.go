package interop

import (
	"cmp"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
)

var (
	adminRouteRow  = regexp.MustCompile("\\| `([A-Z]+)` \\| `(/(?:admin/v2|lookup)/[^`]*)` \\|")
	routeParameter = regexp.MustCompile(`\{\w+\}`)
)

// routeRecorder is a proxy in front of the web port. It ticks off the documented routes that succeed.
type routeRecorder struct {
	url     string
	routes  []string
	reached sync.Map
}

func newRouteRecorder(t *testing.T, b *broker) *routeRecorder {
	table, err := os.ReadFile("../../docs/rights.md")
	must(t, err)
	r := &routeRecorder{}
	for _, found := range adminRouteRow.FindAllStringSubmatch(string(table), -1) {
		r.routes = append(r.routes, found[1]+" "+found[2])
	}
	// A word wins over a parameter, so routes with fewer parameters are tried first.
	slices.SortStableFunc(r.routes, func(a, b string) int {
		return cmp.Compare(strings.Count(a, "{"), strings.Count(b, "{"))
	})

	target, err := url.Parse(b.adminURL)
	must(t, err)
	server := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(request *httputil.ProxyRequest) { request.SetURL(target) },
		ModifyResponse: func(response *http.Response) error {
			if response.StatusCode/100 == 2 {
				r.record(response.Request.Method + " " + response.Request.URL.EscapedPath())
			}
			return nil
		},
	})
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

func (r *routeRecorder) record(call string) {
	for _, route := range r.routes {
		pattern := "^" + routeParameter.ReplaceAllString(route, "[^/]+") + "/?$"
		if regexp.MustCompile(pattern).MatchString(call) {
			r.reached.Store(route, true)
			return
		}
	}
}

func (r *routeRecorder) missed() []string {
	missed := slices.DeleteFunc(slices.Clone(r.routes), func(route string) bool {
		_, reached := r.reached.Load(route)
		return reached
	})
	slices.Sort(missed)
	return missed
}
