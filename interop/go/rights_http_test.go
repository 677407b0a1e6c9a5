package interop

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// shorthand names a route by what it acts on: a Subscription, Topic, Volatile (non-persistent) topic,
// topic's schema Registry or Messages, Namespace or Quota.
var shorthand = strings.NewReplacer(
	"/admin/v2/persistent/{tenant}/{namespace}/{topic}/subscription/{subscription}", "S",
	"/admin/v2/persistent/{tenant}/{namespace}/{topic}", "T",
	"/admin/v2/non-persistent/{tenant}/{namespace}/{topic}", "V",
	"/admin/v2/schemas/{tenant}/{namespace}/{topic}", "R",
	"/admin/v2/namespaces/{tenant}/{namespace}", "N",
	"/api/v1/quotas/{tenant}", "Q",
	"/api/v1/topics/{tenant}/{namespace}/{topic}/messages", "M",
	"/admin/v2/", "",
)

const (
	otlpPath  = "/v1/traces"
	someTrace = "0123456789abcdef0123456789abcdef"
)

// spanNamed is an OTLP request. A span that comes again under a new name replaces the earlier.
func spanNamed(name string) string {
	return fmt.Sprintf(`{"resourceSpans":[{"scopeSpans":[{"spans":[
		{"traceId":%q,"spanId":"0123456789abcdef","name":%q}]}]}]}`, someTrace, name)
}

// export sends spans to the victim's topic "traces".
func (v victim) export(token, path, body string) (int, string) {
	v.t.Helper()
	return v.callWith(http.Header{"Swarmlog-Topic": {v.namespace() + "/traces"}}, token, "POST", path, body)
}

const (
	someRetention    = `{"retentionTimeInMinutes":4321,"retentionSizeInMB":-1}`
	someBacklogQuota = `{"limitSize":1000000,"limitTime":-1,"policy":"producer_exception"}`
	somePublishRate  = `{"publishThrottlingRateInMsg":4321,"publishThrottlingRateInByte":-1}`
	someDispatchRate = `{"dispatchThrottlingRateInMsg":4321,"dispatchThrottlingRateInByte":-1,"ratePeriodInSecond":1}`
	someInactivity   = `{"inactiveTopicDeleteMode":"delete_when_no_subscriptions",
		"maxInactiveDurationSeconds":4321,"deleteWhileInactive":true}`
)

// settable has, for each thing that can be set, a value to set it to.
var settable = map[string]string{
	"N/permissions/{role}": mayDoBoth, "T/permissions/{role}": mayDoBoth, "V/permissions/{role}": mayDoBoth,
	"N/retention": someRetention, "T/retention": someRetention,
	"N/messageTTL": "4321", "T/messageTTL": "4321",
	"N/deduplication": "true", "T/deduplicationEnabled": "true",
	"N/backlogQuota": someBacklogQuota, "T/backlogQuota": someBacklogQuota,
	"N/publishRate": somePublishRate, "T/publishRate": somePublishRate,
	"N/dispatchRate": someDispatchRate, "T/dispatchRate": someDispatchRate,
	"N/maxUnackedMessagesPerConsumer": "4321", "T/maxUnackedMessagesOnConsumer": "4321",
	"N/maxUnackedMessagesPerSubscription": "4321", "T/maxUnackedMessagesOnSubscription": "4321",
	"N/inactiveTopicPolicies": someInactivity, "T/inactiveTopicPolicies": someInactivity,
	"N/schemaCompatibilityStrategy": `"BACKWARD"`, "T/schemaCompatibilityStrategy": `"BACKWARD"`,
	"N/schemaValidationEnforced": "true", "T/schemaValidationEnforced": "true",
	"N/schemaAutoUpdateCompatibilityStrategy": `"Backward"`, "N/isAllowAutoUpdateSchema": "false",
	"N/subscriptionExpirationTime": "4321",
	"Q":                            `{"messagesPerSecond":4321}`, "Q/{namespace}": `{"messagesPerSecond":4321}`,
}

