package main

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"
)

//go:embed tests.txt
var listText string

// kind is the first word of a line in tests.txt, which explains each.
type kind string

const (
	outOfScope    kind = "scope"
	container     kind = "container"
	failsOnPulsar kind = "pulsar"
	racy          kind = "racy"
	timed         kind = "timed"
	skipped       kind = "skipped"
	refusal       kind = "refusal"
	independent   kind = "independent"
)

var (
	exceptions     = []kind{outOfScope, container, failsOnPulsar}
	withReason     = append([]kind{racy, timed, skipped}, exceptions...)
	selfExplaining = []kind{refusal, independent}
)

// list has no entry for a test that simply must pass.
type list map[string]kind

func readList(existing []string) (list, error) {
	kinds := list{}
	for line := range strings.Lines(listText) {
		words := strings.Fields(line)
		if len(words) == 0 || words[0] == "#" {
			continue
		}
		kind := kind(words[0])
		if !(slices.Contains(withReason, kind) && len(words) > 2 || slices.Contains(selfExplaining, kind) && len(words) == 2) {
			return nil, fmt.Errorf("tests.txt: %q is in none of the forms that the file's head gives", line)
		}
		name := words[1]
		if !slices.Contains(existing, name) {
			return nil, fmt.Errorf("tests.txt: there is no test %s", name)
		}
		if kinds[name] != "" {
			return nil, fmt.Errorf("tests.txt: %s is listed twice", name)
		}
		kinds[name] = kind
	}
	return kinds, nil
}

func (l list) without(names []string, kinds ...kind) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(kinds, l[name]) })
}

func (l list) count(names []string, kinds ...kind) int {
	return len(names) - len(l.without(names, kinds...))
}
