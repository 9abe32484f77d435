//go:build kernel

package bpf

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"testing"
)

// These tests attach no program, so their cgroup ids need not exist.

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T) *Kernel {
	t.Helper()
	k, err := Open(Options{})
	must(t, err)
	t.Cleanup(k.Close)
	return k
}

func allowList(name string, n int) Rules {
	first := Mask{}.With(0)
	rules := Rules{
		Open:    Table[Path]{DefaultDeny: first, Enforcing: first, Rules: map[Path]Rule{}},
		Network: Table[Address]{Rules: map[Address]Rule{{Prefix: netip.MustParsePrefix("192.0.2.0/24")}: {Deny: first}}},
	}
	for i := range n {
		rules.Open.Rules[Path{Exact, fmt.Sprint("/", name, "/", i)}] = Rule{Allow: first}
	}
	return rules
}

func pathKeys(t *testing.T, k *Kernel) (keys []cPathKey) {
	t.Helper()
	must(t, each(k.maps.Maps["path_rules"], func(key cPathKey, _ cRule) { keys = append(keys, key) }))
	return keys
}

func TestEqualRulesAreStoredOnce(t *testing.T) {
	k := open(t)
	var subjects []*Subject
	for cgroup := range uint64(3) {
		s, err := k.Arm(SubjectOptions{Cgroup: cgroup + 1, Rules: allowList("same", 100)})
		must(t, err)
		subjects = append(subjects, s)
	}
	for _, s := range subjects {
		if got := len(pathKeys(t, k)); got != 100 {
			t.Errorf("the kernel holds %d rules while a subject uses them, want 100", got)
		}
		_, err := k.Disarm(s)
		must(t, err)
	}
	if got := len(pathKeys(t, k)); got != 0 || len(k.tableIDs) != 0 {
		t.Errorf("%d rules and %d tables outlive their subjects", got, len(k.tableIDs))
	}
}

func TestRulesThatDoNotFitLeaveTheOldInForce(t *testing.T) {
	k := open(t)
	limit := int(k.maps.Maps["path_rules"].MaxEntries())
	s, err := k.Arm(SubjectOptions{Cgroup: 1, Binding: 1, Rules: allowList("old", 10)})
	must(t, err)
	before := s.entry

	if err := s.Rebind(2, allowList("new", limit-10+1)); !errors.Is(err, ErrFull) {
		t.Fatalf("one rule over the limit gave %v", err)
	}
	if got := len(pathKeys(t, k)); got != 10 || !holds(k.maps.Maps["subjects"], uint64(1), before) {
		t.Errorf("the subject's entry changed, or the kernel holds %d rules instead of the old 10", got)
	}
	must(t, s.Rebind(3, allowList("new", limit-10)))
	if got := len(pathKeys(t, k)); got != limit-10 || s.Binding() != 3 {
		t.Errorf("at the limit, the kernel holds %d rules under binding %d", got, s.Binding())
	}
}

func TestAuditFindsAndMendsDamage(t *testing.T) {
	for name, damage := range map[string]func(*Kernel, *Subject) error{
		"subject removed": func(k *Kernel, s *Subject) error { return k.maps.Maps["subjects"].Delete(s.entry.Cgroup) },
		"table emptied": func(k *Kernel, s *Subject) error {
			return k.headers.put(s.entry.Table[StreamOpen], cTable{})
		},
		"rule removed": func(k *Kernel, s *Subject) error {
			return k.maps.Maps["path_rules"].Delete(cPathKey{Hash: k.secret.hash(Path{Exact, "/victim/0"}), Table: s.entry.Table[StreamOpen]})
		},
		"rule added": func(k *Kernel, s *Subject) error {
			return k.maps.Maps["path_rules"].Put(cPathKey{Table: s.entry.Table[StreamOpen]}, encodeRule(Rule{Allow: Mask{1}}))
		},
		"network rule emptied": func(k *Kernel, s *Subject) (err error) {
			for key := range s.tables[StreamNetwork].addresses {
				key.Table = s.entry.Table[StreamNetwork]
				err = k.maps.Maps["address_rules"].Put(key, cRule{})
			}
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			k := open(t)
			victim, err := k.Arm(SubjectOptions{Cgroup: 1, Rules: allowList("victim", 1000)})
			must(t, err)
			_, err = k.Arm(SubjectOptions{Cgroup: 2, Rules: Rules{Open: allowList("neighbour", 1000).Open}})
			must(t, err)

			must(t, damage(k, victim))
			damaged, err := k.Audit()
			if err != nil || len(damaged) != 1 || damaged[victim] == nil {
				t.Errorf("the audit gave %v, %v; want the victim alone", damaged, err)
			}
			if damaged, err = k.Audit(); err != nil || len(damaged) != 0 {
				t.Errorf("the next audit gave %v, %v", damaged, err)
			}
		})
	}
}

// What the programs remember of cgroups and peers holds for as long as the salt does.
func TestEveryChangeOfRulesDrawsANewSalt(t *testing.T) {
	k := open(t)
	draws := func(what string, change func() error) {
		t.Helper()
		var before, after cSettings
		settings := k.maps.Maps["settings"]
		must(t, errors.Join(settings.Lookup(uint32(0), &before), change(), settings.Lookup(uint32(0), &after)))
		if before.Salt == after.Salt {
			t.Errorf("%s has left the salt as it was", what)
		}
	}
	var s *Subject
	var damaged map[*Subject]error
	audit := func() (err error) {
		damaged, err = k.Audit()
		return err
	}
	draws("Arm", func() (err error) {
		s, err = k.Arm(SubjectOptions{Cgroup: 1, Rules: allowList("first", 1)})
		return err
	})
	draws("Rebind", func() error { return s.Rebind(2, allowList("second", 1)) })
	draws("an audit", audit)
	must(t, k.maps.Maps["settings"].Put(uint32(0), cSettings{}))
	if draws("an audit that mends the settings", audit); damaged[s] == nil {
		t.Error("the loss of the settings is no damage to the subject")
	}
	draws("Disarm", func() error {
		_, err := k.Disarm(s)
		return err
	})
}

func TestCloseLeavesNoDescriptor(t *testing.T) {
	count := func() int {
		k, err := Open(Options{})
		must(t, err)
		_, err = k.Arm(SubjectOptions{Cgroup: 1, Rules: allowList("any", 1)})
		must(t, err)
		programs, err := k.Load(LoadOptions{Hooks: Cgroup})
		must(t, err)
		must(t, programs.Close())
		k.Close()
		fds, err := os.ReadDir("/proc/self/fd")
		must(t, err)
		return len(fds)
	}
	if first, second := count(), count(); second > first {
		t.Errorf("%d descriptors became %d", first, second)
	}
}