// otherWrites has the body of each other request that is not a GET.
var otherWrites = map[string]string{
	"PUT tenants/{tenant}": tenantRunBy("rival"), "POST tenants/{tenant}": tenantRunBy("rival"),
	"DELETE tenants/{tenant}": "", "POST /api/v1/archive/flush": "",

	"POST M": `{"value":"fresh"}`, "POST " + otlpPath: spanNamed("fresh"),

	"PUT N": "{}", "DELETE N": "", "PUT N/unload": "", "POST N/clearBacklog": "",
	"POST N/clearBacklog/{subscription}": "",

	"PUT T": "", "DELETE T": "", "PUT T/partitions": "3", "POST T/partitions": "3", "DELETE T/partitions": "",
	"PUT T/unload": "", "POST T/terminate": "", "POST T/terminate/partitions": "",

	"PUT V": "", "DELETE V": "", "PUT V/partitions": "3", "POST V/partitions": "3", "DELETE V/partitions": "",
	"PUT V/unload": "",

	"POST R/schema": schemaUpload("fresh"), "DELETE R/schema": "",
	"POST R/version": schemaUpload(hush), "POST R/compatibility": schemaUpload("fresh"),

	"PUT S": "", "DELETE S": "", "POST S/skip_all": "", "POST S/skip/{count}": "",
	"POST S/resetcursor": `{"ledgerId":{ledger},"entryId":0}`, "POST S/resetcursor/{time}": "",
	"POST S/expireMessages/{seconds}": "", "POST T/all_subscription/expireMessages/{seconds}": "",
}

// isWrite is false for a POST that only asks something about its body.
func (r rule) isWrite() bool {
	target := shorthand.Replace(r.name)
	return r.door == "HTTP" && r.method != "GET" && target != "R/version" && target != "R/compatibility"
}

// fill puts the victim's names in place of the row's parameters. What the row creates is "fresh".
func (v victim) fill(r rule, text string) string {
	route, topic := shorthand.Replace(r.String()), "events"
	if strings.HasSuffix(route, "/partitions") || strings.HasSuffix(route, "/partitioned-stats") {
		topic = "parted"
	} else if strings.Contains(route, " R/") {
		topic = "typed"
	}
	var fresh []string
	if parameter, ok := map[string]string{
		"PUT tenants/{tenant}": "{tenant}", "PUT N": "{namespace}", "PUT T": "{topic}", "PUT T/partitions": "{topic}",
		"PUT V": "{topic}", "PUT V/partitions": "{topic}", "PUT S": "{subscription}",
	}[route]; ok {
		fresh = []string{parameter, v.tenant + "-fresh"}
	}
	return strings.NewReplacer(append(fresh,
		"{cluster}", "standalone", "{tenant}", v.tenant, "{namespace}", "agents", "{topic}", topic,
		"{subscription}", "billing", "{role}", "guest", "{ledger}", fmt.Sprint(v.ledger), "{entry}", "0",
		"{position}", "1", "{count}", "1", "{time}", "1", "{seconds}", "0", "{version}", "0",
		"{trace}", someTrace, "{file}", "index.html",
	)...).Replace(text)
}

func (v victim) pathOf(r rule) string {
	path := v.fill(r, r.name)
	if strings.Contains(path, "{") {
		v.t.Fatalf("%s has no probe", r)
	}
	return path
}

func (v victim) httpProbe(r rule) probe {
	body, known := otherWrites[shorthand.Replace(r.String())]
	query, target := "", shorthand.Replace(r.name)
	if target == "T/messageTTL" {
		query = "?messageTTL=4321"
	}
	if value, ok := settable[target]; ok && (r.method == "GET" || r.method == "DELETE") {
		// There must be something to read or to remove.
		isPut := target[0] == 'Q' || strings.HasSuffix(target, "Strategy")
		v.operate(map[bool]string{true: "PUT", false: "POST"}[isPut], v.pathOf(r)+query, value)
		query, known = "", true
	} else if ok {
		body, known = value, true
	}
	if !known && r.method != "GET" {
		v.t.Fatal("this row has no probe")
	}
	slashes := []string{"/", ""}
	if r.method == "DELETE" {
		// A slash at the end is what is left of an empty name, and must not delete its parent.
		status, _ := v.callAs(v.token(superUser), r.method, v.pathOf(r)+"/?force=true", "")
		same(v.t, row{status}, http.StatusNotFound)
		query, slashes = "?force=true", []string{""}
	}
	if r.name == "/" {
		slashes = []string{""}
	}
	p := probe{changes: r.isWrite()}
	for _, slash := range slashes {
		p.forms = append(p.forms, func(v victim, token string) outcome {
			var status int
			var text string
			path, wanted := v.pathOf(r)+slash+query, []string{"reason"}
			if r.name == otlpPath {
				status, text = v.export(token, path, body)
				wanted = []string{"code", "message"}
			} else {
				status, text = v.callAs(token, r.method, path, v.fill(r, body))
			}
			if r.name == "/api/v1/overview" {
				// Outsiders are shown namespaces of their own. The secret here is the victim's.
				text = strings.NewReplacer(hush, "", v.namespace(), hush).Replace(text)
			}
			if status/100 == 2 {
				return outcome{served, text}
			}
			var reply map[string]any
			if json.Unmarshal([]byte(text), &reply) != nil || reply["reason"] == "" ||
				!slices.Equal(slices.Sorted(maps.Keys(reply)), wanted) {
				return outcome{fmt.Sprint("status ", status, " and not just a reason"), text}
			}
			verdict := map[int]string{http.StatusUnauthorized: noLogin, http.StatusForbidden: noRight}[status]
			return outcome{cmp.Or(verdict, fmt.Sprint("status ", status)), text}
		})
	}
	return p
}

