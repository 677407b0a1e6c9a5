package interop

import (
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// rule is a row of docs/rights.md: a command or an API with its number, or a method and a path.
type rule struct {
	door, method, name string
	number             int
	right              string
}

func (r rule) String() string { return strings.TrimSpace(r.method + " " + r.name) }

func rightsPage(t *testing.T) string {
	page, err := os.ReadFile("../../docs/rights.md")
	must(t, err)
	return string(page)
}

func readRights(t *testing.T) (table []rule) {
	var door string
	var inBody bool
	for line := range strings.Lines(rightsPage(t)) {
		if heading, ok := strings.CutPrefix(line, "## "); ok {
			door = strings.TrimSpace(heading)
		}
		if !strings.HasPrefix(line, "|") || strings.HasPrefix(line, "|-") {
			inBody = strings.HasPrefix(line, "|-")
			continue
		}
		if !inBody {
			continue
		}
		cells := each(strings.Split(line, "|")[1:], func(cell string) string { return strings.Trim(cell, " `\n") })
		if len(cells) < 4 || probeMakers[door] == nil || holders[cells[2]] == nil {
			t.Fatalf("cannot walk %q under %q", line, door)
		}
		r := rule{door: door, method: cells[0], name: cells[1], right: cells[2]}
		if door != "HTTP" {
			number, err := strconv.Atoi(cells[1])
			must(t, err)
			r.method, r.name, r.number = "", cells[0], number
		}
		table = append(table, r)
	}
	return table
}

func rulesOf(table []rule, door string) []rule {
	return slices.DeleteFunc(slices.Clone(table), func(r rule) bool { return r.door != door })
}

// outsiders have logins, and no right in the victim's namespace: one is another tenant's admin, and
// one may produce and consume in the namespace next door.
var outsiders = []string{"rival", "neighbour"}

var everyRole = append([]string{"producer", "consumer", "owner", superUser}, outsiders...)

// holders has the roles with each right, weakest first.
var holders = map[string][]string{
	"Open": everyRole, "Login": everyRole,
	"Lookup":  {"producer", "consumer", "owner", superUser},
	"Produce": {"producer", "owner", superUser},
	"Consume": {"consumer", "owner", superUser},
	"Admin":   {"owner", superUser},
	"Super":   {superUser},
}

const served, noLogin, noRight = "served", "refused for its login", "refused for its rights"

// outcome is one of those verdicts, or else says what happened, with all that the broker sent.
type outcome struct{ verdict, heard string }

type probe struct {
	// forms are the ways to make the request. All must be refused; the last is the one to be served.
	forms []func(v victim, token string) outcome
	// changes says that being served shows in the victim's state.
	changes bool
}

// A probe maker may add to the victim what the request needs. It fails on a row that it does not know.
var probeMakers = map[string]func(victim, rule) probe{
	"Pulsar": victim.pulsarProbe, "Kafka": victim.kafkaProbe, "HTTP": victim.httpProbe,
}

func TestRightsOfEveryRow(t *testing.T) {
	// A row needs a broker to itself, since the list of tenants is part of its state.
	table, free := readRights(t), make(chan guarded, 4)
	for range cap(free) {
		g := guardedBroker(t)
		g.newTenant("rival", "rival")
		free <- g
	}
	for i, r := range table {
		t.Run(r.door+"/"+strings.ReplaceAll(shorthand.Replace(r.String()), "/", "."), func(t *testing.T) {
			t.Parallel()
			g := <-free
			t.Cleanup(func() { free <- g })
			g.in(t).newVictim(i, table).walk(r)
		})
	}
}

func (v victim) walk(r rule) {
	p := probeMakers[r.door](v, r)
	before, valid := v.state(), p.forms[len(p.forms)-1]
	check := func(who string, got outcome, want string, mayLearn bool) {
		v.t.Helper()
		if got.verdict != want || !mayLearn && strings.Contains(got.heard, hush) {
			v.t.Errorf("%s: %s with %.300q; want it %s, and no secrets", who, got.verdict, got.heard, want)
		}
	}

	bad := v.badTokens()
	bad["no token"] = ""
	for who, token := range bad {
		// CONNECT needs no earlier login, but is one itself.
		if r.right == "Open" && r.name != "CONNECT" {
			check(who, valid(v, token), served, false)
			continue
		}
		for _, form := range p.forms {
			check(who, form(v, token), noLogin, false)
		}
	}
	for _, role := range everyRole {
		token, isOutsider := v.token(role), slices.Contains(outsiders, role)
		if slices.Contains(holders[r.right], role) {
			if !p.changes {
				check(role, valid(v, token), served, !isOutsider)
			}
			continue
		}
		for _, form := range p.forms {
			got := form(v, token)
			check(role, got, noRight, false)
			if !isOutsider {
				continue
			}
			// A refusal tells nothing if it is the same where there is nothing to tell.
			void := form(v.absent(), token)
			if void.heard = strings.ReplaceAll(void.heard, "absent", "victim"); void != got {
				v.t.Errorf("%s: %q, but %q if the tenant does not exist", role, got, void)
			}
		}
	}
	v.expectUnchanged(before)

	if p.changes {
		role := holders[r.right][0]
		check(role, valid(v, v.token(role)), served, true)
		eventually(v.t, "the request to show in the state", func() bool { return !maps.Equal(v.state(), before) })
	}
}

// The walk believes the table, so these rules for the table itself are written here.
func TestRightsAreNotTooWeak(t *testing.T) {
	var open []string
	for _, r := range readRights(t) {
		if r.right == "Open" {
			open = append(open, r.String())
		}
		needs := everyRole
		switch target := shorthand.Replace(r.name); {
		case r.isWrite() && (target == "N/publishRate" || target == "N/dispatchRate" || target[0] == 'Q'):
			needs = holders["Super"]
		case strings.Contains(r.name, "subscription/"), target == "GET_TOPICS_OF_NAMESPACE",
			r.method == "GET" && (strings.HasPrefix(r.name, "/api/v1/topics/") || strings.HasPrefix(r.name, "/api/v1/traces/")):
			needs = holders["Consume"]
		case r.method == "POST" && target == "R/schema", target == "GET_OR_CREATE_SCHEMA",
			r.method == "POST" && (target == "M" || target == otlpPath):
			needs = holders["Produce"]
		case r.isWrite():
			needs = holders["Admin"]
		case strings.Contains(r.name, "{tenant}"), target == "GET_SCHEMA":
			needs = holders["Lookup"]
		}
		for _, role := range holders[r.right] {
			if !slices.Contains(needs, role) {
				t.Errorf("%s is open to the role %s", r, role)
			}
		}
	}
	slices.Sort(open)
	same(t, row{open},
		"[ApiVersions CONNECT GET / GET /admin/v2/brokers/health GET /console/{file} SaslAuthenticate SaslHandshake]")
}
