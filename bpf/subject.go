package bpf

import (
	"errors"
	"time"
)

// Binding names one pairing of a subject and its rules. The caller chooses it, never reuses it, and
// finds it again in every event and repeat that those rules cause.
type Binding uint32

// Subject is a cgroup, and all that is below it, with rules in the kernel.
type Subject struct {
	kernel *Kernel
	entry  cSubject
	tables tables
	host   *Host
	broken time.Duration // see [Subject.Broken]
}

// tables has one for each stream that has rules.
type tables [StreamArgs]*table

// SubjectOptions says what to arm.
type SubjectOptions struct {
	// Cgroup is the cgroup's id.
	Cgroup uint64
	// Mounts is the inode number of a container's mount namespace. If it is set, what a container
	// runtime does in the cgroup before it runs the user's command is not judged.
	Mounts uint32
	// Host is set for the root cgroup, whose Mounts only tell where its paths start.
	Host *Host
	// Canary sends every violation through the ring, repeats included.
	Canary  bool
	Binding Binding
	Rules   Rules
}

// Arm puts rules in force for a cgroup: all of them, or with an error none.
func (k *Kernel) Arm(opts SubjectOptions) (*Subject, error) {
	k.mu.Lock()
	defer k.mu.Unlock()

	s := &Subject{kernel: k, entry: cSubject{Cgroup: opts.Cgroup, Mounts: opts.Mounts}}
	if opts.Canary {
		s.entry.Canary = 1
	}
	for k.subjects[s.entry.Slot] != nil {
		s.entry.Slot++
	}
	if err := k.tallies.put(s.entry.Slot, cTally{}); err != nil {
		return nil, err
	}
	if err := put(k.maps.Maps["forgotten"], s.entry.Slot, uint64(0), "subjects"); err != nil {
		return nil, err
	}
	if err := s.becomeHost(opts.Host); err != nil {
		return nil, errors.Join(err, s.dropHoles())
	}
	if err := s.bind(opts.Binding, opts.Rules); err != nil {
		return nil, errors.Join(err, s.dropHoles())
	}
	if err := k.storeSettings(); err != nil {
		_, undone := k.disarm(s)
		return nil, errors.Join(err, undone)
	}
	k.subjects[s.entry.Slot] = s
	delete(k.departed, opts.Cgroup)
	return s, nil
}

// Rebind replaces the rules in one step. If the new ones cannot be stored, the old stay in force.
// After it, nothing more is counted under the old binding, even if it also returns an error for
// what it could not clean up: see [Subject.Binding].
func (s *Subject) Rebind(binding Binding, rules Rules) error {
	k := s.kernel
	k.mu.Lock()
	defer k.mu.Unlock()

	old := s.tables
	if err := s.bind(binding, rules); err != nil {
		return err
	}
	if err := k.forgetVerdicts(); err != nil {
		return err
	}
	return errors.Join(k.releaseAll(old), s.closeNotes())
}

// Binding returns the binding that is in force.
func (s *Subject) Binding() Binding {
	s.kernel.mu.Lock()
	defer s.kernel.mu.Unlock()
	return Binding(s.entry.Binding)
}

func (s *Subject) bind(binding Binding, rules Rules) (err error) {
	k := s.kernel
	entry := s.entry
	entry.Binding, entry.Table = uint32(binding), [StreamArgs]uint32{}

	var held tables
	wanted := tables{
		StreamOpen:     k.secret.encodePaths(rules.Open),
		StreamExec:     k.secret.encodePaths(rules.Exec),
		StreamNetwork:  encodeAddresses(rules.Network, rules.Learn, rules.Remember),
		StreamProtocol: encodeProtocols(rules.Protocol),
		StreamDNS:      encodeDomains(rules.DNS),

		StreamSyscall:    encodeCalls(rules.Syscall),
		StreamCapability: encodeCalls(rules.Capability),
		StreamIngress:    encodeWords(rules.Ingress),
		StreamLink:       newTable(rules.Link),
	}
	for stream, t := range wanted {
		if held[stream], err = k.hold(t); err != nil {
			return errors.Join(err, k.releaseAll(held))
		}
		if held[stream] != nil {
			entry.Table[stream] = held[stream].id
		}
	}
	if err = s.openNotes(held); err == nil {
		err = put(k.maps.Maps["subjects"], entry.Cgroup, entry, "subjects")
	}
	if err != nil {
		return errors.Join(err, k.releaseAll(held), s.closeNotes())
	}
	s.entry, s.tables = entry, held
	return nil
}

func (k *Kernel) releaseAll(held tables) error {
	var errs []error
	for _, t := range held {
		errs = append(errs, k.release(t))
	}
	return errors.Join(errs...)
}

// Disarm takes subjects out of the kernel, and returns their final tallies in the same order. It
// waits for running programs once, however many there are.
func (k *Kernel) Disarm(subjects ...*Subject) ([]Tally, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.disarm(subjects...)
}

func (k *Kernel) disarm(subjects ...*Subject) (tallies []Tally, _ error) {
	for _, s := range subjects {
		if err := remove(k.maps.Maps["subjects"], s.entry.Cgroup); err != nil {
			return nil, err
		}
	}
	if err := k.forgetVerdicts(); err != nil {
		return nil, err
	}
	var errs []error
	for _, s := range subjects {
		delete(k.subjects, s.entry.Slot)
		k.departed[s.entry.Cgroup] = true
		tally, err := s.tally()
		held := s.tables
		s.tables = tables{}
		tallies, errs = append(tallies, tally), append(errs, err, k.releaseAll(held), s.dropHoles(), s.closeNotes())
	}
	return tallies, errors.Join(errs...)
}