func TestRightsToATopicsRateUnderItsNamespaces(t *testing.T) {
	v := guardedBroker(t).newVictim(0, readRights(t))
	for _, policy := range []string{"/publishRate", "/dispatchRate"} {
		path, rate := topicPath(v.namespace(), "events")+policy, settable["T"+policy]
		ownerGets := func(want int) {
			t.Helper()
			removing, _ := v.callAs(v.token("owner"), "DELETE", path, "")
			setting, _ := v.callAs(v.token("owner"), "POST", path, rate)
			same(t, row{policy, removing, setting}, policy, want, want)
		}
		ownerGets(http.StatusNoContent)
		v.operate("POST", namespacePath(v.namespace())+policy, rate)
		v.operate("POST", path, strings.Replace(rate, "4321", "1234", 1))
		before := v.state()
		ownerGets(http.StatusForbidden)
		v.expectUnchanged(before)
		v.operate("DELETE", namespacePath(v.namespace())+policy, "")
		ownerGets(http.StatusNoContent)
	}
}

// unlistedPaths are Pulsar's twins of listed routes, and routes of its own that have lacked a check.
var unlistedPaths = []string{
	"/admin/persistent/{tenant}/{namespace}/{topic}/stats",
	"/admin/namespaces/{tenant}/standalone/{namespace}",
	"/admin/v2/non-persistent/{tenant}/{namespace}/{topic}/internalStats",
	"/admin/v2/persistent/{tenant}/{namespace}/{topic}/truncate",
	"/admin/v2/namespaces/{tenant}/{namespace}/properties",
	"/admin/schemas/{tenant}/standalone/{namespace}/{topic}/schema",
	"/admin/v3/transactions/coordinatorStats",
	"/topics/persistent/{tenant}/{namespace}/{topic}",
	"/v1/metrics",
}

func TestRightsListEveryRoute(t *testing.T) {
	table := rulesOf(readRights(t), "HTTP")
	v, paths := guardedBroker(t).newVictim(0, table), slices.Clone(unlistedPaths)
	before, patterns, parameter := v.state(), map[string][]*regexp.Regexp{}, regexp.MustCompile(`\{\w+\}`)
	for _, r := range table {
		paths = append(paths, r.name)
		pattern := regexp.MustCompile("^" + parameter.ReplaceAllString(r.name, "[^/]+") + "$")
		patterns[r.method] = append(patterns[r.method], pattern)
	}
	for route := range otherWrites {
		if !slices.ContainsFunc(table, func(r rule) bool { return shorthand.Replace(r.String()) == route }) {
			t.Errorf("%s has a probe, and no row", route)
		}
	}
	// HEAD has no rows. It may be served only if the page says so, and then with the right of GET.
	headIsGet := strings.Contains(rightsPage(t), "`HEAD`")
	slices.Sort(paths)
	for _, name := range slices.Compact(paths) {
		for _, method := range []string{"GET", "HEAD", "PUT", "POST", "DELETE", "PATCH", "OPTIONS", "TRACE"} {
			path := v.pathOf(rule{name: name})
			// One row's word may be another's parameter: a topic can be called "partitioned".
			if slices.ContainsFunc(patterns[method], func(p *regexp.Regexp) bool { return p.MatchString(path) }) {
				continue
			}
			for _, token := range []string{v.token(superUser), v.token("producer"), v.token("neighbour"), ""} {
				status, text := v.callAs(token, method, path, "")
				if method == "HEAD" && headIsGet {
					asGet, _ := v.callAs(token, "GET", path, "")
					same(t, row{path, status}, path, asGet)
					continue
				}
				saysSo := method == "HEAD" || strings.Contains(text, "support") || name == otlpPath
				if !((status == 404 || status == 405) && saysSo || status == 401 && token == "") {
					t.Errorf("%s %s is not in the table, and got %d %.200s", method, path, status, text)
				}
			}
		}
	}
	v.expectUnchanged(before)
}
