package schedule

import (
	"reflect"
	"strings"
	"testing"
	"time"
)

func options(seed uint64) Options {
	return Options{Seed: seed, Targets: []Target{{Node: "one"}, {Node: "two"}}, Drawn: 20, Kinds: []Kind{
		{Name: "kill", Group: Agent, Hold: time.Minute}, {Name: "freeze", Group: Agent, Hold: time.Minute},
		{Name: "detach"}, {Name: "fill", Hold: time.Minute}, {Name: "reboot", Alone: true},
	}}
}

func plan(t *testing.T, opts Options) []Episode {
	t.Helper()
	episodes, err := Plan(opts)
	if err != nil {
		t.Fatal(err)
	}
	return episodes
}

func TestTheSeedDecidesThePlan(t *testing.T) {
	if first := plan(t, options(1)); !reflect.DeepEqual(first, plan(t, options(1))) || reflect.DeepEqual(first, plan(t, options(2))) {
		t.Error("one seed gives two plans, or two give one")
	}
}

func TestEveryKindHasItsTurnAndNoneClash(t *testing.T) {
	for seed := range uint64(100) {
		turns, sizes := map[string]int{}, map[int]int{}
		for _, episode := range plan(t, options(seed)) {
			sizes[min(len(episode), 2)]++
			var kinds []Kind
			for i, s := range episode {
				if clashes(kinds, s.Kind) || i > 0 && s.From > max(episode[i-1].Until, episode[i-1].From+round) {
					t.Fatalf("seed %d: the faults of %+v clash, or do not meet", seed, episode)
				}
				kinds = append(kinds, s.Kind)
				turns[s.Name]++
			}
		}
		for _, kind := range options(seed).Kinds {
			if turns[kind.Name] < 4 || len(sizes) != 3 {
				t.Fatalf("seed %d: the turns are %v, and the episodes by size %v", seed, turns, sizes)
			}
		}
	}
}

func TestAScriptIsFollowedOrRefused(t *testing.T) {
	opts := options(1)
	opts.Script, opts.Drawn = "fill+kill,none", 0
	if got := plan(t, opts); len(got) != 2 || len(got[0]) != 2 || got[0][1].Name != "kill" || len(got[1]) != 0 {
		t.Errorf("the plan is %+v", got)
	}
	for script, want := range map[string]string{"melt": `no fault "melt"`, "kill+freeze": "together", "detach+reboot": "together"} {
		opts.Script = script
		if _, err := Plan(opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", script, err, want)
		}
	}
}
